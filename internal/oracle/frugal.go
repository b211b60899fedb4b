package oracle

import (
	"runtime/metrics"
	"testing"
	"time"
)

// Frugal returns a function that fails the test if more was spent since the call
// than a small file may cost: 200 MiB, counting all that was allocated, and a second.
// A busy machine may stretch the second to five. No other test may run meanwhile.
func Frugal(t testing.TB) (end func()) {
	allocated := func() uint64 {
		sample := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
		metrics.Read(sample)
		return sample[0].Value.Uint64()
	}
	before, start := allocated(), time.Now()
	return func() {
		t.Helper()
		bytes, took := allocated()-before, time.Since(start)
		if bytes > 200<<20 || took > 5*time.Second {
			t.Errorf("it took %v and %d MiB", took, bytes>>20)
		}
	}
}
