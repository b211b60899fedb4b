package quantizeml

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/shapes"
)

func (r *reader) relu(v value) (_ value, err error) {
	v = r.identity(v)
	v.scales, v.valueBits = each(v.channels(), v.scale), r.buffer()+1
	ceilings := []int64{math.MaxInt32}
	if r.MaxValue != nil {
		if ceilings, err = aligned(r.Quant.MaxValue.width(), true, []float32{*r.MaxValue}, v); err != nil {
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
	v.shape = shape
	if v.sum == nil {
		v.source = r.slide(&integer.MaxPool{Window: w}, w, v.source, v.source)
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
	n, w := v.channels(), shapes.Point
	w.Size = [2]int(v.shape)
	v.scales = each(n, func(c int) float32 { return v.scale(c) / float32(w.Taps()) })
	v.shape, v.valueBits = []int{1, 1, n}, r.buffer()+1
	if !r.KeepDims {
		v.shape = v.shape[2:]
	}
	return summed(v, v.source, channelSum(w, n)), nil
}

func (r *reader) merge(in []value) (value, error) {
	if len(in) != 2 || in[0].scales != nil || in[1].scales != nil {
		return value{}, errors.New("want two FixedPoint inputs")
	}
	a, b := in[0], in[1]
	if r.Class == "QuantizedConcatenate" {
		return r.concatenate(a, b)
	}
	shape, err := shapes.Broadcast(a.shape, b.shape)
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
	sum.source = r.build.Add(r.Name, &integer.Add{Sum: alignedSum}, sum.newTensor(), a.source, b.source)
	return sum, nil
}

// axis returns the layer's axis as an index of v's shape.
func (r *reader) axis(v value) int {
	number, _ := r.Axis.(float64)
	if number < 0 {
		return int(number) + len(v.shape)
	}
	return int(number) - 1
}

func (r *reader) concatenate(a, b value) (value, error) {
	axis := r.axis(a)
	shape, err := shapes.Concat(axis, [][]int{a.shape, b.shape})
	if err != nil {
		return a, err
	}
	out := value{shape: shape, frac: a.frac, valueBits: max(a.valueBits, b.valueBits)}
	if axis == len(shape)-1 {
		out.frac = slices.Concat(a.frac, b.frac)
	} else if !slices.Equal(a.frac, b.frac) {
		return a, fmt.Errorf("want aligned inputs, got %v and %v fractional bits", a.frac, b.frac)
	}
	t, parts := out.newTensor(), []*integer.Tensor(nil)
	for _, v := range []value{a, b} {
		if v.sum != nil || v.source.Type != t.Type || v.source.Zero != 0 {
			v = r.shifted(v, v.frac, out.valueBits)
		}
		parts = append(parts, v.source)
	}
	out.source = r.build.Add(r.Name, &integer.Concat{Axis: axis}, t, parts...)
	return out, nil
}

func (r *reader) rearrange(v value) (_ value, err error) {
	shape := slices.Clone(r.TargetShape)
	if r.Class == "QuantizedFlatten" {
		// QuantizeML aligns the channels without widening them, so they may saturate.
		v, shape = r.expand(v, v.valueBits), []int{-1}
	}
	t := r.tensor(v)
	if r.Class == "QuantizedPermute" {
		op := integer.Transpose{Order: each(len(r.Dims), func(i int) int { return r.Dims[i] - 1 })}
		shape, err = shapes.Transpose(op).Shape(v.shape)
		if err != nil || !uniform(t.Scales) && op.Order[len(shape)-1] != len(shape)-1 {
			return v, cmp.Or(err, errors.New("want an input with one format, or its channels to stay last"))
		}
		t = r.build.Add(r.Name, &op, t.Like(shape), t)
	}
	shapes.FillOpen(shape, t.Size())
	valid := len(shape) > 0 && shapes.Check(shape) == nil && shapes.Size(shape) == t.Size()
	if !valid || shape[len(shape)-1] != v.channels() && !uniform(t.Scales) {
		return v, fmt.Errorf("cannot reshape %v to %v", v.shape, shape)
	}
	return v.heldIn(r.build.Reshape(r.Name, t, shape)), nil
}
