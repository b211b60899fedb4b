package cpu

import (
	"errors"
	"fmt"
	"slices"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/go-qat/qat/internal/graph"
)

// An Embedding is a plan inside somebody else's gorgonia graph.
type Embedding struct {
	// Outputs has a node for each of the plan's outputs.
	Outputs gorgonia.Nodes
	// Learnables has a node for each trainable weight, whose value is the
	// weight's own memory. Embeddings in one graph that share a weight share its node.
	Learnables gorgonia.Nodes
	// Training turns dropout on, and makes batch norms use each batch's statistics
	// and update their own. It may change between runs.
	Training bool

	program *Program
	// What each child of the op is copied to, and where its gradient is left.
	values, grads [][]float32
	seeds         [][]float32 // the gradient of each output
	runs          uint64
}

// Embed applies a plan to batches of float32.
func Embed(plan *graph.Plan, inputs ...*gorgonia.Node) (*Embedding, error) {
	if len(plan.States) > 0 {
		return nil, errors.New("a model that keeps state cannot be part of a gorgonia graph")
	}
	if len(inputs) != len(plan.Inputs) {
		return nil, fmt.Errorf("want %d inputs, got %d", len(plan.Inputs), len(inputs))
	}
	for i, v := range plan.Inputs {
		if err := checkBatch(v, inputs[i].Dtype(), inputs[i].Shape(), inputs[0].Shape()); err != nil {
			return nil, err
		}
	}
	g := inputs[0].Graph()
	p, err := Compile(plan, Options{
		Batch: inputs[0].Shape()[0], Seed: uint64(g.Nodes().Len()),
		Train: true, InputGradients: true, Unrounded: true,
	})
	if err != nil {
		return nil, err
	}
	e := &Embedding{program: p, values: slices.Clone(p.Inputs), grads: slices.Clone(p.InputGradients)}
	for _, v := range p.Variables {
		if v.Param != nil {
			e.Learnables = append(e.Learnables, learnable(g, v.Param))
			e.values, e.grads = append(e.values, v.Data), append(e.grads, v.Grad)
		}
	}

	// An op has one result, so the one that runs the program gives a token, and
	// an op for each output and each gradient then fetches its tensor.
	children := slices.Concat(inputs, e.Learnables)
	ran, err := (&adapter{
		name: "qat", wrt: slices.Repeat([]bool{true}, len(children)), do: e.forward,
		diff: func(ran, seeded *gorgonia.Node) (gorgonia.Nodes, error) { return e.gradients(children, ran, seeded) },
	}).apply(children...)
	for i := 0; i < len(plan.Outputs) && err == nil; i++ {
		var out *gorgonia.Node
		out, err = e.output(i, ran)
		e.Outputs = append(e.Outputs, out)
	}
	if err != nil {
		return nil, err
	}
	return e, nil
}

// learnable returns the node of a weight. gorgonia takes leaves of one name for
// one leaf, so another weight's name is avoided.
func learnable(g *gorgonia.ExprGraph, w *graph.Param) *gorgonia.Node {
	name := w.Name
	for n := 2; ; n++ {
		namesakes := g.ByName(name)
		if len(namesakes) == 0 {
			return newLeaf(g, name, w.Shape, w.Data)
		}
		t, ok := namesakes[0].Value().(*tensor.Dense)
		if ok && t.Dtype() == tensor.Float32 && &t.Float32s()[0] == &w.Data[0] {
			return namesakes[0]
		}
		name = fmt.Sprintf("%s:%d", w.Name, n)
	}
}

func newLeaf(g *gorgonia.ExprGraph, name string, shape []int, data []float32) *gorgonia.Node {
	value := tensor.New(tensor.WithShape(shape...), tensor.WithBacking(data))
	return gorgonia.NewTensor(g, tensor.Float32, len(shape),
		gorgonia.WithName(name), gorgonia.WithShape(shape...), gorgonia.WithValue(value))
}

func (e *Embedding) forward(in []gorgonia.Value) (gorgonia.Value, error) {
	for i, v := range in {
		if err := copyValue(e.values[i], v); err != nil {
			return nil, err
		}
	}
	p := e.program
	p.Mode = Mode{Deployed: true}
	e.runs++
	if e.Training {
		p.Mode = Mode{Noise: e.runs, BatchStatistics: true, Pace: OwnPace}
	}
	return token(), p.Forward(p.Batch)
}

func (e *Embedding) output(i int, ran *gorgonia.Node) (*gorgonia.Node, error) {
	p := e.program
	e.seeds = append(e.seeds, make([]float32, len(p.Outputs[i])))
	op := fetch(p.plan.Outputs[i].Name, append([]int{p.Batch}, p.plan.Outputs[i].Shape...), p.Outputs[i])
	op.wrt, op.diff = []bool{true}, func(_, grad *gorgonia.Node) (gorgonia.Nodes, error) {
		seeded, err := store(e.seeds[i]).apply(grad)
		return gorgonia.Nodes{seeded}, err
	}
	return op.apply(ran)
}

// gradients returns a node for the gradient of each child.
func (e *Embedding) gradients(children gorgonia.Nodes, ran, seeded *gorgonia.Node) (gorgonia.Nodes, error) {
	done, err := (&adapter{name: "qat'", do: e.backward}).apply(ran, seeded)
	grads := make(gorgonia.Nodes, len(children))
	for i := 0; i < len(grads) && err == nil; i++ {
		grads[i], err = fetch("gradient", children[i].Shape(), e.grads[i]).apply(done)
	}
	return grads, err
}

func (e *Embedding) backward([]gorgonia.Value) (gorgonia.Value, error) {
	e.program.Pace = nil // Backward runs forward again, and the statistics have moved already
	return token(), e.program.Backward(e.program.Batch, func(_, grads [][]float32) {
		for i, grad := range grads {
			copy(grad, e.seeds[i])
		}
	})
}

// fetch returns an op whose result is a copy of data. It is a new tensor each
// time, since gorgonia's ops and solvers overwrite and reshape their operands.
func fetch(name string, shape []int, data []float32) *adapter {
	return &adapter{name: name, shape: shape, do: func([]gorgonia.Value) (gorgonia.Value, error) {
		return tensor.New(tensor.WithShape(shape...), tensor.WithBacking(slices.Clone(data))), nil
	}}
}

// store returns an op that copies its operand to dst.
func store(dst []float32) *adapter {
	return &adapter{name: "store", do: func(in []gorgonia.Value) (gorgonia.Value, error) {
		return token(), copyValue(dst, in[0])
	}}
}

// copyValue copies the elements of v, in row-major order.
func copyValue(dst []float32, v gorgonia.Value) error {
	if t, ok := v.(*tensor.Dense); ok {
		v = tensor.Materialize(t)
	}
	src, _ := v.Data().([]float32)
	if x, ok := v.Data().(float32); ok {
		src = []float32{x}
	}
	if len(src) != len(dst) {
		return fmt.Errorf("want %d float32 values, got %v of shape %v", len(dst), v.Dtype(), v.Shape())
	}
	copy(dst, src)
	return nil
}
