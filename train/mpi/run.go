package mpi

import (
	"os"
	"strconv"

	"github.com/go-qat/qat/train"
)

// Run calls work once on each rank of the job. The team is nil if this process
// is the only one. A program may call Run once, and must exit with a failure
// if it returns an error, upon which the launcher ends the other ranks.
func Run(work func(train.Team) error) error {
	for _, variable := range []string{"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"} {
		if ranks, err := strconv.Atoi(os.Getenv(variable)); err == nil && ranks > 1 {
			return join(job{variable, ranks}, work)
		} else if err == nil {
			break
		}
	}
	return work(nil)
}

// A job is what the launcher's environment says.
type job struct {
	variable string
	ranks    int
}
