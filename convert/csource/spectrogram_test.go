package csource_test

import (
	"fmt"
	"math"
	"testing"

	"github.com/go-qat/qat/convert/csource"
	"github.com/go-qat/qat/internal/nettest"
)

func TestSpectrogramsAreExact(t *testing.T) {
	t.Parallel()
	var exports []export
	for seed, sizes := range [][]int{{2, 4, 6, 16, 64, 30, 256}, {128, 8, 400, 32, 22, 12, 72}} {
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
	agreeOnMega(t, nettest.Sound(0, 64, 24, 16, 8, 32, 10, 20), 0)
}

func TestSpectrogramTimesAreNearTheCounts(t *testing.T) {
	t.Parallel()
	var exports []export
	for i, l := range nettest.Sound(0, 512, 256, 128, 320).Layers {
		exports = append(exports, alone(l, fmt.Sprint("spectrogram", i)))
	}
	onM4, onM55 := compare(t, cortexM4, exports), compare(t, cortexM55, exports)
	for i, e := range exports {
		estimate := csource.Times(e.Model)[0]
		for _, ratio := range []float64{
			float64(estimate.M4Cycles) / float64(onM4[i].Cycles),
			float64(estimate.M55Instructions) / float64(onM55[i].Instructions),
		} {
			if math.Abs(ratio-1) > 0.3 { // the estimate leaves out padding
				t.Errorf("%s: the estimate is %.2f times the count", e.Options.Name, ratio)
			}
		}
	}
}
