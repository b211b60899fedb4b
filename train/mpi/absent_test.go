//go:build !mpi

package mpi

import (
	"strings"
	"testing"

	"github.com/go-qat/qat/train"
)

func TestSeveralRanksAreRefused(t *testing.T) {
	for _, variable := range []string{"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"} {
		t.Run(variable, func(t *testing.T) {
			calls := 0
			work := func(train.Team) error { calls++; return nil }
			t.Setenv(variable, "8")
			err := Run(work)
			if calls != 0 || err == nil || !strings.Contains(err.Error(), "one of 8 ranks, but built without MPI") {
				t.Errorf("want a refusal, got %d calls and %v", calls, err)
			}
			t.Setenv(variable, "1")
			if err := Run(work); calls != 1 || err != nil {
				t.Errorf("want one rank to run, got %d calls and %v", calls, err)
			}
		})
	}
}
