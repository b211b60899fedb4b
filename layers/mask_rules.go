package layers

import (
	"maps"
	"slices"

	"github.com/go-qat/qat/internal/graph"
)

// kerasBefore reports whether masks follow a version of Keras before the given one.
// Call it only where the answer matters: a true one marks the model as having old rules.
func (b *Builder) kerasBefore(major, minor int) bool {
	dated := b.keras != [2]int{} && slices.Compare(b.keras[:], []int{major, minor}) < 0
	b.oldMaskRules = b.oldMaskRules || dated
	return dated
}

// sequenceMask returns the mask that a recurrent layer or a wrapper passes on.
func (b *Builder) sequenceMask(mask *Value) *Value {
	if mask == nil || b.kerasBefore(3, 16) {
		return mask
	}
	b.Notef("as in Keras 3.16, the layers after it get no mask")
	return nil
}

// takeMasks moves the tensors of the argument "mask" from the call's inputs to
// the inputs that they go with, and reports whether there were any.
func (b *Builder) takeMasks() bool {
	if _, ok := b.layer.(*Operation); ok {
		return false // its mask is an operand
	}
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
			if n, ok := b.layer.(*Network); ok && !n.FirstMasks {
				b.masks[all[i]] = all[at] // Keras puts the mask on the tensor, so later layers get it too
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
	if mask == nil || len(b.inputs) == 1 || b.masking.handed || b.kerasBefore(3, 0) {
		return mask
	}
	if b.firstMasks {
		b.oldMaskRules = true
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
		if !b.kerasBefore(3, 0) && slices.ContainsFunc(b.inputs, func(x *Value) bool { return b.masks[x] != mask }) {
			return b.Errorf("want inputs that share one mask, since Keras 3 leaves each one's padding out of the result")
		} else if !b.kerasBefore(3, 0) {
			y, b.masking.blanked = b.zeroMasked(y, mask), true
		}
	case *Concatenate:
		mask = b.concatMasks(b.axis(y, l.Axis))
	case *Softmax:
		return b.Errorf("a mask on its input is not supported")
	case *BatchNormalization:
		if !b.kerasBefore(3, 0) {
			b.Notef("the statistics of a batch include its padding")
		}
	case *Dense, *LayerNormalization, *UnitNormalization, *GroupNormalization, *Normalization,
		*ActivityRegularization, *Identity, *FakeQuant,
		*Activation, *ReLU, *LeakyReLU, *ThresholdedReLU, *ELU, *PReLU,
		*Dropout, *SpatialDropout1D, *SpatialDropout2D, *AlphaDropout, *GaussianDropout, *GaussianNoise:
	case *Rescaling:
		if b.kerasBefore(3, 0) {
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
		mask := b.masks[x]
		if mask == nil && !b.kerasBefore(3, 0) {
			return nil
		}
		if mask != nil && !slices.Contains(masks, mask) {
			masks = append(masks, mask)
		}
	}
	b.masking.allKeep = b.kerasBefore(3, 0)
	return b.merge(graph.Extremum{Minimum: b.masking.allKeep}, masks)
}

func (b *Builder) concatMasks(axis int) *Value {
	last := len(b.inputs[0].Shape) - 1
	if axis == last {
		return b.mergeMasks()
	}
	masks := make([]*Value, len(b.inputs))
	for i, x := range b.inputs {
		masks[i] = b.masks[x]
		if masks[i] == nil {
			masks[i] = b.reshape(b.rescale(b.slice(x, last, 0, 1, 1), 0, 1), x.Shape[:last]...)
		}
	}
	return b.concat(axis, masks)
}
