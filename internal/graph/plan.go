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
	// Refined has a rescaling block frozen to within half a code of its function,
	// where the target can. A model that was saved without it keeps its integers.
	Refined bool
	// AccumulatorBits, if not zero, is a width that no input may make its sums exceed.
	AccumulatorBits int
	// Shifts records how a quantized sum aligned each operand.
	Shifts [2]recorders.TensorRecorder
	// Records are the other shifts, and the multipliers, as of the last freezing.
	Records Records
}

// A Plan is a graph cut into blocks, in the order that they run.
type Plan struct {
	Inputs, Outputs []*Value
	Blocks          []*Block
	// Target is nil unless the plan is quantized.
	Target quantizers.Target
}

var unbounded = Clamp{float32(math.Inf(-1)), float32(math.Inf(1))}

// NewPlan finds the blocks of the part of g that its outputs need.
func NewPlan(g *Graph) *Plan {
	uses := map[*Value]int{}
	for _, v := range g.Outputs {
		uses[v]++
	}
	for _, n := range slices.Backward(g.Nodes) {
		for _, v := range n.In {
			uses[v] += min(uses[n.Out], 1)
		}
	}

	p := &Plan{Inputs: g.Inputs, Outputs: g.Outputs}
	open := map[*Value]*Block{} // blocks whose result has one reader
	for _, n := range g.Nodes {
		if uses[n.Out] == 0 {
			continue
		}
		b := open[n.In[0]]
		if b == nil || !b.absorb(n) {
			b = newBlock(n)
			p.Blocks = append(p.Blocks, b)
		}
		b.Out = n.Out
		if !slices.Contains(b.Layers, n.Layer) {
			b.Layers = append(b.Layers, n.Layer)
		}
		if uses[n.Out] == 1 {
			open[n.Out] = b
		}
	}
	return p
}

func newBlock(n *Node) *Block {
	b := &Block{Op: identity{}, In: slices.Clone(n.In), Shape: n.Out.Shape, Clamp: unbounded, Out: n.Out}
	if _, reshapes := n.Op.(Reshape); reshapes || !b.absorb(n) {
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
		if b.Norm != nil || b.Clamp != unbounded || role != Weighted && role != Rescaling {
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
	g := kernel.Geometry{Window: shapes.Point, Height: 1, Width: 1, Channels: in.Channels(), Filters: b.Out.Channels(), Groups: 1}
	if conv, ok := b.Op.(Conv); ok {
		g.Window, g.Groups = conv.Window, conv.Groups
	}
	if g.Window != shapes.Point {
		g.Height, g.Width = in.Shape[0], in.Shape[1]
	}
	return g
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
	if weights, _ := b.Kernel(); weights != nil {
		return len(weights.Data) * (b.Out.Size() / b.Out.Channels())
	}
	return 0
}

// Producer returns the block that computes v, or nil.
func (p *Plan) Producer(v *Value) *Block {
	if i := slices.IndexFunc(p.Blocks, func(b *Block) bool { return b.Out == v }); i >= 0 {
		return p.Blocks[i]
	}
	return nil
}

// Activation returns the name of the softmax or the sigmoid that computes v,
// with its input, or else "" and v.
func (p *Plan) Activation(v *Value) (name string, logits *Value) {
	b := p.Producer(v)
	if b == nil {
		return "", v
	}
	switch op := b.Op.(type) {
	case Softmax:
		return "softmax", b.In[0]
	case Function:
		if op.Name == "sigmoid" {
			return op.Name, b.In[0]
		}
	}
	return "", v
}

// endsIn reports whether the block is a softmax or a sigmoid whose result is at most rearranged on its way out.
func (p *Plan) endsIn(b *Block) bool {
	function, _ := b.Op.(Function)
	_, softmax := b.Op.(Softmax)
	return (softmax || function.Name == "sigmoid") && p.onlyLeaves(b.Out)
}

func (p *Plan) onlyLeaves(v *Value) bool {
	return !slices.ContainsFunc(p.Blocks, func(b *Block) bool {
		return slices.Contains(b.In, v) && (b.Op.Role() != Preserving || len(b.In) > 1 || !p.onlyLeaves(b.Out))
	})
}

// Features returns the last image that is averaged into one pixel, or nil.
func (p *Plan) Features() *Value {
	for _, b := range slices.Backward(p.Blocks) {
		if b.poolsFeatures() {
			return b.In[0]
		}
	}
	return nil
}

func (b *Block) poolsFeatures() bool {
	_, averages := b.Op.(AveragePool)
	return averages && b.Out.Size() == b.Out.Channels()
}

// WithOutputs returns the plan of the blocks that these values need.
func (p *Plan) WithOutputs(outputs ...*Value) *Plan {
	needed := map[*Value]bool{}
	for _, v := range outputs {
		needed[v] = true
	}
	var blocks []*Block
	for _, b := range slices.Backward(p.Blocks) {
		if needed[b.Out] || b.IsInput() {
			blocks = append(blocks, b)
			for _, v := range b.In {
				needed[v] = true
			}
		}
	}
	slices.Reverse(blocks)
	return &Plan{p.Inputs, outputs, blocks, p.Target}
}

// entry is the op of a block that quantizes one of the model's inputs.
type entry struct{ identity }

// IsInput reports whether the block quantizes one of the model's inputs.
func (b *Block) IsInput() bool {
	_, ok := b.Op.(entry)
	return ok
}
