package nettest

import (
	"fmt"
	"math"
	"slices"

	"gorgonia.org/tensor"

	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/quantizers"
)

// Mixed returns a network like those that are read from QuantizeML: each weighted
// layer has a type of its own and a scale for each channel, and may round as
// floats do. Every tensor is an output.
func Mixed(seed int) *integer.Model {
	m := &integer.Model{Name: fmt.Sprint("mixed", seed), Target: "fixedpoint"}
	b := &builder{Rand: source(seed, 0), model: m, trial: map[*integer.Tensor]tensor.Tensor{}}
	x := b.input([]int{b.between(3, 6), b.between(3, 6), b.channels()}, quantizers.Format{Scale: 1, Min: -128, Max: 127})
	for len(m.Layers) < 6 {
		w, size, ok := b.window(x, true)
		if !ok {
			continue
		}
		conv, n := &integer.Conv{Window: w, Groups: 1}, b.channels()
		if b.oneIn(3) {
			conv.Groups, n = x.Channels(), x.Channels()
		}
		b.typ = integer.Type(b.IntN(3))
		valueBits := [...]int{7, 15, b.between(16, 27)}[b.typ]
		rounding := []quantizers.Rounding{quantizers.HalfUp, quantizers.Float32}[b.IntN(2)]
		depth := w.Taps() * x.Channels() / conv.Groups
		conv.Bits, conv.Codes = 8, convert[int8](randomCodes(b.Rand, quantizers.Format{Min: -127, Max: 127}, depth*n))
		typical := float64(x.Reach()) * 60 * math.Sqrt(float64(depth))
		for range n {
			r := quantizers.NewRescale(math.Ldexp(0.5+b.Float64(), valueBits)/typical, 8, rounding)
			conv.Bias = append(conv.Bias, int64(b.NormFloat64()*typical/8))
			conv.Channels = append(conv.Channels, quantizers.Channel{Factor: 1, Scale: 1, Rescale: r})
		}
		op, shape := integer.Op(conv), []int{size[0], size[1], n}
		if w.Taps() == 1 && conv.Groups == 1 {
			op, shape = &integer.Dense{Weights: conv.Weights}, []int{x.Shape[0], x.Shape[1], n}
		}
		x = b.append(op, shape, quantizers.Format{Scale: 1, Min: -1 << valueBits, Max: 1<<valueBits - 1}, x)
		x.Scales, m.Outputs = slices.Repeat([]float32{0.5}, n), append(m.Outputs, x)
		if w, size, ok := b.window(x, false); ok && b.oneIn(3) {
			x = b.append(&integer.MaxPool{Window: w}, []int{size[0], size[1], n}, x.Format, x)
			m.Outputs = append(m.Outputs, x)
		}
	}
	return m
}
