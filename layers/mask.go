package layers

import (
	"slices"

	"github.com/go-qat/qat/internal/graph"
)

// A mask goes with a sequence, and has its shape without the last axis. It is 0
// at the steps that are padding, and 1 at the others. A mask that no layer reads
// is not computed.

func init() {
	register(&Masking{})
	logical := func(minimum bool) operator {
		return func(o operation, _ *Value) *Value { return o.merge(graph.Extremum{Minimum: minimum}, o.Inputs()) }
	}
	// Many versions of Keras 3 record the making of each mask as operations.
	registerOperators(map[string]operator{
		"Any": reduction(largest, 1, false), "LogicalOr": logical(false), "LogicalAnd": logical(true),
		"NotEqual": func(o operation, x *Value) *Value {
			_, value, _ := flatten(o.Argument(1, "x2"))
			if len(value) != 1 {
				return o.Errorf("want to compare with one number")
			}
			return o.apply(graph.Differs{Value: value[0]}, x)
		},
		"ConvertToTensor": func(o operation, x *Value) *Value {
			dtype := o.setting("dtype")
			if dtype != nil && dtype != "bool" && dtype != "float32" {
				return o.Errorf("want no change of type, got one to %s", brief(dtype))
			}
			return x
		},
		"ZerosLike": filledLike(0), "OnesLike": filledLike(1),
	})
}

func filledLike(value float64) operator {
	return func(o operation, x *Value) *Value {
		o.setting("dtype")
		o.Argument(1, "dtype")
		return o.rescale(x, 0, value)
	}
}

// Masking marks as padding each step whose channels all equal MaskValue, and
// makes it zero.
type Masking struct {
	Base
	MaskValue float64 `keras:"mask_value"`
}

// Emit implements [Layer].
func (l *Masking) Emit(b *Builder, x *Value) *Value {
	mask := b.reduce(b.apply(graph.Differs{Value: float32(l.MaskValue)}, x), []int{len(x.Shape) - 1}, largest, false)
	if l.MaskValue != 0 {
		x = b.zeroMasked(x, mask)
	}
	return b.masked(x, mask)
}

// masked returns x with another mask, or with none.
func (b *Builder) masked(x, mask *Value) *Value {
	if b.masks[x] != mask {
		x = b.apply(graph.Reshape{Shape: x.Shape}, x)
		b.masks[x] = mask
	}
	return x
}

// zeroMasked zeroes the padding of x.
func (b *Builder) zeroMasked(x, mask *Value) *Value {
	return b.apply(graph.Mul{}, x, b.column(mask, x))
}

// column gives a mask the rank of x.
func (b *Builder) column(mask, x *Value) *Value {
	return b.reshape(mask, append(slices.Clone(x.Shape[:len(x.Shape)-1]), 1)...)
}

// maskedMean averages the steps that are not padding, as attention with equal scores.
func (b *Builder) maskedMean(x, mask *Value) *Value {
	keys := b.column(mask, x)
	query := b.slice(keys, 0, 0, 1, 1)
	return b.apply(graph.Attention{Heads: 1, Blank: true}, query, keys, x, b.reshape(mask, 1, 1, mask.Size()))
}
