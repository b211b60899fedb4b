package onnx

import (
	"math"
	"slices"

	"github.com/go-qat/qat/internal/kernel"
	"github.com/go-qat/qat/internal/shapes"
)

// Quantize sets a built layer's integers from the scales of its inputs, which are
// quantized, and from the largest magnitude that its result had in calibration:
// one number, or one for each channel. With powerOfTwo its own scales are such, as
// those of a sum's operands must be.
func (l *Layer) Quantize(rangeMax []float32, powerOfTwo bool) error {
	if l.inputs == nil || slices.ContainsFunc(l.inputs, func(x *Layer) bool { return x.scale == nil }) {
		return l.errorf("want it built, and its inputs quantized")
	}
	n := l.Shape[0]
	if len(rangeMax) != 1 && len(rangeMax) != n || !kernel.Finite(rangeMax) || slices.Min(rangeMax) <= 0 {
		return l.errorf("want 1 or %d positive ranges, got %v", n, rangeMax)
	}
	l.integers, l.shifts = &fusedWeights{pad: l.Pad}, [2][]int32{}
	scales := make([]float64, n)
	for c := range scales {
		reach := float64(rangeMax[c%len(rangeMax)])
		out := math.MaxInt8 / reach
		if powerOfTwo || l.Kind == Add {
			out = math.Ldexp(1, min(fracBits(reach, 7), 7))
		}
		var sum float64 // the accumulator's scale
		switch l.Kind {
		case InputQuantizer:
			sum = out
		case Add:
			sum = max(l.inputs[0].scale[c], l.inputs[1].scale[c])
			for i, x := range l.inputs {
				fraction, _ := math.Frexp(x.scale[c])
				if fraction != 0.5 || sum/x.scale[c] > 1<<22 {
					return l.errorf("want scales that are nearby powers of two, got %v from %q", x.scale[c], x.Name)
				}
				l.shifts[i] = append(l.shifts[i], int32(sum/x.scale[c]))
			}
			l.integers.divisors = append(l.integers.divisors, float32(sum/out))
		default:
			sum = l.quantizeFilter(c)
			frac := fracBits(out/sum, 8)
			l.integers.multipliers = append(l.integers.multipliers,
				uint8(min(math.RoundToEven(math.Ldexp(out/sum, frac)), math.MaxUint8)))
			l.integers.divisors = append(l.integers.divisors, float32(math.Ldexp(1, frac)))
		}
		scales[c] = sum
		if l.operator.scaled {
			scales[c] = out
		}
	}
	l.scale = scales
	return nil
}

// fracBits returns the most fractional bits with which so many bits hold x.
func fracBits(x float64, bits int) int {
	_, exponent := math.Frexp(x)
	return bits - exponent
}

// quantizeFilter appends the integers of an output channel, and returns the scale of its accumulator.
func (l *Layer) quantizeFilter(c int) float64 {
	w, in := l.integers, l.inputs[0].scale
	w.shape = l.weights["kernel"].Shape()
	size := shapes.Size(w.shape[1:])
	if l.Kind == Depthwise2D {
		in = in[c : c+1]
	}
	filter, peak := make([]float64, size), 0x1p-16
	for i, v := range l.weight("kernel")[c*size:][:size] {
		filter[i] = float64(v) / in[i/(size/len(in))]
		peak = max(peak, math.Abs(filter[i]))
	}
	scale := math.MaxInt8 / peak
	for _, v := range filter {
		w.kernel = append(w.kernel, int8(math.RoundToEven(v*scale)))
	}
	// The device holds a bias or a limit as a byte and a shift.
	aligned := func(v float32, bits int) int32 {
		x := float64(v) * scale
		shift := max(int(math.Ceil(math.Log2(max(math.Abs(x+0x1p-8), 1))))-bits, 0)
		return int32(min(max(math.Ldexp(math.RoundToEven(math.Ldexp(x, -shift)), shift), math.MinInt32), math.MaxInt32))
	}
	if l.operator.biased {
		w.bias = append(w.bias, aligned(l.weight("bias")[c], 7))
	}
	if l.operator.clipped {
		w.ceiling = append(w.ceiling, aligned(l.weight("max_value")[0], 8))
	}
	return scale * float64(max(l.pixels, 1))
}
