package cpu

import (
	"gorgonia.org/gorgonia"

	"github.com/go-qat/qat/internal/graph"
)

// asGradient returns what gorgonia is given for one reader's gradient. A tensor holds its own.
func (p *producer) asGradient() gorgonia.Value {
	if p.shared {
		return token()
	}
	return p.tensor
}

// addGradients adds the backward pass of the node that computes out, and returns a
// gradient node for each of its children that has one.
func (l *lowering) addGradients(out *graph.Value, n *node, grad *gorgonia.Node) gorgonia.Nodes {
	// The first node does the work, and the others only hand on what it has left in place.
	var first *gorgonia.Node
	add := func(value gorgonia.Value) *gorgonia.Node {
		if first != nil {
			return l.apply(inPlace("gradient", value, func() {}), first)
		}
		first = l.addBackward(out.Name, n, grad, value)
		return first
	}
	grads := make(gorgonia.Nodes, len(n.inputs))
	for i, dx := range n.dx {
		if dx != nil {
			grads[i] = add(l.producers[n.inputs[i]].asGradient())
		}
	}
	if first == nil {
		grads = append(grads, add(token())) // for the leaf that stands for the weights
	}
	return grads
}

// addBackward adds a gorgonia node that runs n's backward pass once grad is complete. Its value is result.
func (l *lowering) addBackward(name string, n *node, grad *gorgonia.Node, result gorgonia.Value) *gorgonia.Node {
	return l.apply(inPlace(name+"'", result, func() { l.runBackward(n) }), grad)
}
