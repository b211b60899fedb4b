package graph

import (
	"runtime"

	"gorgonia.org/gorgonia"
)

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

	forward, backward gorgonia.VM // the latter is nil if nothing learns
}

func (p *part) end(n *gorgonia.Node, grad gorgonia.Value) {
	p.ends, p.grads = append(p.ends, n), append(p.grads, grad)
}

// makeRoom begins a part, unless there is one that is not full.
func (l *lowering) makeRoom() {
	if l.part == nil || len(l.part.graph.AllNodes()) >= partNodes {
		l.part = &part{graph: gorgonia.NewGraph()}
		l.parts = append(l.parts, l.part)
	}
}

// compile gives the current part its machines.
func (l *lowering) compile() {
	p := l.part
	if p.forward = newMachine(p.graph); len(p.ends) == 0 {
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
	if l.err == nil {
		p.backward = newMachine(p.graph)
	}
}

// newMachine returns a tape machine without its finalizer, which only CUDA needs.
// Our ops refer to what holds their machine, and such a cycle is never collected
// if it has a finalizer.
func newMachine(g *gorgonia.ExprGraph) gorgonia.VM {
	machine := gorgonia.NewTapeMachine(g)
	runtime.SetFinalizer(machine, nil)
	return machine
}

func run(machine gorgonia.VM) error {
	if machine == nil {
		return nil
	}
	defer machine.Reset()
	return machine.RunAll()
}
