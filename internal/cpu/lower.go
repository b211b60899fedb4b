package cpu

import (
	"fmt"
	"slices"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/go-qat/qat/internal/graph"
	"github.com/go-qat/qat/internal/kernel"
	"github.com/go-qat/qat/internal/parallel"
	"github.com/go-qat/qat/internal/shapes"
)

// A lowering builds a program's gorgonia graphs. It keeps the first error.
type lowering struct {
	*Program
	part   *part   // the one that is being built
	script *script // of that part
	ops    map[*gorgonia.Node]*instruction
	wires  map[*graph.Value]*wire
	err    error
}

// A wire is the node that computes a value.
type wire struct {
	node    *gorgonia.Node
	part    *part
	flow    *flow
	readers int
	source  *graph.Block // nil for an input
	learns  bool         // its gradient is wanted
	offGrid bool         // its values are not always multiples of its format's scale

	fork  *gorgonia.Node
	grads []*flow // from the readers of a fork
	far   bool    // a later part reads the fork
}

// token is the value of a node that only orders others.
func token() gorgonia.Value { return gorgonia.NewF32(0) }

func (p *Program) lower() error {
	l := &lowering{Program: p, ops: map[*gorgonia.Node]*instruction{}, wires: map[*graph.Value]*wire{}}
	readers := map[*graph.Value]int{}
	for _, b := range p.plan.Blocks {
		for _, v := range b.In {
			readers[v]++
		}
	}
	for _, v := range p.plan.Outputs {
		readers[v]++
	}
	for i, v := range p.plan.Inputs {
		l.wires[v] = l.input(i, v, readers[v])
	}
	runs := slices.Collect(slices.Chunk(p.plan.Blocks, 1))
	if p.Train {
		runs = chains(shortcuts(p.plan.Blocks, readers), p.plan.Outputs)
	}
	for _, blocks := range runs {
		if out := blocks[len(blocks)-1].Out; readers[out] > 0 {
			l.blocks(blocks, readers[out])
		} else if p.Unread {
			l.node("drop", nil, func(in []gorgonia.Value) gorgonia.Value {
				p.done(in[0].(*flow))
				return in[0]
			}, l.blocks(blocks, 1).node)
		}
	}

	for i, v := range p.plan.Outputs {
		l.output(i, v)
	}
	for _, l.part = range p.parts {
		if l.err == nil {
			l.differentiate()
		}
	}
	return l.err
}

// add adds an op to the part's graph and to its script.
func (l *lowering) add(a *adapter, children ...*gorgonia.Node) (n *gorgonia.Node) {
	if l.err == nil {
		n, l.err = a.apply(children...)
	}
	op := &instruction{adapter: a, in: make([]gorgonia.Value, len(children))}
	for _, child := range children {
		op.from = append(op.from, l.ops[child])
	}
	l.ops[n], *l.script = op, append(*l.script, op)
	return n
}

// node adds an op that is not differentiated and cannot fail.
func (l *lowering) node(name string, shape tensor.Shape, do func([]gorgonia.Value) gorgonia.Value, children ...*gorgonia.Node) *gorgonia.Node {
	return l.add(&adapter{name: name, shape: shape, do: func(in []gorgonia.Value) (gorgonia.Value, error) { return do(in), nil }}, children...)
}

// pick adds a node for one of the results that another has left in place.
func (l *lowering) pick(from *gorgonia.Node, v gorgonia.Value) *gorgonia.Node {
	return l.node("pick", v.Shape(), func([]gorgonia.Value) gorgonia.Value { return v }, from)
}

// leaf adds a node that stands for memory outside the graph.
func (l *lowering) leaf(name string, learns bool) *gorgonia.Node {
	n := gorgonia.NewScalar(l.part.graph, tensor.Float32, gorgonia.WithName(fmt.Sprint(len(l.part.graph.AllNodes()), ":", name)), gorgonia.WithValue(float32(0)))
	if learns {
		l.part.leaves = append(l.part.leaves, n)
	}
	return n
}

func (p *Program) newFlow(v *graph.Value) *flow {
	return &flow{shape: append(tensor.Shape{p.Batch}, v.Shape...)}
}

func (l *lowering) input(i int, v *graph.Value, readers int) *wire {
	l.makeRoom()
	w := &wire{part: l.part, flow: l.newFlow(v), readers: readers, learns: l.Options.InputGradients && readers > 0}
	w.flow.data, w.flow.unread = l.Inputs[i], -1
	w.node = l.add(&adapter{
		name: v.Name, shape: w.flow.shape, wrt: []bool{w.learns},
		do: func([]gorgonia.Value) (gorgonia.Value, error) { return w.flow, nil },
		diff: func(_, grad *gorgonia.Node) (gorgonia.Nodes, error) {
			return gorgonia.Nodes{l.node(v.Name+"'", nil, func(in []gorgonia.Value) gorgonia.Value {
				copy(l.InputGradients[i], in[0].(*flow).data)
				l.memory.put(in[0].(*flow).data)
				return token()
			}, grad)}, l.err
		},
	}, l.leaf(v.Name, w.learns))
	return w
}

// step adds the step of a block, and the wire of its result.
func (l *lowering) step(b *graph.Block) *step {
	var wanted []bool
	offGrid := false
	for _, v := range b.In {
		wanted, offGrid = append(wanted, l.wires[v].learns), offGrid || l.wires[v].offGrid
	}
	s := l.newStep(b, l.wires[b.In[0]].source, wanted, offGrid)
	l.steps = append(l.steps, s)
	_, dropout := b.Op.(graph.Dropout)
	l.wires[b.Out] = &wire{part: l.part, flow: s.out, source: b, learns: s.learns || s.passesBack(), offGrid: !s.rounds && (offGrid || dropout)}
	return s
}

