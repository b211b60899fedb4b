package quantizeml

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/kernel"
	"github.com/go-qat/qat/quantizers"
)

func (r *reader) relu(v value) (_ value, err error) {
	v = r.identity(v)
	v.scales, v.valueBits = each(v.channels(), v.scale), r.buffer()+1
	ceilings := []int64{math.MaxInt32}
	if r.MaxValue != nil {
		if ceilings, err = aligned(r.Quant.MaxValue.Width(), true, []float32{*r.MaxValue}, v); err != nil {
			return v, err
		}
	}
	return v.clamp(func(c int) (lo, hi int64) { return 0, at(ceilings, c) }), nil
}

func (r *reader) maxPool(v value) (value, error) {
	w, shape, err := r.window(v, r.PoolSize)
	if err != nil {
		return v, err
	}
	if v.shape = shape; v.sum == nil {
		v.in = r.slide(&integer.MaxPool{Window: w}, w, v.in, v.in)
	} else {
		v.pools = append(slices.Clip(v.pools), w)
	}
	return v, nil
}

// globalPool adds up the pixels, and leaves the division to the scales.
func (r *reader) globalPool(v value) (value, error) {
	if len(v.shape) != 3 {
		return v, fmt.Errorf("want an image, got shape %v", v.shape)
	}
	v = r.expand(v, r.buffer()+1)
	n, w := v.channels(), kernel.Point
	w.Size = [2]int(v.shape)
	v.scales = each(n, func(c int) float32 { return v.scale(c) / float32(w.Taps()) })
	if v.shape, v.valueBits = []int{1, 1, n}, r.buffer()+1; !r.KeepDims {
		v.shape = v.shape[2:]
	}
	return summed(v, v.in, channelSum(w, n)), nil
}

func (r *reader) merge(in []value) (value, error) {
	if len(in) != 2 || in[0].scales != nil || in[1].scales != nil {
		return value{}, errors.New("want two FixedPoint inputs")
	}
	a, b := in[0], in[1]
	if r.Class == "QuantizedConcatenate" {
		return r.concatenate(a, b)
	}
	shape, err := kernel.Broadcast(a.shape, b.shape)
	if err != nil || a.channels() != b.channels() {
		return a, fmt.Errorf("cannot add shapes %v and %v", a.shape, b.shape)
	}
	// The operands and their sum saturate at the buffer.
	frac := each(a.channels(), func(c int) int { return max(a.frac[c], b.frac[c]) })
	a, b = r.shifted(a, frac, r.buffer()), r.shifted(b, frac, r.buffer())
	sum := value{shape: shape, frac: slices.Clone(frac), valueBits: r.buffer()}
	if r.Average {
		sum.frac = each(len(frac), func(c int) int { return frac[c] + 1 })
	}
	one := rescale(1, 0)
	sum.in = r.add(&integer.Add{Sum: quantizers.Sum{A: one, B: one, Out: one}}, sum.holder(), a.in, b.in)
	return sum, nil
}

func (r *reader) concatenate(a, b value) (value, error) {
	number, _ := r.Axis.(float64)
	axis := int(number) - 1
	if number < 0 {
		axis = int(number) + len(a.shape)
	}
	shape, err := kernel.ConcatShape(axis, [][]int{a.shape, b.shape})
	if err != nil {
		return a, err
	}
	out := value{shape: shape, frac: a.frac, valueBits: max(a.valueBits, b.valueBits)}
	if axis == len(shape)-1 {
		out.frac = slices.Concat(a.frac, b.frac)
	} else if !slices.Equal(a.frac, b.frac) {
		return a, fmt.Errorf("want aligned inputs, got %v and %v fractional bits", a.frac, b.frac)
	}
	t, parts := out.holder(), []*integer.Tensor(nil)
	for _, v := range []value{a, b} {
		if v.sum != nil || v.in.Type != t.Type || v.in.Zero != 0 {
			v = r.shifted(v, v.frac, out.valueBits)
		}
		parts = append(parts, v.in)
	}
	out.in = r.add(&integer.Concat{Axis: axis}, t, parts...)
	return out, nil
}

func (r *reader) rearrange(v value) (_ value, err error) {
	shape := slices.Clone(r.TargetShape)
	if r.Class == "QuantizedFlatten" {
		v, shape = r.expand(v, v.valueBits), []int{-1} // which saturates
	}
	t := r.tensor(v)
	if r.Class == "QuantizedPermute" {
		op := integer.Transpose{Order: each(len(r.Dims), func(i int) int { return r.Dims[i] - 1 })}
		if shape, err = kernel.Transpose(op).Shape(v.shape); err != nil || !uniform(t.Scales) {
			return v, cmp.Or(err, errors.New("want an input with one format"))
		}
		t = r.add(&op, like(t, shape), t)
	}
	if open := slices.Index(shape, -1); open >= 0 {
		if shape[open] = 1; kernel.CheckShape(shape) == nil {
			shape[open] = t.Size() / kernel.Size(shape)
		}
	}
	if len(shape) == 0 || kernel.CheckShape(shape) != nil || kernel.Size(shape) != t.Size() || shape[len(shape)-1] != v.channels() && !uniform(t.Scales) {
		return v, fmt.Errorf("cannot reshape %v to %v", v.shape, shape)
	}
	n := shape[len(shape)-1]
	out := plain(r.reshape(t, shape), each(n, func(c int) int { return at(v.frac, c) }), v.valueBits)
	if v.scales != nil {
		out.scales = each(n, func(c int) float32 { return at(v.scales, c) })
	}
	return out, nil
}

func sigmoid(x float32) float32 { return float32(1 / (1 + math.Exp(-float64(x)))) }

// activation looks up a function in a table of its own scale.
func (r *reader) activation(v value) (value, error) {
	f := map[string]func(x float32) float32{
		"gelu":       func(x float32) float32 { return x / 2 * float32(1+math.Erf(float64(x)/math.Sqrt2)) },
		"swish":      func(x float32) float32 { return x * sigmoid(x) },
		"hard_silu":  func(x float32) float32 { return float32(x*min(max(x+3, 0), 6)) / 6 },
		"leaky_relu": func(x float32) float32 { return max(x, 0) + min(x, 0)*r.Alpha },
	}[r.Activation]
	n, valueBits := v.channels(), cmp.Or(r.Quant.TableBits, 14)-1
	if f == nil || v.scales != nil || !uniform(v.frac) || v.valueBits > 15 || valueBits < 1 || valueBits > 23 {
		return v, fmt.Errorf("want gelu, swish, hard_silu or leaky_relu of a per-tensor FixedPoint of up to 16 bits, got %q", r.Activation)
	}
	in, limit, peak := r.tensor(v), int32(1)<<v.valueBits, float32(0)
	at := func(code int32) float32 { return f(float32(math.Ldexp(float64(code), -v.frac[0]))) }
	for code := -limit; code < limit; code++ {
		peak = max(peak, at(code), -at(code))
	}
	scale := peak / float32(int(1)<<valueBits-1)
	out := value{shape: v.shape, frac: make([]int, n), scales: slices.Repeat([]float32{scale}, n), valueBits: valueBits}
	t := out.holder()
	out.in = r.add(tabulate(r.Activation, in.Type, func(code int32) int32 {
		return t.Saturate(int64(math.RoundToEven(float64(at(code-in.Zero) / scale))))
	}), t, in)
	return out, nil
}

func tabulate(function string, in integer.Type, f func(code int32) int32) *integer.Table {
	lo, hi := in.Limits()
	return &integer.Table{Function: function, Codes: each(int(hi-lo)+1, func(i int) int32 { return f(lo + int32(i)) })}
}
