package toy

import (
	"runtime"
	"testing"
)

// BytesPerBlock bounds what a step allocates for each block: the operand lists of its
// few gorgonia nodes.
const BytesPerBlock = 256

// BytesPerStep returns how much memory a training step allocates once it has warmed up.
func BytesPerStep(t testing.TB, step func() error) uint64 {
	t.Helper()
	const steps = 5
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1)) // or each thread would warm up its own scratch memory
	Check(t, step())
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	for range steps {
		Check(t, step())
	}
	runtime.ReadMemStats(&after)
	return (after.TotalAlloc - before.TotalAlloc) / steps
}
