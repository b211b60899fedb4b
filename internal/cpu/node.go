package cpu

import (
	"slices"

	"github.com/go-qat/qat/internal/graph"
)

// ports are the tensors that a node or a stage reads and writes.
type ports struct {
	in  []*lazyTensor
	dx  []*share // dx[i] is nil if that gradient is not wanted
	out *lazyTensor
}

// needsInputGradient reports whether the gradient of any input is wanted.
func (p *ports) needsInputGradient() bool {
	return slices.ContainsFunc(p.dx, func(dx *share) bool { return dx != nil })
}

// A node is what one of gorgonia's nodes computes: a stage, or a chain of them.
type node struct {
	ports
	inputs            []*graph.Value
	forward, backward func()
	workers           int         // that write its shares
	learned           [][]float32 // the gradients of its weights
	leases            []*lease    // for its result, and what else it keeps
	preludes          preludes

	// recompute stores the forward pass's results again. It is nil unless that is cheap.
	// A large program drops those results, and restores them to secondLeases when the
	// backward pass first needs them.
	recompute    func()
	secondLeases []*lease
	restores     []*node // before its own backward pass
}

// A prelude fills memory that lasts for one pass of a stage. The zero prelude does nothing.
type prelude struct {
	lease *lease
	run   func()
}

type preludes struct{ forward, backward prelude }

func (p prelude) do() {
	if p.run != nil {
		p.run()
	}
}

// isCheap reports whether a block takes about as long to compute as to copy.
func isCheap(b *graph.Block) bool {
	switch op := b.Op.(type) {
	case graph.Identity, graph.Reshape, graph.Move, graph.Concat, graph.MaxPool, graph.Add, graph.Mul:
		return true
	case graph.Dropout:
		return op.Noise == nil
	case graph.Function:
		return vectorCurve(op.Formula) != nil
	}
	return false
}

// A rehearsal is a run in which the nodes only note their order, which gorgonia chooses.
type rehearsal struct{ forward, backward []*node }

func (p *Program) runForward(n *node) {
	if p.rehearsal != nil {
		p.rehearsal.forward = append(p.rehearsal.forward, n)
		return
	}
	if n.secondLeases != nil {
		p.bind(n.leases)
	}
	n.forward()
}

func (p *Program) runBackward(n *node) {
	if p.rehearsal != nil {
		p.rehearsal.backward = append(p.rehearsal.backward, n)
		return
	}
	for _, dropped := range n.restores {
		p.bind(dropped.secondLeases)
		dropped.recompute()
	}
	n.backward()
	p.post(n.learned)
}
