package csource_test

import (
	"fmt"
	"testing"

	"github.com/go-qat/qat/convert/csource"
	"github.com/go-qat/qat/internal/nettest"
)

func TestSpectrogramsAreExact(t *testing.T) {
	t.Parallel()
	var exports []export
	for seed, sizes := range [][]int{{2, 4, 6, 16, 64, 30, 256, 20}, {128, 8, 400, 32, 22, 12, 16, 72}} {
		m := nettest.Sound(seed, sizes...)
		m.Small = seed == 1
		options := csource.Options{Name: fmt.Sprint("sound", seed), TestVectors: nettest.Recordings(seed, m, 5)}
		exports = append(exports, export{m, options})
	}
	compare(t, sanitized, exports)
	compare(t, cortexM4, exports)
}

func TestSpectrogramsOnAVR(t *testing.T) {
	t.Parallel()
	agreeOnMega(t, nettest.Sound(0, 64, 24, 16, 8, 32, 10, 20, 8), 0)
}
