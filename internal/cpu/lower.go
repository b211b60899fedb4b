package cpu

import (
	"slices"

	"gorgonia.org/gorgonia"

	"github.com/go-qat/qat/internal/graph"
	"github.com/go-qat/qat/internal/parallel"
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
	// Gorgonia would sum their gradients into new memory. So they give it only tokens
	// to sum, and the producer adds up grads, which has one for each reader, in place.
	shared bool
	grads  []*lazyTensor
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
	return l.err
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
	from.tensor.data, from.tensor.unread = l.Inputs[i], -1
	l.producers[v] = from
	if !from.learns {
		return
	}
	op := inPlace(v.Name, from.tensor, func([]gorgonia.Value) {})
	op.wrt = []bool{true}
	op.diff = func(_, grad *gorgonia.Node) (gorgonia.Nodes, error) {
		stored := l.addBackward(v.Name, from, grad, token(), func(dy []float32) {
			copy(l.InputGradients[i], dy)
			l.memory.put(dy)
		})
		return gorgonia.Nodes{stored}, l.err
	}
	l.makeRoom()
	from.subgraph, from.node = l.current, l.apply(op, l.current.variable(v.Name, from.tensor))
}

// addStage adds the stage of a block, and the producer of its result.
func (l *lowering) addStage(b *graph.Block) *stage {
	offGrid := slices.ContainsFunc(b.In, func(v *graph.Value) bool { return l.producers[v].offGrid })
	s := l.newStage(b, l.producers[b.In[0]].block, l.wanted(b.In), offGrid)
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

// wanted reports for each value whether its gradient is.
func (l *lowering) wanted(values []*graph.Value) []bool {
	wanted := make([]bool, len(values))
	for i, v := range values {
		wanted[i] = l.producers[v].learns
	}
	return wanted
}

// A fusedOp is what one node computes: a stage, or a chain of them.
type fusedOp struct {
	ports
	inputs   []*graph.Value
	forward  func()
	backward func(dy []float32)
	learned  [][]float32 // the gradients of its weights
}

func (l *lowering) fuse(blocks []*graph.Block) fusedOp {
	earlier := len(l.grads)
	var stages []*stage
	for _, b := range blocks {
		stages = append(stages, l.addStage(b))
	}
	learned := l.grads[earlier:]
	if len(stages) > 1 {
		inputs := outside(blocks)
		c := l.newChain(stages, inputs, l.wanted(inputs))
		return fusedOp{c.ports, inputs, c.forward, c.backward, learned}
	}
	s := stages[0]
	if l.Train {
		s.out.data = parallel.Make[float32](l.Batch * s.block.Out.Size())
	}
	return fusedOp{s.ports, s.block.In, s.forward, s.backward, learned}
}

// addBlocks adds the node of one block, or of a chain of them.
func (l *lowering) addBlocks(blocks []*graph.Block) {
	l.makeRoom()
	f, out := l.fuse(blocks), blocks[len(blocks)-1].Out
	result, readers := l.producers[out], l.readers[out]
	op := inPlace(out.Name, f.out, func(in []gorgonia.Value) {
		for i := range f.in {
			f.in[i] = in[i].(*lazyTensor)
		}
		f.out.unread = readers
		f.forward()
		l.recycle(f.out)
	})
	op.wrt = l.wanted(f.inputs)
	op.diff = func(_, grad *gorgonia.Node) (gorgonia.Nodes, error) {
		return l.addGradients(out, f, grad), l.err
	}

	var children gorgonia.Nodes
	for i, v := range f.inputs {
		children = append(children, l.read(v, f.dx[i]))
	}
	// Gorgonia differentiates only what lies between a variable and a result, so the
	// first blocks that learn get a leaf that stands for their weights.
	if result.learns && !f.needsInputGradient() {
		children, op.wrt = append(children, l.current.variable(out.Name, token())), append(op.wrt, true)
	}
	result.node = l.apply(op, children...)
}

// read returns the node from which the current subgraph reads v. The reader leaves
// its share of v's gradient in dx, which is nil if that is not wanted.
func (l *lowering) read(v *graph.Value, dx *lazyTensor) *gorgonia.Node {
	from := l.producers[v]
	if from.learns {
		from.grads = append(from.grads, dx)
	}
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
	write := from.tensor.copier(l.Outputs[i])
	out := output{tensor: from.tensor, write: write, grad: l.newTensor(v), learns: from.learns}
	l.outputs = append(l.outputs, out)
	if from.learns {
		from.grads = append(from.grads, out.grad)
		from.subgraph.result(from.node, from.asGradient(out.grad))
	}
}
