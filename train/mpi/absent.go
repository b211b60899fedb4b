//go:build !mpi

package mpi

import (
	"fmt"

	"github.com/go-qat/qat/train"
)

func join(j job, _ func(train.Team) error) error {
	return fmt.Errorf("started as one of %d ranks, but built without MPI: build with -tags mpi, "+
		"or unset %s if each process has a job of its own", j.ranks, j.variable)
}
