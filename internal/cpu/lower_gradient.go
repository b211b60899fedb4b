package cpu

import (
	"gorgonia.org/gorgonia"

	"github.com/go-qat/qat/internal/graph"
	"github.com/go-qat/qat/internal/kernel"
	"github.com/go-qat/qat/internal/shapes"
)

// asGradient returns what gorgonia is given for one reader's gradient.
func (p *producer) asGradient(dx *lazyTensor) gorgonia.Value {
	if p.shared {
		return token()
	}
	return dx
}

// addGradients adds the backward pass of the op that computes out, and returns a
// gradient node for each of the op's children that has one.
func (l *lowering) addGradients(out *graph.Value, f fusedOp, grad *gorgonia.Node) gorgonia.Nodes {
	// The first node does the work, and the others only hand on what it has left in place.
	var first *gorgonia.Node
	add := func(value gorgonia.Value) *gorgonia.Node {
		if first != nil {
			return l.apply(inPlace("gradient", value, func([]gorgonia.Value) {}), first)
		}
		first = l.addBackward(out.Name, l.producers[out], grad, value, func(dy []float32) {
			f.backward(dy)
			l.post(f.learned)
		})
		return first
	}
	grads := make(gorgonia.Nodes, len(f.inputs))
	for i, dx := range f.dx {
		if dx != nil {
			grads[i] = add(l.producers[f.inputs[i]].asGradient(dx))
		}
	}
	if first == nil {
		grads = append(grads, add(token())) // for the leaf that stands for the weights
	}
	return grads
}

// addBackward adds a node that passes the whole gradient of a producer to backward,
// which takes over its memory. The node's value is result.
func (l *lowering) addBackward(
	name string, from *producer, grad *gorgonia.Node, result gorgonia.Value, backward func(dy []float32),
) *gorgonia.Node {
	do := func(in []gorgonia.Value) { backward(in[0].(*lazyTensor).data) }
	if from.shared {
		sum := l.summer(from.grads)
		do = func([]gorgonia.Value) { backward(sum()) }
	}
	return l.apply(inPlace(name+"'", result, do), grad)
}

// summer returns a function that adds gradients into the first, and frees the others.
func (p *Program) summer(grads []*lazyTensor) func() []float32 {
	total, rest := grads[0], grads[1:]
	add := inParts(func(lo, hi int) {
		for _, g := range rest {
			kernel.Add(total.data[lo:hi], total.data[lo:hi], g.data[lo:hi])
		}
	})
	return func() []float32 {
		n := p.rows * shapes.Size(total.shape[1:])
		add(n, n/chunkElements+1)
		for _, g := range rest {
			p.memory.put(g.data)
		}
		return total.data
	}
}
