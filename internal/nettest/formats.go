package nettest

import (
	"math"

	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/quantizers"
)

// format returns the target's format for the reals from lo to hi, and zero.
func (b *builder) format(lo, hi float64, bits int) quantizers.Format {
	lo, hi = min(lo, 0), max(hi, 1e-3)
	if b.Wide {
		return b.target.Format(float32(max(-lo, hi)/math.MaxInt16), 1<<15, 16)
	}
	step := (hi - lo) / float64(int(1)<<bits-1)
	return b.target.Format(float32(step), int32(math.Round(-lo/step)), bits)
}

// bits returns a width of 2 to 8, most often 8 or 4.
func (b *builder) bits() int {
	return []int{8, 8, 4, b.between(2, 8)}[b.IntN(4)]
}

// An activation limits a format's reals. It is applied once the scale is final.
type activation struct{ lo, hi float32 }

func (a activation) clamp(f quantizers.Format) quantizers.Format { return f.Clamp(a.lo, a.hi) }

// output draws a format and an activation for reals with this mean and deviation.
func (b *builder) output(mean, deviation float64) (quantizers.Format, activation) {
	lo, hi, endless := mean-2.5*deviation, mean+2.5*deviation, float32(math.Inf(1))
	a := []activation{{-endless, endless}, {-endless, endless}, {0, endless}, {0, 6}}[b.IntN(4)]
	if a.lo == 0 && !b.oneIn(4) {
		lo = 0
	}
	return b.format(lo, hi, b.bits()), a
}

// moments returns the mean and the variance of the reals of t on the trial
// batch, in each of n interleaved channels.
func (b *builder) moments(t *integer.Tensor, n int) (mean, variance []float64) {
	codes := t.Constant
	if codes == nil {
		codes = Codes(b.trial[t])
	}
	mean, variance = make([]float64, n), make([]float64, n)
	count := float64(len(codes) / n)
	for i, code := range codes {
		mean[i%n] += float64(t.Dequantize(code)) / count
	}
	for i, code := range codes {
		d := float64(t.Dequantize(code)) - mean[i%n]
		variance[i%n] += d * d / count
	}
	return mean, variance
}
