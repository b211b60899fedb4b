package cpu

import (
	"slices"

	"github.com/dustin/go-humanize/english"

	"github.com/go-qat/qat/internal/graph"
	"github.com/go-qat/qat/internal/memory"
)

// checkRoom refuses a program unless there is memory for what [Compile] makes: the inputs, the
// outputs, and a copy of the kernels, or in training their gradients and the workers' sums of those.
func checkRoom(plan *graph.Plan, o Options) error {
	need := plan.KernelBytes()
	if o.Train {
		need *= 4
	}
	for _, v := range slices.Concat(plan.Inputs, plan.Outputs) {
		need += 4 * o.Batch * v.Size()
	}
	return memory.Check(runningOn(o.Batch), need)
}

func runningOn(samples int) string {
	return "running the model on " + english.Plural(samples, "sample", "")
}
