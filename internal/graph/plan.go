package graph

import (
	"slices"

	"github.com/go-qat/qat/quantizers"
)

// A Plan is a graph cut into blocks, in the order that they run.
type Plan struct {
	// Inputs ends with the In of each state.
	Inputs, Outputs []*Value
	Blocks          []*Block
	States          []State
	// Target is nil unless the plan is quantized.
	Target quantizers.Target
}

// NewPlan finds the blocks of the part of g that its outputs and states need.
func NewPlan(g *Graph) *Plan {
	p := &Plan{Inputs: slices.Clone(g.Inputs), Outputs: g.Outputs, States: slices.Clone(g.States)}
	for _, s := range g.States {
		p.Inputs = append(p.Inputs, s.In)
	}
	uses := map[*Value]int{}
	for _, v := range slices.Concat(p.Outputs, p.NextStates()) {
		uses[v]++
	}
	for _, n := range slices.Backward(g.Nodes) {
		for _, v := range n.In {
			uses[v] += min(uses[n.Out], 1)
		}
	}

	precise := map[*Value]bool{}
	for _, v := range g.Precise {
		precise[v] = true
	}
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
		b.Out, b.Precise = n.Out, precise[n.Out]
		if !slices.Contains(b.Layers, n.Layer) {
			b.Layers = append(b.Layers, n.Layer)
		}
		if uses[n.Out] == 1 {
			open[n.Out] = b
		}
	}
	return p
}

// Producer returns the block that computes v, or nil.
func (p *Plan) Producer(v *Value) *Block {
	for _, b := range p.Blocks {
		if b.Out == v {
			return b
		}
	}
	return nil
}

// Producers returns the block that computes each value, for those who would ask [Plan.Producer] of many.
func (p *Plan) Producers() map[*Value]*Block {
	producers := map[*Value]*Block{}
	for _, b := range p.Blocks {
		producers[b.Out] = b
	}
	return producers
}

// readers returns the blocks that read each value.
func (p *Plan) readers() map[*Value][]*Block {
	readers := map[*Value][]*Block{}
	for _, b := range p.Blocks {
		for _, v := range b.In {
			readers[v] = append(readers[v], b)
		}
	}
	return readers
}

// uses counts the blocks that hold each weight.
func (p *Plan) uses() map[*Param]int {
	uses := map[*Param]int{}
	for _, b := range p.Blocks {
		weights, bias := b.Kernel()
		norm := b.Normalization()
		for _, w := range []*Param{weights, bias, norm.Gamma, norm.Beta, norm.Mean} {
			uses[w]++
		}
	}
	return uses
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

// EndsIn reports whether the block is a softmax or a sigmoid whose result is at most rearranged on its way out.
func (p *Plan) EndsIn(b *Block) bool {
	function, _ := b.Op.(Function)
	_, softmax := b.Op.(Softmax)
	return (softmax || function.Name == "sigmoid") && p.onlyLeaves(b.Out)
}

// onlyLeaves reports whether v is at most rearranged on its way to the outputs.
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

// WithOutputs returns the plan of the blocks that these values need. Its states are mere inputs.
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
	return &Plan{Inputs: p.Inputs, Outputs: outputs, Blocks: blocks, Target: p.Target}
}

// Elements counts the elements that are given for one sample, which are the inputs
// and the kernels, and those that the blocks compute.
func (p *Plan) Elements() (given, computed int) {
	for _, v := range p.Inputs {
		given += v.Size()
	}
	for _, b := range p.Blocks {
		computed += b.Out.Size()
		if conv, ok := b.Op.(Conv); ok {
			computed += conv.Margin(b.In[0].Shape[0], b.In[0].Shape[1], b.In[0].Channels())
		}
		given += b.kernelSize()
	}
	return given, computed
}

// KernelBytes returns the size of the blocks' kernels and embeddings as float32, which is most of a model's.
func (p *Plan) KernelBytes() (bytes int) {
	for _, b := range p.Blocks {
		bytes += 4 * b.kernelSize()
		if gather, ok := b.Op.(Gather); ok {
			bytes += 4 * len(gather.Table.Data)
		}
	}
	return bytes
}

// BatchFor returns the batch, at most limit, at which inference keeps its
// tensors of moderate size.
func (p *Plan) BatchFor(limit int) int {
	largest := 1
	for _, v := range p.Inputs {
		largest = max(largest, v.Size())
	}
	for _, b := range p.Blocks {
		largest = max(largest, b.Out.Size())
	}
	return min(max(1<<21/largest, 2), limit)
}
