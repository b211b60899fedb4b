package cpu

import "gorgonia.org/gorgonia"

// partNodes is how many nodes of the forward pass fill a part.
const partNodes = 128

// A part is the gorgonia graph of some consecutive blocks. Building and compiling
// a graph takes time quadratic in its nodes, so a large program is a chain of parts.
type part struct {
	graph  *gorgonia.ExprGraph
	leaves gorgonia.Nodes // what it is differentiated by
	// The way back begins at ends, whose gradients the loss or a later part has left in grads.
	ends  gorgonia.Nodes
	grads []gorgonia.Value

	forward, backward script
}

// A script is ops in the order that they were added to a graph, which is one in which
// they can run. It stands in for gorgonia's machine, which allocates for every op.
// The nodes that gorgonia adds itself only sum tokens, and are left out.
type script []*instruction

type instruction struct {
	*adapter
	from   []*instruction // nil for a token
	in     []gorgonia.Value
	result gorgonia.Value
}

func (t script) run() (err error) {
	for _, op := range t {
		for i, from := range op.from {
			if from != nil {
				op.in[i] = from.result
			}
		}
		if op.result, err = op.do(op.in); err != nil {
			return err
		}
	}
	return nil
}

func (p *part) end(n *gorgonia.Node, grad gorgonia.Value) {
	p.ends, p.grads = append(p.ends, n), append(p.grads, grad)
}

// makeRoom begins a part, unless there is one that is not full.
func (l *lowering) makeRoom() {
	if l.part == nil || len(l.part.graph.AllNodes()) >= partNodes {
		l.part = &part{graph: gorgonia.NewGraph()}
		l.parts, l.script = append(l.parts, l.part), &l.part.forward
	}
}

// differentiate adds the way back to the current part.
func (l *lowering) differentiate() {
	p := l.part
	if l.script = &p.backward; len(p.ends) == 0 {
		return
	}
	var grads gorgonia.Nodes
	outside := l.leaf("gradients", false)
	for _, grad := range p.grads {
		grads = append(grads, l.pick(outside, grad))
	}
	if l.err == nil {
		_, l.err = gorgonia.Backpropagate(p.ends, grads, p.leaves)
	}
}
