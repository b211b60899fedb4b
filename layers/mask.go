package layers

import (
	"maps"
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
			if dtype := o.setting("dtype"); dtype != nil && dtype != "bool" && dtype != "float32" {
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
		x = b.blank(x, mask)
	}
	return b.masked(x, mask)
}

// before reports whether masks follow a version of Keras before the given one.
// It is asked only where there is a mask, and notes that the answer mattered.
func (b *Builder) before(major, minor int) bool {
	dated := b.keras != [2]int{} && slices.Compare(b.keras[:], []int{major, minor}) < 0
	b.datedMasks = b.datedMasks || dated
	return dated
}

// sequenceMask returns the mask that a recurrent layer or a wrapper passes on.
func (b *Builder) sequenceMask(mask *Value) *Value {
	if mask == nil || b.before(3, 16) {
		return mask
	}
	b.Notef("as in Keras 3.16, the layers after it get no mask")
	return nil
}

// masked returns x with another mask, or with none.
func (b *Builder) masked(x, mask *Value) *Value {
	if b.masks[x] != mask {
		x = b.apply(graph.Reshape{Shape: x.Shape}, x)
		b.masks[x] = mask
	}
	return x
}

// blank zeroes the padding of x.
func (b *Builder) blank(x, mask *Value) *Value { return b.apply(graph.Mul{}, x, b.column(mask, x)) }

// column gives a mask the rank of x.
func (b *Builder) column(mask, x *Value) *Value {
	return b.reshape(mask, append(slices.Clone(x.Shape[:len(x.Shape)-1]), 1)...)
}

// takeMasks moves the tensors of the argument "mask" from the call's inputs to
// the inputs that they go with, and reports whether there were any.
func (b *Builder) takeMasks() bool {
	list := []any{b.keywords["mask"]}
	switch masks := list[0].(type) {
	case []any:
		list = masks
	case map[string]any:
		list = nil
		for _, name := range slices.Sorted(maps.Keys(masks)) {
			list = append(list, masks[name])
		}
	}
	all := b.inputs
	b.inputs = slices.Clone(all)
	for i, item := range slices.Backward(list) {
		if at, ok := item.(InputIndex); ok && int(at) == len(b.inputs)-1 && i < int(at) {
			b.inputs = b.inputs[:at]
			b.inputs[i] = b.masked(all[i], all[at])
			if n, nested := b.layer.(*Network); nested && !n.FirstMasks {
				b.masks[all[i]] = all[at] // for later readers too, as Keras does
			}
		} else if item != nil {
			return false
		}
	}
	delete(b.keywords, "mask")
	return len(b.inputs) < len(all)
}

// stepMask returns the mask that a recurrent layer reads. Keras 3 gives a layer
// its input's mask only if that is its one tensor argument.
func (b *Builder) stepMask() *Value {
	mask := b.masks[b.inputs[0]]
	if mask == nil || len(b.inputs) == 1 || b.masking.handed || b.before(3, 0) {
		return mask
	}
	if b.firstMasks {
		b.datedMasks = true
		return mask
	}
	b.masking.unread = true
	b.Notef("as in Keras 3, with initial states it reads the padding too")
	return nil
}

// passMasks gives the result of a call the mask that Keras would.
func (b *Builder) passMasks(y *Value) *Value {
	mask := b.masks[b.inputs[0]]
	if !slices.ContainsFunc(b.inputs, func(x *Value) bool { return b.masks[x] != nil }) || b.Failed() {
		return y
	}
	switch l := b.layer.(type) {
	case *Network, *Masking, *Embedding, *MultiHeadAttention, *Attention, *AdditiveAttention, *Bidirectional, recurrent:
		return y
	case *TimeDistributed:
		mask = b.sequenceMask(mask)
	case *Add, *Subtract, *Average:
		mask = b.mergeMasks()
	case *Multiply, *Maximum, *Minimum:
		mask = b.mergeMasks()
		if !b.before(3, 0) && slices.ContainsFunc(b.inputs, func(x *Value) bool { return b.masks[x] != mask }) {
			return b.Errorf("want inputs that share one mask, since Keras 3 leaves each one's padding out of the result")
		} else if !b.before(3, 0) {
			y, b.masking.blanked = b.blank(y, mask), true
		}
	case *Concatenate:
		mask = b.concatMasks(b.axis(y, l.Axis))
	case *Softmax:
		return b.Errorf("a mask on its input is not supported")
	case *BatchNormalization:
		if !b.before(3, 0) {
			b.Notef("the statistics of a batch include its padding")
		}
	case *Dense, *LayerNormalization, *UnitNormalization, *GroupNormalization, *Normalization, *ActivityRegularization, *Identity, *FakeQuant,
		*Activation, *ReLU, *LeakyReLU, *ThresholdedReLU, *ELU, *PReLU,
		*Dropout, *SpatialDropout1D, *SpatialDropout2D, *AlphaDropout, *GaussianDropout, *GaussianNoise:
	case *Rescaling:
		if b.before(3, 0) {
			mask = nil
		}
	default:
		mask = nil
	}
	return b.masked(y, mask)
}

// mergeMasks keeps the steps that any input keeps, or in Keras 2 that all do.
func (b *Builder) mergeMasks() *Value {
	var masks []*Value
	for _, x := range b.inputs {
		if mask := b.masks[x]; mask == nil && !b.before(3, 0) {
			return nil
		} else if mask != nil && !slices.Contains(masks, mask) {
			masks = append(masks, mask)
		}
	}
	b.masking.allKeep = b.before(3, 0)
	return b.merge(graph.Extremum{Minimum: b.masking.allKeep}, masks)
}

func (b *Builder) concatMasks(axis int) *Value {
	last := len(b.inputs[0].Shape) - 1
	if axis == last {
		return b.mergeMasks()
	}
	masks := make([]*Value, len(b.inputs))
	for i, x := range b.inputs {
		if masks[i] = b.masks[x]; masks[i] == nil {
			masks[i] = b.reshape(b.rescale(b.slice(x, last, 0, 1, 1), 0, 1), x.Shape[:last]...)
		}
	}
	return b.concat(axis, masks)
}

// maskedMean averages the steps that are not padding, as attention with equal scores.
func (b *Builder) maskedMean(x, mask *Value) *Value {
	keys := b.column(mask, x)
	return b.apply(graph.Attention{Heads: 1, Blank: true}, b.slice(keys, 0, 0, 1, 1), keys, x, b.reshape(mask, 1, 1, mask.Size()))
}
