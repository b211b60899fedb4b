package cpu

import (
	"cmp"
	"slices"

	"gorgonia.org/gorgonia"

	"github.com/go-qat/qat/internal/graph"
)

// A lowering builds a program's gorgonia graphs. It keeps the first error.
type lowering struct {
	*Program
	current   *subgraph // the one that is being built
	producers map[*graph.Value]*producer
	readers   map[*graph.Value]int
	err       error
}

// A producer is the node that computes a value.
type producer struct {
	node     *gorgonia.Node
	subgraph *subgraph // nil for an input that needs no node
	tensor   *lazyTensor
	block    *graph.Block // nil for an input
	learns   bool         // its gradient is wanted
	offGrid  bool         // its values are not always multiples of its format's scale

	// A producer is shared if it has several readers, or one in another subgraph.
	// Gorgonia would sum their gradients into new memory. So they add up their shares
	// in place, and give it only tokens to sum.
	shared bool
}

// token returns the value of a node that only orders others.
func token() gorgonia.Value { return gorgonia.NewF32(0) }

// lower builds and compiles the program's subgraphs.
func (p *Program) lower() error {
	l := &lowering{Program: p, producers: map[*graph.Value]*producer{}, readers: map[*graph.Value]int{}}
	for _, b := range p.plan.Blocks {
		for _, v := range b.In {
			l.readers[v]++
		}
	}
	for _, v := range p.plan.Outputs {
		l.readers[v]++
	}

	for i, v := range p.plan.Inputs {
		l.addInput(i, v)
	}
	runs := slices.Collect(slices.Chunk(p.plan.Blocks, 1))
	if p.Train && !p.Sensitivity {
		runs = chains(shortcuts(p.plan.Blocks, l.readers), p.plan.Outputs)
	}
	for _, blocks := range runs {
		if p.Unread || l.readers[blocks[len(blocks)-1].Out] > 0 {
			l.addBlocks(blocks)
		}
	}
	for i, v := range p.plan.Outputs {
		l.addOutput(i, v)
	}

	for _, g := range p.subgraphs {
		if l.err == nil {
			l.err = g.compile()
		}
	}
	if l.err != nil {
		return l.err
	}
	p.rehearsal = new(rehearsal)
	err := cmp.Or(p.forwardPass(), p.backwardPass())
	p.planMemory(p.rehearsal.forward, p.rehearsal.backward)
	p.rehearsal = nil
	return err
}

// makeRoom begins a subgraph, unless there is one that is not full.
func (l *lowering) makeRoom() {
	if l.current == nil || len(l.current.graph.AllNodes()) >= subgraphNodes {
		l.current = &subgraph{graph: gorgonia.NewGraph()}
		l.subgraphs = append(l.subgraphs, l.current)
	}
}

// apply adds an op to its children's graph.
func (l *lowering) apply(a *adapter, children ...*gorgonia.Node) (n *gorgonia.Node) {
	if l.err == nil {
		n, l.err = a.apply(children...)
	}
	return n
}

func (l *lowering) addInput(i int, v *graph.Value) {
	from := &producer{
		tensor: l.newTensor(v),
		learns: l.Options.InputGradients && l.readers[v] > 0,
		shared: l.readers[v] > 1,
	}
	from.tensor.data = l.Inputs[i]
	l.producers[v] = from
	if !from.learns {
		return
	}
	op := inPlace(v.Name, from.tensor, func() {})
	op.wrt = []bool{true}
	op.diff = func(_, grad *gorgonia.Node) (gorgonia.Nodes, error) {
		store := &node{ports: ports{out: from.tensor}}
		store.backward = func() { copy(l.InputGradients[i], from.tensor.gradient.data) }
		return gorgonia.Nodes{l.addBackward(v.Name, store, grad, token())}, l.err
	}
	l.makeRoom()
	from.subgraph, from.node = l.current, l.apply(op, l.current.variable(v.Name, from.tensor))
}

