package losses

import (
	"slices"
	"sync"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/go-qat/qat/internal/cpu"
	"github.com/go-qat/qat/internal/graph"
)

// Gorgonia returns a loss that is written in gorgonia's ops, which also give its gradient.
// The function gets a batch of outputs and one of targets, and is called again for each
// batch size. It returns either a scalar, the mean loss of the batch, or a tensor with the batch
// on its first axis, whose other axes are averaged.
func Gorgonia(f func(outputs, targets *gorgonia.Node) (*gorgonia.Node, error)) Loss {
	return &expression{build: f}
}

type expression struct {
	build func(outputs, targets *gorgonia.Node) (*gorgonia.Node, error)

	mu       sync.Mutex
	programs []*program
}

// A program computes an expression for batches of one shape.
type program struct {
	*cpu.Program
	shape   []int
	targets *graph.Param
}

// compile returns the program for batches like b. Many of gorgonia's ops drop
// an axis of length 1, so a lone sample is run twice.
func (e *expression) compile(b *Batch) (*program, error) {
	rows := max(b.Samples, 2)
	shape, targetShape := append([]int{rows}, b.Shape...), append([]int{rows}, b.TargetShape...)
	for _, p := range e.programs {
		if slices.Equal(p.shape, shape) && slices.Equal(p.targets.Shape, targetShape) {
			return p, nil
		}
	}
	p := &program{shape: shape}
	p.targets = &graph.Param{Shape: targetShape, Data: make([]float32, len(b.Targets)/b.Samples*rows), Frozen: true}
	g := &graph.Graph{Layer: "the loss"}
	op := graph.Custom{Definition: cpu.Definition{Build: e.bySample, Weights: []*graph.Param{p.targets}, Batch: rows}}
	g.Outputs = []*graph.Value{g.Apply(op, g.Input(b.Shape...))}
	if g.Err() != nil {
		return nil, g.Err()
	}
	var err error
	p.Program, err = cpu.Compile(graph.NewPlan(g), cpu.Options{Batch: rows, Train: true, InputGradients: true})
	if err != nil {
		return nil, err
	}
	e.programs = append(e.programs, p)
	return p, nil
}

// bySample gives the expression's result a row for each sample.
func (e *expression) bySample(outputs, targets gorgonia.Nodes) (*gorgonia.Node, error) {
	loss, err := e.build(outputs[0], targets[0])
	if err != nil || loss == nil {
		return nil, err
	}
	rows := outputs[0].Shape()[0]
	if loss.IsScalar() {
		return gorgonia.Mul(gorgonia.NewConstant(tensor.Ones(tensor.Float32, rows, 1)), loss)
	}
	if loss.Dims() == 1 {
		return gorgonia.Reshape(loss, tensor.Shape{loss.Shape()[0], 1})
	}
	return loss, nil
}

func (e *expression) Measure(b *Batch) (sum float64, err error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	p, err := e.compile(b)
	if err != nil {
		return 0, err
	}
	copies := p.Batch / b.Samples
	copy(p.Inputs[0], slices.Repeat(b.Outputs, copies))
	copy(p.targets.Data, slices.Repeat(b.Targets, copies))
	err = p.Backward(p.Batch, func(losses, gradients [][]float32) {
		size := len(losses[0]) / p.Batch
		for i, loss := range losses[0] {
			share := b.sampleWeight(i/size%b.Samples) / float32(size)
			sum, gradients[0][i] = sum+float64(share*loss)/float64(copies), share
		}
	})
	copy(b.Gradient, p.InputGradients[0])
	return sum, err
}
