package cpu

import (
	"errors"
	"fmt"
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
	machine machine
}

func (c Definition) express(batch int, in [][]int) (e *expression, err error) {
	defer recoverTo(&err)
	g := gorgonia.NewGraph()
	e = new(expression)
	add := func(shape []int) {
		data := make([]float32, shapes.Size(shape))
		leaf := newLeaf(g, fmt.Sprint("operand ", len(e.leaves)), shape, data)
		e.leaves, e.values = append(e.leaves, leaf), append(e.values, data)
	}
	for _, shape := range in {
		add(append([]int{batch}, shape...))
	}
	for _, w := range c.Weights {
		add(w.Shape)
	}
	e.result, err = c.Build(slices.Clone(e.leaves[:len(in)]), slices.Clone(e.leaves[len(in):]))
	switch {
	case err != nil:
		return nil, err
	case e.result == nil:
		return nil, errors.New("its gorgonia function returned no node")
	case e.result.Dtype() != tensor.Float32 || len(e.result.Shape()) == 0 || e.result.Shape()[0] != batch:
		return nil, fmt.Errorf("want a batch of %d in float32 from its gorgonia function, got %v with shape %v",
			batch, e.result.Dtype(), e.result.Shape())
	}
	return e, nil
}

// recoverTo makes an error of a panic, which is how gorgonia.Must and several
// ops report operands that do not fit.
func recoverTo(err *error) {
	r := recover()
	if r != nil {
		*err = fmt.Errorf("gorgonia: %v", r)
	}
}

// A customOperator runs a custom op on the whole batch.
type customOperator struct {
	*stage
	op             Definition
	value, slope   *expression // compute the result, and the gradients
	y, dy          []float32
	inputGradients [][]float32
}

func newCustomOperator(op Definition, s *stage) operator {
	s.divide(1, s.Batch, 1)
	o := &customOperator{stage: s, op: op}
	o.fail(o.compile(max(s.Batch, leastBatch)))
	return o
}

func (o *customOperator) fail(err error) {
	if err != nil && o.failure == nil {
		o.failure = fmt.Errorf("layer %q: %w", o.block.Name(), err)
	}
}

func (o *customOperator) compile(batch int) (err error) {
	defer recoverTo(&err)
	b := o.block
	if o.value, err = o.op.express(batch, graph.ShapesOf(b.In)); err != nil {
		return err
	}
	o.y = make([]float32, batch*b.Out.Size())
	if _, err := store(o.y).apply(o.value.result); err != nil {
		return err
	}
	o.value.machine = newGeneralMachine(o.value.result.Graph())

	o.inputGradients = make([][]float32, len(b.In))
	for i, v := range b.In {
		if o.dx[i] != nil {
			o.inputGradients[i] = make([]float32, batch*v.Size())
		}
	}
	grads := slices.Clone(o.inputGradients)
	for _, w := range o.op.Weights {
		grad := o.learn(b.Name(), w)
		grads, o.learns = append(grads, grad), o.learns || grad != nil
	}
	return o.differentiate(batch, grads)
}

// differentiate builds the graph that fills each gradient that is not nil.
func (o *customOperator) differentiate(batch int, grads [][]float32) (err error) {
	if o.slope, err = o.op.express(batch, graph.ShapesOf(o.block.In)); err != nil {
		return err
	}
	var wanted gorgonia.Nodes
	var stores []*adapter
	for i, grad := range grads {
		if grad != nil {
			wanted, stores = append(wanted, o.slope.leaves[i]), append(stores, store(grad))
		}
	}
	if wanted == nil {
		return nil
	}
	y := o.slope.result
	o.dy = make([]float32, len(o.y))
	dy, err := fetch("seed", y.Shape(), o.dy).apply(y)
	if err != nil {
		return err
	}
	nodes, err := gorgonia.Backpropagate(gorgonia.Nodes{y}, gorgonia.Nodes{dy}, wanted)
	for i := 0; i < len(nodes) && err == nil; i++ {
		_, err = stores[i].apply(nodes[i])
	}
	if err == nil {
		o.slope.machine = newGeneralMachine(y.Graph())
	}
	return err
}

// run gives an expression copies of its operands, which gorgonia may overwrite.
// A short batch is filled up with its own samples, since zeros can give NaN.
func (o *customOperator) run(e *expression, s *parallel.Scratch) {
	for i, v := range o.block.In {
		x := o.in[i].read(0, o.rows*v.Size(), s)
		for rest := e.values[i]; len(rest) > 0; {
			rest = rest[copy(rest, x):]
		}
	}
	for i, w := range o.op.Weights {
		copy(e.values[len(o.in)+i], w.Data)
	}
	o.fail(e.machine())
}

func (o *customOperator) forward(z []float32, _ chunk, s *parallel.Scratch) {
	o.run(o.value, s)
	copy(z, o.y)
}

func (o *customOperator) backward(dz []float32, c chunk, s *parallel.Scratch) {
	clear(o.dy[copy(o.dy, dz):])
	o.run(o.slope, s)
	for i, grad := range o.inputGradients {
		if grad != nil {
			o.dx[i].write(grad[:o.rows*o.block.In[i].Size()], 0, c.worker)
		}
	}
}

func (*customOperator) prepare(*parallel.Scratch) {}
func (*customOperator) finish(*parallel.Scratch)  {}
func (*customOperator) reduce()                   {}
