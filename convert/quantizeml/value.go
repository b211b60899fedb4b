package quantizeml

import (
	"fmt"
	"math"
	"math/bits"
	"slices"

	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/shapes"
	"github.com/go-qat/qat/quantizers"
)

// A value is a FixedPoint or a QFloat of QuantizeML. It may not be computed yet:
// then it is a weighted sum of a tensor, clamped and max-pooled, which waits to
// be fused with the rounding that follows. The lists have an entry for each channel.
type value struct {
	shape     []int
	frac      []int     // nil if the value is float
	scales    []float32 // nil unless it is a QFloat
	valueBits int

	source *integer.Tensor
	sum    *integer.Conv // nil if the value is source; without Groups, a dense layer
	bias   []int64
	lo, hi []int64
	pools  []integer.Window
}

func computed(t *integer.Tensor, frac []int, valueBits int) value {
	return value{shape: t.Shape, frac: frac, valueBits: valueBits, source: t}
}

// heldIn returns v after a layer that rearranged its codes into t.
func (v value) heldIn(t *integer.Tensor) value {
	out := computed(t, each(t.Channels(), func(c int) int { return at(v.frac, c) }), v.valueBits)
	if v.scales != nil {
		out.scales = each(t.Channels(), func(c int) float32 { return at(v.scales, c) })
	}
	return out
}

// each returns f(0), …, f(n−1).
func each[T any](n int, f func(c int) T) []T {
	list := make([]T, n)
	for c := range list {
		list[c] = f(c)
	}
	return list
}

// at indexes a list that repeats, such as one with a single entry for all channels.
func at[T any](list []T, i int) T { return list[i%len(list)] }

func uniform[T comparable](list []T) bool {
	return !slices.ContainsFunc(list, func(v T) bool { return v != list[0] })
}

func (v value) channels() int { return v.shape[len(v.shape)-1] }

func (v value) scale(c int) float32 {
	if v.scales == nil {
		return 1
	}
	return v.scales[c]
}

// format returns a pixel of zeros in v's format, with room for any bias.
func (v value) format() quantizers.QFloat {
	n := v.channels()
	zeros := quantizers.FixedPoint{Values: make([]int64, n), Shape: []int{n}, FracBits: v.frac, ValueBits: 61}
	return quantizers.QFloat{FP: zeros, Scales: each(n, v.scale)}
}

// newTensor returns a tensor that can hold v.
func (v value) newTensor() *integer.Tensor {
	limit := int64(1) << min(v.valueBits, 31)
	t := &integer.Tensor{Shape: v.shape, Format: quantizers.Format{Scale: 1, Min: int32(-limit), Max: int32(limit - 1)}}
	for t.Type < integer.Int32 && v.valueBits >= 8*t.Type.Bytes() {
		t.Type++
	}
	t.Scales = each(v.channels(), func(c int) float32 { return float32(math.Ldexp(float64(v.scale(c)), -v.frac[c])) })
	return t
}

// clamp narrows the bounds of a value that is not computed yet.
func (v value) clamp(bounds func(c int) (lo, hi int64)) value {
	v.lo, v.hi = slices.Clone(v.lo), slices.Clone(v.hi)
	for c := range v.lo {
		lo, hi := bounds(c)
		v.lo[c], v.hi[c] = min(max(v.lo[c], lo), hi), min(max(v.hi[c], lo), hi)
	}
	return v
}

// summed returns the weighted sum of t that gives a value like v. It saturates at v's value bits.
func summed(v value, t *integer.Tensor, sum *integer.Conv) value {
	n, limit := v.channels(), int64(1)<<min(v.valueBits, 31)
	v.source, v.sum, v.pools = t, sum, nil
	v.bias, v.lo, v.hi = make([]int64, n), slices.Repeat([]int64{-limit}, n), slices.Repeat([]int64{limit - 1}, n)
	return v
}

// identity returns v as a sum that is not computed yet.
func (r *reader) identity(v value) value {
	if v.sum != nil {
		return v
	}
	n, t := v.channels(), v.source
	if len(v.shape) != 3 {
		t = r.build.Reshape(r.Name, t, []int{1, t.Size() / n, n})
	}
	return summed(v, t, channelSum(shapes.Point, n))
}

// channelSum adds up each channel in a window.
func channelSum(w integer.Window, n int) *integer.Conv {
	ones := integer.Weights{Codes: slices.Repeat([]int8{1}, w.Taps()*n), Bits: 2}
	return &integer.Conv{Window: w, Groups: n, Weights: ones}
}

