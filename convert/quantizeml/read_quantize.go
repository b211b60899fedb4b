package quantizeml

import (
	"cmp"
	"fmt"

	"github.com/go-qat/qat/quantizers"
)

// quantize applies the layer's output quantizer.
func (r *reader) quantize(v value) (value, error) {
	c := r.Quant.Output
	q, err := r.outputQuantizer(c)
	if err != nil {
		return v, err
	}
	return r.round(r.equalized(v), q.FracBits(), q.ValueBits(), cmp.Or(c.ScaleBits, 8), c.BufferBits)
}

func (r *reader) outputQuantizer(c *quantizerConfig) (*quantizers.OutputQuantizer, error) {
	if c.width() < 1 || c.width() > 24 || c.ScaleBits < 0 || c.ScaleBits > 24 {
		return nil, fmt.Errorf("want an output and scale_bits of 1 to 24 bits, got %d and %d", c.width(), c.ScaleBits)
	}
	return quantizers.NewOutputQuantizer(c.width(), !c.unsigned(), r.weight("range_max").Values...), nil
}

// equalized returns a QFloat times the layer's rescaling rate.
func (r *reader) equalized(v value) value {
	rate := r.weight("rescaling_rate")
	if rate != nil && v.scales != nil {
		v.scales = each(v.channels(), func(c int) float32 { return v.scales[c] * at(rate.Values, c) })
	}
	return v
}

// round returns v as a FixedPoint. The scales of a QFloat become multipliers of
// scaleBits, whose products saturate at bufferBits.
func (r *reader) round(v value, fracBits []int, valueBits, scaleBits, bufferBits int) (value, error) {
	multipliers := quantizers.FixedPoint{Values: []int64{1}, FracBits: []int{0}}
	if v.scales != nil {
		var err error
		if _, multipliers, err = v.format().ToFixedPoint(scaleBits); err != nil {
			return v, err
		}
		limit := int64(1) << min(max(cmp.Or(bufferBits, 32), 1), 60)
		v = v.clamp(func(c int) (lo, hi int64) {
			return -limit / at(multipliers.Values, c), limit / at(multipliers.Values, c)
		})
	}
	frac := each(v.channels(), func(c int) int { return at(fracBits, c) })
	out := value{shape: v.shape, frac: frac, valueBits: valueBits}
	out.source = r.emit(v, out, func(c int) quantizers.Rescale {
		return rescale(at(multipliers.Values, c), out.frac[c]-v.frac[c]-at(multipliers.FracBits, c))
	})
	return out, nil
}

// binaryWeights rounds weights to a FixedPoint, with a binary point for each of n
// interleaved channels.
func binaryWeights(bits int, w []float32, n int) (quantizers.FixedPoint, error) {
	peaks := make([]float32, n)
	for i, v := range w {
		peaks[i%n] = max(peaks[i%n], v, -v)
	}
	fracBits := each(n, func(c int) int { return quantizers.MaxFracBits(bits-1, peaks[c]) })
	return quantizers.NewFixedPoint(w, []int{len(w) / n, n}, bits-1, fracBits...)
}
