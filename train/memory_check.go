package train

import (
	"runtime"

	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/graph"
	"github.com/go-qat/qat/internal/memory"
	"github.com/go-qat/qat/train/data"
)

// ErrOutOfMemory is the cause when work is refused because it would not fit in the memory that the
// process may use. The environment variable QAT_MEMORY, a size such as 8GiB, takes the place of the
// limits that the system reports.
var ErrOutOfMemory = memory.ErrShortage

// sampleBytes returns the size of one sample of the fields, as float32.
func sampleBytes(fields []data.Field) (bytes int) {
	for _, f := range fields {
		bytes += 4 * f.Size()
	}
	return bytes
}

// checkRoomToCalibrate refuses at once a calibration that has no room for its copies of the kernels,
// or for the rounders of the given blocks. Each program that it runs asks for its own tensors.
func checkRoomToCalibrate(plan *graph.Plan, rounded []*graph.Block) error {
	const copies = 4 // as they were before rounding, packed for a program, frozen, and packed for the engine
	need := copies * plan.KernelBytes()
	for _, b := range rounded {
		need += graph.RounderBytes(b)
	}
	return memory.Check("calibration", need)
}

// checkRoom refuses to run a frozen model without memory for each thread's tensors and for a batch.
func (p *Predictor) checkRoom(m *integer.Model) error {
	const liveTensors, batchCopies = 4, 3
	widest := 0
	for _, l := range m.Layers {
		widest = max(widest, l.Output.Bytes())
	}
	sessions := min(runtime.GOMAXPROCS(0), p.size) * liveTensors * widest
	batch := p.size * batchCopies * (sampleBytes(p.inputs) + sampleBytes(fieldsOf(p.outputs)))
	return memory.Check("running the integer model", sessions+batch)
}
