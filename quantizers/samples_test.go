package quantizers_test

import (
	"math"
	"testing"

	"github.com/go-qat/qat/quantizers"
	"github.com/go-qat/qat/recorders"
)

func TestSignalsAreClippedOnlyIfTheyLookLikeSound(t *testing.T) {
	target := quantizers.Targets()[0]
	for name, c := range map[string]struct {
		signal func(x float64) float64
		step   float32 // of a microphone's codes, or 0 for one that suits the values
	}{
		"sound":       {func(x float64) float64 { return 0.1 * math.Sin(x) }, 0x1p-15},
		"a rare peak": {func(x float64) float64 { return 0.1*math.Sin(x) + 1.2*math.Exp(-x) }, 0x1p-15},
		"int16":       {func(x float64) float64 { return math.Round(900 * math.Sin(x)) }, 1},
		"gravity":     {func(x float64) float64 { return 1 + 0.1*math.Sin(x) }, 0},
		"microvolts":  {func(x float64) float64 { return 1e-5 * math.Sin(x) }, 0},
		"24 bits":     {func(x float64) float64 { return math.Round(50000 * math.Sin(x)) }, 0},
	} {
		values, h := make([]float32, 20000), new(recorders.Histogram)
		for i := range values {
			values[i] = float32(c.signal(float64(i)))
		}
		h.Record(values)
		q := quantizers.OutputQuantizer{Bits: 16, Samples: true, Fixed: true}
		q.Calibrate(target, h)
		f := q.Format(target)
		top := f.Dequantize(f.Max)
		if c.step != 0 && f.Scale != c.step || c.step == 0 && (top < h.Max-f.Scale || top > 2*h.Max) {
			t.Errorf("%s: got %+v for values up to %v", name, f, h.Max)
		}
	}
}
