package graph

import (
	"math"
	"slices"

	"github.com/go-qat/qat/internal/kernel"
	"github.com/go-qat/qat/internal/shapes"
	"github.com/go-qat/qat/quantizers"
	"github.com/go-qat/qat/recorders"
)

// A Block is what training fuses and freezing folds: an op, then a
// normalization, a clamp and an output quantizer, each if present.
type Block struct {
	Op     Op
	In     []*Value
	Shape  []int // of the op's result, which has the size and channels of Out
	Norm   *Norm
	Clamp  Clamp
	Out    *Value
	Layers []string // that emitted its nodes, the op's first

	// Weights is set on a quantized block with a weighted op.
	Weights *quantizers.WeightQuantizer
	// Output is the quantizer whose format Out has. Aligned tensors share one.
	Output *quantizers.OutputQuantizer
	// OtherBits, if not zero, is a second width that a saved model may give the
	// output, since its own follows from more than the model's configuration.
	OtherBits int
	// MayWiden says that the configuration leaves the output free to take [WideBits].
	MayWiden bool
	// Refined has a rescaling block frozen to within half a code of its function, where the
	// target can. In int16 it also gives small tables, a softmax that keeps its mass, a layer norm
	// that keeps the bits of short vectors, and a difference on which all runtimes agree.
	// A model that was saved without it keeps its integers.
	Refined bool
	// StateReach is the largest magnitude that calibration saw in the states of a recurrent block, or 0.
	StateReach float32
	// StartReach is the same, but at least 1, for a hidden state that it is given to start from, or 0.
	// The format of that may reach much farther, if it shares a tensor with a cell's.
	StartReach float32
	// Precise says that the block is inside a spelled-out cell. See [Graph.Precise].
	Precise bool
	// Limit, if not zero, is the magnitude at which a state saturates, or the sums and the memory
	// of a recurrent block. See [Memory].
	Limit float32
	// AccumulatorBits, if not zero, is a width that no input may make its sums exceed.
	AccumulatorBits int
	// Shifts records how a quantized sum aligned each operand.
	Shifts [2]recorders.TensorRecorder
	// Records are the other shifts, and the multipliers, as of the last [Plan.Record].
	Records Records
}

// Unbounded is the clamp that changes nothing.
var Unbounded = Clamp{float32(math.Inf(-1)), float32(math.Inf(1))}

func newBlock(n *Node) *Block {
	b := &Block{Op: Identity{}, In: slices.Clone(n.In), Shape: n.Out.Shape, Clamp: Unbounded, Out: n.Out}
	if _, ok := n.Op.(Reshape); ok || !b.absorb(n) {
		b.Op = n.Op
	}
	return b
}

// absorb adds a node that alone reads the block's result, if the device can do
// both with one rounding.
func (b *Block) absorb(n *Node) bool {
	role := b.Op.Role()
	switch op := n.Op.(type) {
	case Norm:
		if b.Norm != nil || b.Clamp != Unbounded || role != Weighted && role != Rescaling {
			return false
		}
		b.Norm = &op
		return true
	case Clamp:
		if role == Lookup || role == Preserving {
			return false
		}
		b.Clamp = Clamp{min(max(b.Clamp.Min, op.Min), op.Max), max(min(b.Clamp.Max, op.Max), op.Min)}
		return true
	case Reshape:
		return n.Out.Channels() == b.Out.Channels()
	case Conv:
		// Padding before a convolution becomes the convolution's own.
		move, _ := b.Op.(Move)
		pad, ok := move.Layout.(shapes.Pad)
		if !ok || !slices.Equal(b.Shape, b.Out.Shape) || pad.Amounts[2] != [2]int{} {
			return false
		}
		for axis := range op.Pad {
			op.Pad[axis][0] += pad.Amounts[axis][0]
			op.Pad[axis][1] += pad.Amounts[axis][1]
		}
		b.Op, b.Shape, b.Layers = op, n.Out.Shape, slices.Insert(b.Layers, 0, n.Layer)
		return true
	}
	return false
}

// Refinable reports whether [Block.Refined] can change how the block is frozen.
func (b *Block) Refinable() bool {
	switch op := b.Op.(type) {
	case Function, Softmax, Attention, Standardize:
		return true
	case Add:
		return op.Subtract
	}
	return b.Op.Role() == Rescaling && !b.IsInput()
}

// Name returns the name of the layer that emitted the block's op.
func (b *Block) Name() string { return b.Layers[0] }

// Kernel returns the weights of a weighted block, or nil. The bias may be nil.
func (b *Block) Kernel() (weights, bias *Param) {
	switch op := b.Op.(type) {
	case Conv:
		return op.Kernel, op.Bias
	case Dense:
		return op.Kernel, op.Bias
	case Recurrent:
		return op.Kernel, nil // its bias is not one for each channel
	}
	return nil, nil
}

// Geometry returns the shape of a weighted block's product. A pointwise one is
// given for one pixel.
func (b *Block) Geometry() kernel.Geometry {
	in := b.In[0]
	g := pointwise(in.Channels(), b.Out.Channels())
	if conv, ok := b.Op.(Conv); ok {
		g.Window, g.Groups = conv.Window, conv.Groups
	}
	if g.Window != shapes.Point {
		g.Height, g.Width = in.Shape[0], in.Shape[1]
	}
	return g
}

// pointwise returns the geometry of a dense product on one pixel.
func pointwise(channels, filters int) kernel.Geometry {
	return kernel.Geometry{Window: shapes.Point, Height: 1, Width: 1, Channels: channels, Filters: filters, Groups: 1}
}

// MACs returns the multiply-accumulates that one sample costs.
func (b *Block) MACs() int {
	switch op := b.Op.(type) {
	case Recurrent:
		return b.In[0].Shape[0] * len(op.Kernel.Data)
	case MatMul:
		return b.Out.Size() * b.In[0].Channels()
	case Attention:
		return b.In[0].Shape[0] * (b.In[1].Size() + b.In[2].Size())
	}
	return b.kernelSize() * (b.Out.Size() / b.Out.Channels())
}

// kernelSize returns the number of weights in the block's kernel, or 0.
func (b *Block) kernelSize() int {
	weights, _ := b.Kernel()
	if weights == nil {
		return 0
	}
	return len(weights.Data)
}

// entry is the op of a block that quantizes one of the plan's inputs.
type entry struct {
	Identity
	state bool
}

// IsInput reports whether the block quantizes one of the model's inputs, or of its states.
func (b *Block) IsInput() bool {
	_, ok := b.Op.(entry)
	return ok
}

// Detached returns a copy of the block that reads values of its own, to be run apart from its plan.
func (b *Block) Detached() *Block {
	detached := *b
	detached.In = nil
	for _, v := range b.In {
		detached.In = append(detached.In, new(*v))
	}
	return &detached
}
