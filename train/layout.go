package train

import (
	"slices"

	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/graph"
	"github.com/go-qat/qat/internal/shapes"
)

// A layoutOp is a layer that rearranges a tensor, or maps each element by itself. T is the type of tensors.
type layoutOp[T comparable] struct {
	from, to  T
	in, out   []int // shapes
	order     []int // of the axes, if it transposes
	pointwise bool
}

type layoutOps[T comparable] []layoutOp[T]

func planLayoutOps(plan *graph.Plan) (all layoutOps[*graph.Value]) {
	for _, b := range plan.Blocks {
		h := layoutOp[*graph.Value]{from: b.In[0], to: b.Out, in: b.In[0].Shape, out: b.Shape}
		switch op := b.Op.(type) {
		case graph.Reshape:
		case graph.Move:
			transpose, ok := op.Layout.(shapes.Transpose)
			if !ok {
				continue
			}
			h.order = transpose.Order
		case graph.Function, graph.Dropout:
			h.pointwise = true
		default:
			h.pointwise = b.Op.Role() == graph.Rescaling && slices.Equal(h.in, h.out)
			if !h.pointwise {
				continue
			}
		}
		all = append(all, h)
	}
	return all
}

func frozenLayoutOps(m *integer.Model) (all layoutOps[*integer.Tensor]) {
	for _, l := range m.Layers {
		h := layoutOp[*integer.Tensor]{from: l.Inputs[0], to: l.Output, in: l.Inputs[0].Shape, out: l.Output.Shape}
		switch op := l.Op.(type) {
		case *integer.Reshape:
		case *integer.Transpose:
			h.order = op.Order
		case *integer.Table, *integer.Requantize:
			h.pointwise = true
		case *integer.Conv:
			h.pointwise = op.Window == shapes.Point && op.Groups == h.in[2] && slices.Equal(h.in, h.out)
			if !h.pointwise {
				continue
			}
		default:
			continue
		}
		all = append(all, h)
	}
	return all
}

// into returns the layoutOp that gives t, or nil.
func (all layoutOps[T]) into(t T) *layoutOp[T] {
	i := slices.IndexFunc(all, func(h layoutOp[T]) bool { return h.to == t })
	if i >= 0 {
		return &all[i]
	}
	return nil
}

// movesChannelsFrom reports whether the first axis of the input t is moved last before anything mixes its elements.
func (all layoutOps[T]) movesChannelsFrom(t T) bool {
	return slices.ContainsFunc(all, func(h layoutOp[T]) bool {
		if h.from != t {
			return false
		}
		undone := layoutOp[T]{in: h.out, out: h.in}
		if h.order != nil {
			undone.order = make([]int, len(h.order))
			for i, axis := range h.order {
				undone.order[axis] = i
			}
		}
		keepsOrder := h.order == nil && slices.Equal(squeeze(h.in), squeeze(h.out))
		return undone.putsChannelsFirst() || keepsOrder && all.movesChannelsFrom(h.to)
	})
}

// putsChannelsFirst reports whether the layoutOp moves the last axis to the front. Where
// that moves no element it is a reshape.
func (h *layoutOp[T]) putsChannelsFirst() bool {
	last := len(h.in) - 1
	if h.order != nil {
		return h.order[0] == last && slices.IsSorted(h.order[1:])
	}
	channels := h.in[last]
	return len(h.out) > 1 && len(h.in) > 1 && h.out[0] == channels && h.out[len(h.out)-1] != channels &&
		slices.Equal(squeeze(h.in), squeeze(h.out)) && (channels == 1 || channels == shapes.Size(h.in))
}

// squeeze returns the sizes above 1.
func squeeze(shape []int) []int {
	return slices.DeleteFunc(slices.Clone(shape), func(n int) bool { return n == 1 })
}