// addStage adds the stage of a block, and the producer of its result. If the block has no
// weights, each sample is cut into so many strips.
func (l *lowering) addStage(b *graph.Block, strips int) *stage {
	offGrid := slices.ContainsFunc(b.In, func(v *graph.Value) bool { return l.producers[v].offGrid })
	s := l.newStage(b, l.producers[b.In[0]].block, l.newPorts(b.In), strips, offGrid)
	l.stages = append(l.stages, s)
	_, dropout := b.Op.(graph.Dropout)
	l.producers[b.Out] = &producer{
		subgraph: l.current, tensor: s.out, block: b,
		learns:  s.learns || s.needsInputGradient(),
		offGrid: !s.rounds && (offGrid || dropout),
		shared:  l.readers[b.Out] > 1,
	}
	return s
}

// newPorts returns the ports of a new reader of some values, but for its result.
func (l *lowering) newPorts(values []*graph.Value) (p ports) {
	for _, v := range values {
		from := l.producers[v]
		p.in, p.dx = append(p.in, from.tensor), append(p.dx, newShare(from.tensor, from.learns))
	}
	return p
}

// fuse returns the node of one block, or of a chain of them.
func (l *lowering) fuse(blocks []*graph.Block) *node {
	earlier, strips := len(l.grads), countStrips(blocks)
	var stages []*stage
	for _, b := range blocks {
		stages = append(stages, l.addStage(b, strips))
	}
	s := stages[0]
	n := &node{inputs: s.block.In, learned: l.grads[earlier:]}
	if len(stages) > 1 {
		n.inputs = outside(blocks)
		c := l.newChain(stages, n.inputs, l.newPorts(n.inputs))
		n.ports, n.forward, n.backward, n.recompute, n.leases = c.ports, c.forward, c.backward, c.walkForward, c.keep()
	} else {
		n.ports, n.forward, n.backward, n.recompute = s.ports, s.forward, s.backward, s.forwardPass
		n.leases, n.preludes = []*lease{s.out.lease()}, s.preludes
	}
	n.workers = s.workers
	for _, s := range stages {
		n.leases = append(n.leases, s.kept...)
		if !isCheap(s.block) {
			n.recompute = nil
		}
	}
	return n
}

// addBlocks adds the node of one block, or of a chain of them.
func (l *lowering) addBlocks(blocks []*graph.Block) {
	l.makeRoom()
	f, out := l.fuse(blocks), blocks[len(blocks)-1].Out
	result := l.producers[out]
	op := inPlace(out.Name, f.out, func() { l.runForward(f) })
	op.diff = func(_, grad *gorgonia.Node) (gorgonia.Nodes, error) {
		return l.addGradients(out, f, grad), l.err
	}

	var children gorgonia.Nodes
	for i, v := range f.inputs {
		children, op.wrt = append(children, l.read(v)), append(op.wrt, f.dx[i] != nil)
	}
	// Gorgonia differentiates only what lies between a variable and a result, so the
	// first blocks that learn get a leaf that stands for their weights.
	if result.learns && !f.needsInputGradient() {
		children, op.wrt = append(children, l.current.variable(out.Name, token())), append(op.wrt, true)
	}
	result.node = l.apply(op, children...)
}

// read returns the node from which the current subgraph reads v.
func (l *lowering) read(v *graph.Value) *gorgonia.Node {
	from := l.producers[v]
	switch {
	case from.subgraph == l.current:
		return from.node
	case !from.learns:
		return l.current.leaf(v.Name, from.tensor)
	}
	from.shared = true
	from.subgraph.result(from.node, token())
	return l.current.variable(v.Name, from.tensor)
}

// addOutput has the backward pass begin at an output, if it learns.
func (l *lowering) addOutput(i int, v *graph.Value) {
	from := l.producers[v]
	l.outputs = append(l.outputs, l.newOutput(from.tensor, l.Outputs[i], from.learns))
	if from.learns {
		from.subgraph.result(from.node, from.asGradient())
	}
}