// diagonal returns the identity matrix of size n.
func diagonal[T int8 | float32](n int) []T { return shapes.Ungroup(slices.Repeat([]T{1}, n), 1, n, n) }

// alignedSum adds operands that have the format of their result.
var alignedSum = quantizers.Sum{A: rescale(1, 0), B: rescale(1, 0), Out: rescale(1, 0)}

// rescale multiplies and shifts left.
func rescale(multiplier int64, shift int) quantizers.Rescale {
	if shift < 0 {
		return quantizers.Rescale{Multiplier: int32(multiplier), Shift: min(-shift, 62)}
	}
	return quantizers.Rescale{Multiplier: int32(min(multiplier<<min(shift, 31), math.MaxInt32))}
}

// tensor returns v, computed.
func (r *reader) tensor(v value) *integer.Tensor {
	if v.sum == nil {
		return v.source
	}
	return r.emit(v, v, func(int) quantizers.Rescale { return rescale(1, 0) })
}

// shifted returns v, computed, with these fractional bits, which are no fewer.
func (r *reader) shifted(v value, frac []int, valueBits int) value {
	out := value{shape: v.shape, frac: frac, scales: v.scales, valueBits: valueBits}
	out.source = r.emit(v, out, func(c int) quantizers.Rescale { return rescale(1, frac[c]-v.frac[c]) })
	return out
}

// expand returns v, computed, with all channels aligned with the finest, in at most valueBits.
func (r *reader) expand(v value, valueBits int) value {
	if uniform(v.frac) {
		v.source, v.sum = r.tensor(v), nil
		return v
	}
	finest := slices.Max(v.frac)
	return r.shifted(v, slices.Repeat([]int{finest}, len(v.frac)), min(valueBits, v.valueBits+finest-slices.Min(v.frac)))
}

// emit computes v, rescaled to the format of result. Rescaling keeps the order
// of values, so it can come before v's clamp and pools.
func (r *reader) emit(v, result value, rescale func(c int) quantizers.Rescale) *integer.Tensor {
	v = r.identity(v)
	n, out, sum := v.channels(), result.newTensor(), *v.sum
	sum.Bias = v.bias
	sum.Channels = each(n, func(c int) quantizers.Channel {
		return quantizers.Channel{Factor: 1, Scale: 1, Rescale: rescale(c)}
	})
	if slices.ContainsFunc(sum.Channels, func(c quantizers.Channel) bool {
		exact := c.Rescale.Shift == 0 && bits.OnesCount32(uint32(c.Rescale.Multiplier)) == 1
		return !exact && c.Rescale.Shift+result.valueBits > 24
	}) {
		for c := range sum.Channels {
			sum.Channels[c].Rescale.Rounding = quantizers.Float32
		}
	}
	bounds := func(list []int64) []int32 {
		return each(n, func(c int) int32 { return out.Saturate(sum.Channels[c].Rescale.Apply(list[c])) })
	}
	lo, hi := bounds(v.lo), bounds(v.hi)
	out.Min, out.Max = slices.Min(lo), slices.Max(hi)

	var t *integer.Tensor
	if sum.Groups == 0 {
		t = r.build.Add(r.Name, &integer.Dense{Weights: sum.Weights}, out, v.source)
	} else {
		t = r.slide(&sum, sum.Window, out, v.source)
	}
	for _, w := range v.pools {
		t = r.slide(&integer.MaxPool{Window: w}, w, out, t)
	}
	for i, limits := range [][]int32{lo, hi} {
		if !uniform(limits) {
			constant := t.Like(append(slices.Repeat([]int{1}, len(t.Shape)-1), n))
			constant.Name, constant.Constant = fmt.Sprint(t.Name, "/limits"), limits
			t = r.build.Add(r.Name, &integer.Extremum{Minimum: i == 1}, t.Like(t.Shape), t, constant)
		}
	}
	return r.build.Reshape(r.Name, t, v.shape)
}

// slide adds an op with a window, which is known to fit, and an output like out.
func (r *reader) slide(op integer.Op, w integer.Window, out, in *integer.Tensor) *integer.Tensor {
	size, _ := w.Output(in.Shape[0], in.Shape[1])
	return r.build.Add(r.Name, op, out.Like([]int{size[0], size[1], out.Channels()}), in)
}