// blocks adds the node of one block, or of a chain of them.
func (l *lowering) blocks(blocks []*graph.Block, readers int) *wire {
	l.makeRoom()
	b, inputs := blocks[len(blocks)-1], blocks[0].In
	if len(blocks) > 1 {
		inputs = outside(blocks)
	}
	var children gorgonia.Nodes
	var wrt []bool
	for _, v := range inputs {
		children, wrt = append(children, l.read(v)), append(wrt, l.wires[v].learns)
	}
	earlier := len(l.grads)
	var steps []*step
	for _, b := range blocks {
		steps = append(steps, l.step(b))
	}
	learned := l.grads[earlier:]
	s, forward, backward := steps[0].ports, steps[0].forward, steps[0].backward
	if len(blocks) > 1 {
		c := l.newChain(steps, inputs, wrt)
		s, forward, backward = c.ports, c.forward, c.backward
	} else if l.Train {
		s.out.data = parallel.Make[float32](l.Batch * b.Out.Size())
	}
	if slices.ContainsFunc(steps, func(s *step) bool { return s.learns }) {
		children, wrt = append(children, l.leaf(b.Out.Name, true)), append(wrt, true)
	}
	w := l.wires[b.Out]
	w.readers = readers
	w.node = l.add(&adapter{
		name: b.Out.Name, shape: s.out.shape, wrt: wrt,
		do: func(in []gorgonia.Value) (gorgonia.Value, error) {
			for i := range s.in {
				s.in[i] = in[i].(*flow)
			}
			s.out.unread = readers
			forward()
			return s.out, nil
		},
		diff: func(out, grad *gorgonia.Node) (gorgonia.Nodes, error) {
			done := token()
			back := l.node(b.Out.Name+"'", nil, func(in []gorgonia.Value) gorgonia.Value {
				backward(in[1].(*flow).data)
				l.post(learned)
				return done
			}, out, grad)
			grads := make(gorgonia.Nodes, len(s.dx), len(children))
			for i, dx := range s.dx {
				if dx != nil {
					grads[i] = l.pick(back, dx)
				}
			}
			return append(grads, back)[:len(children)], l.err
		},
	}, children...)
	return w
}

// output copies out a result, and has the way back begin at its gradient.
func (l *lowering) output(i int, v *graph.Value) {
	l.makeRoom()
	y, learns := l.read(v), l.wires[v].learns
	copyOut := l.wires[v].flow.copier(l.Outputs[i])
	l.node("output", nil, func(in []gorgonia.Value) gorgonia.Value {
		copyOut(l.rows)
		l.done(in[0].(*flow))
		return in[0]
	}, y)
	l.seeds = append(l.seeds, seed{l.newFlow(v), learns})
	if learns {
		l.part.end(y, l.seeds[i].flow)
	}
}

// read returns a node for one reader of v. gorgonia would sum the gradients of
// several readers into new memory, so each hands its own to a fork, and gives
// gorgonia a scalar to sum. So does a reader in a later part.
func (l *lowering) read(v *graph.Value) *gorgonia.Node {
	w := l.wires[v]
	near := w.part == l.part
	switch {
	case near && (w.readers == 1 || !w.learns):
		return w.node
	case !w.learns:
		return l.pick(l.leaf(v.Name, false), w.flow)
	}
	done := token()
	if w.fork == nil {
		w.fork = l.add(&adapter{
			name: "fork", wrt: []bool{true},
			do: func([]gorgonia.Value) (gorgonia.Value, error) { return done, nil },
			diff: func(_, grad *gorgonia.Node) (gorgonia.Nodes, error) {
				return gorgonia.Nodes{l.node("join", w.flow.shape, l.joiner(w.grads), grad)}, l.err
			},
		}, w.node)
	}
	from, branch := w.fork, len(w.grads)
	if !near {
		if from = l.leaf(v.Name, true); !w.far {
			w.far = true
			w.part.end(w.fork, token())
		}
	}
	w.grads = append(w.grads, nil)
	return l.add(&adapter{
		name: "branch", shape: w.flow.shape, wrt: []bool{true},
		do: func([]gorgonia.Value) (gorgonia.Value, error) { return w.flow, nil },
		diff: func(_, grad *gorgonia.Node) (gorgonia.Nodes, error) {
			return gorgonia.Nodes{l.node("branch'", nil, func(in []gorgonia.Value) gorgonia.Value {
				w.grads[branch] = in[0].(*flow)
				return done
			}, grad)}, l.err
		},
	}, from)
}

// joiner returns an op that adds the gradients into the first.
func (p *Program) joiner(grads []*flow) func([]gorgonia.Value) gorgonia.Value {
	add := inParts(func(lo, hi int) {
		for _, g := range grads[1:] {
			kernel.Add(grads[0].data[lo:hi], grads[0].data[lo:hi], g.data[lo:hi])
		}
	})
	return func([]gorgonia.Value) gorgonia.Value {
		n := p.rows * shapes.Size(grads[0].shape[1:])
		add(n, n/chunkElements+1)
		for _, g := range grads[1:] {
			p.memory.put(g.data)
		}
		return grads[0]
	}
}

// done notes that one reader has finished with f.
func (p *Program) done(f *flow) {
	if f.unread--; f.unread == 0 && !p.Train {
		p.memory.put(f.data)
	}
}
