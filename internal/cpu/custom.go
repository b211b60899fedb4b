package cpu

import (
	"errors"
	"fmt"
	"runtime"
	"slices"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/go-qat/qat/internal/graph"
	"github.com/go-qat/qat/internal/parallel"
	"github.com/go-qat/qat/internal/shapes"
)

// A Definition defines a [graph.Custom] op in gorgonia's own ops. Build is given a
// batch for each input and a node for each weight.
type Definition struct {
	Build   func(inputs, weights gorgonia.Nodes) (*gorgonia.Node, error)
	Weights []*graph.Param
	// Batch, if not zero, is the only batch size that it takes.
	Batch int
}

// leastBatch keeps the batch axis, which many of gorgonia's ops drop if it is 1.
const leastBatch = 2

// Shape returns the shape of one sample of the result.
func (c Definition) Shape(in [][]int) ([]int, error) {
	e, err := c.express(max(c.Batch, leastBatch), in)
	if err != nil {
		return nil, err
	}
	return slices.Clone(e.result.Shape()[1:]), nil
}

// An expression is a custom op in a graph of its own.
type expression struct {
	leaves  gorgonia.Nodes // the inputs, then the weights
	values  [][]float32    // of the leaves
	result  *gorgonia.Node
	machine gorgonia.VM
}

func (c Definition) express(batch int, in [][]int) (e *expression, err error) {
	defer recoverTo(&err)
	g := gorgonia.NewGraph()
	e = new(expression)
	add := func(shape []int) {
		data := make([]float32, shapes.Size(shape))
		e.leaves, e.values = append(e.leaves, newLeaf(g, fmt.Sprint("operand ", len(e.leaves)), shape, data)), append(e.values, data)
	}
	for _, shape := range in {
		add(append([]int{batch}, shape...))
	}
	for _, w := range c.Weights {
		add(w.Shape)
	}
	switch e.result, err = c.Build(slices.Clone(e.leaves[:len(in)]), slices.Clone(e.leaves[len(in):])); {
	case err != nil:
		return nil, err
	case e.result == nil:
		return nil, errors.New("its gorgonia function returned no node")
	case e.result.Dtype() != tensor.Float32 || len(e.result.Shape()) == 0 || e.result.Shape()[0] != batch:
		return nil, fmt.Errorf("want a batch of %d in float32 from its gorgonia function, got %v with shape %v", batch, e.result.Dtype(), e.result.Shape())
	}
	return e, nil
}

// recoverTo makes an error of a panic, which is how gorgonia.Must and several
// ops report operands that do not fit.
func recoverTo(err *error) {
	if r := recover(); r != nil {
		*err = fmt.Errorf("gorgonia: %v", r)
	}
}

// A customHead runs a custom op on the whole batch.
type customHead struct {
	*step
	op             Definition
	value, slope   *expression
	y, dy          []float32
	inputGradients [][]float32
}

func newCustomHead(op Definition, s *step) head {
	s.divide(1, s.Batch, 1)
	h := &customHead{step: s, op: op}
	h.fail(h.compile(max(s.Batch, leastBatch)))
	return h
}

func (h *customHead) fail(err error) {
	if err != nil && h.failure == nil {
		h.failure = fmt.Errorf("layer %q: %w", h.block.Name(), err)
	}
}

func (h *customHead) compile(batch int) (err error) {
	defer recoverTo(&err)
	b := h.block
	if h.value, err = h.op.express(batch, graph.ShapesOf(b.In)); err != nil {
		return err
	}
	h.y = make([]float32, batch*b.Out.Size())
	if _, err := store(h.y).apply(h.value.result); err != nil {
		return err
	}
	h.value.machine = newMachine(h.value.result.Graph())

	h.inputGradients = make([][]float32, len(b.In))
	for i, v := range b.In {
		if h.dx[i] != nil {
			h.inputGradients[i] = make([]float32, batch*v.Size())
		}
	}
	grads := slices.Clone(h.inputGradients)
	for _, w := range h.op.Weights {
		grad := h.learn(b.Name(), w)
		grads, h.learns = append(grads, grad), h.learns || grad != nil
	}
	return h.differentiate(batch, grads)
}

// differentiate builds the graph that fills each gradient that is not nil.
func (h *customHead) differentiate(batch int, grads [][]float32) (err error) {
	if h.slope, err = h.op.express(batch, graph.ShapesOf(h.block.In)); err != nil {
		return err
	}
	var wanted gorgonia.Nodes
	var stores []*adapter
	for i, grad := range grads {
		if grad != nil {
			wanted, stores = append(wanted, h.slope.leaves[i]), append(stores, store(grad))
		}
	}
	if wanted == nil {
		return nil
	}
	y := h.slope.result
	h.dy = make([]float32, len(h.y))
	dy, err := fetch("seed", y.Shape(), h.dy).apply(y)
	if err != nil {
		return err
	}
	nodes, err := gorgonia.Backpropagate(gorgonia.Nodes{y}, gorgonia.Nodes{dy}, wanted)
	for i := 0; i < len(nodes) && err == nil; i++ {
		_, err = stores[i].apply(nodes[i])
	}
	if err == nil {
		h.slope.machine = newMachine(y.Graph())
	}
	return err
}

// run gives an expression copies of its operands, which gorgonia may overwrite.
// A short batch is filled up with its own samples, since zeros can give NaN.
func (h *customHead) run(e *expression, s *parallel.Scratch) {
	for i, v := range h.block.In {
		x := h.in[i].read(0, h.rows*v.Size(), s)
		for rest := e.values[i]; len(rest) > 0; {
			rest = rest[copy(rest, x):]
		}
	}
	for i, w := range h.op.Weights {
		copy(e.values[len(h.in)+i], w.Data)
	}
	defer e.machine.Reset()
	h.fail(e.machine.RunAll())
}

func (h *customHead) forward(z []float32, _ chunk, s *parallel.Scratch) {
	h.run(h.value, s)
	copy(z, h.y)
}

func (h *customHead) backward(dz []float32, _ chunk, s *parallel.Scratch) {
	clear(h.dy[copy(h.dy, dz):])
	h.run(h.slope, s)
	for i, grad := range h.inputGradients {
		if grad != nil {
			copy(h.dx[i].data, grad)
		}
	}
}

func (*customHead) prepare(*parallel.Scratch) {}
func (*customHead) finish(*parallel.Scratch)  {}
func (*customHead) reduce()                   {}

// newMachine returns a tape machine without its finalizer, which only CUDA needs.
// Our ops refer to what holds their machine, and such a cycle is never collected
// if it has a finalizer.
func newMachine(g *gorgonia.ExprGraph) gorgonia.VM {
	machine := gorgonia.NewTapeMachine(g)
	runtime.SetFinalizer(machine, nil)
	return machine
}
