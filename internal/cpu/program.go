package cpu

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"gorgonia.org/tensor"

	"github.com/go-qat/qat/internal/graph"
	"github.com/go-qat/qat/internal/kernel"
	"github.com/go-qat/qat/internal/parallel"
	"github.com/go-qat/qat/internal/shapes"
)

// Options say what a [Program] is compiled for.
type Options struct {
	Batch int
	// Train makes a program that has Backward and follows changes to the
	// weights. Any other reads them once, and reuses memory as it goes.
	Train bool
	// InputGradients makes Backward also fill Program.InputGradients.
	InputGradients bool
	// Float leaves out the quantizers of a quantized plan.
	Float bool
	// Unrounded leaves out the rounding of a softmax or a sigmoid that ends the plan.
	Unrounded bool
	// Coarse lets a float program multiply with 8 significant bits, if faster.
	Coarse bool
	// Unread also runs the blocks that nothing reads, for [Mode.Observe].
	Unread bool
	// Seed fixes the pattern of dropout.
	Seed uint64
}

// A Mode says how a program runs. The zero Mode is inference.
type Mode struct {
	// Noise, if not zero, turns dropout on and selects its draw.
	Noise uint64
	// BatchStatistics makes each norm that is not frozen use the batch's own.
	BatchStatistics bool
	// Pace returns how far to move the stored statistics towards the batch's,
	// given a norm's momentum. If it is nil, they stay.
	Pace func(momentum float32) float32
	// Deployed rounds weights, biases and multipliers as the target will.
	Deployed bool
	// Observe, if not nil, is given each block's result. In training the blocks are those of [shortcuts].
	Observe func(b *graph.Block, values []float32)
	// Time, if not nil, is told how long each block took, forward and then backward.
	Time func(b *graph.Block, d time.Duration)
}

// OwnPace is the [Mode.Pace] of ordinary training.
func OwnPace(momentum float32) float32 { return 1 - momentum }

// A Variable is a slice that training changes, with its gradient.
type Variable struct {
	Name       string
	Data, Grad []float32
	// Param is nil for a quantizer's steps. Their Grad is that of their logarithm.
	Param *graph.Param

	shares [][]float32 // the gradients from its other uses
}

// A Loss sets the gradient of each output. It may not keep the slices.
type Loss func(outputs, gradients [][]float32)

// A Program runs a plan as gorgonia graphs with one fused node for each block.
// It is not safe for concurrent use.
type Program struct {
	Mode
	Shard Shard
	// Inputs is filled by the caller, and Outputs by a run. Each has room for a
	// whole batch.
	Inputs, Outputs, InputGradients [][]float32
	Variables                       []*Variable

	Options
	plan      *graph.Plan
	steps     []*step
	variables map[*float32]*Variable
	parts     []*part
	seeds     []seed      // the gradient of each output
	y, dy     [][]float32 // what the loss is given
	memory    pool
	partials  []float32   // of the weight gradient under way
	grads     [][]float32 // of each use of each variable
	exchange  exchange
	prepared  bool
	rows      int
	failure   error // of a custom op or an embedding

	prepareStep, finishStep func(i int, s *parallel.Scratch)
}

// Compile prepares a plan to run.
func Compile(plan *graph.Plan, o Options) (*Program, error) {
	if kernel.ErrPath != nil {
		return nil, kernel.ErrPath
	}
	if o.Float = o.Float || plan.Target == nil; !o.Float && !plan.Calibrated() {
		return nil, errors.New("the model is not calibrated")
	}
	if err := shapes.CheckGrowth(plan.Elements()); err != nil {
		return nil, err
	}
	p := &Program{Options: o, plan: plan, variables: map[*float32]*Variable{}}
	p.prepareStep = func(i int, s *parallel.Scratch) { p.steps[i].prepare(s) }
	p.finishStep = func(i int, s *parallel.Scratch) { p.steps[i].head.finish(s) }
	for _, v := range plan.Inputs {
		p.Inputs = append(p.Inputs, parallel.Make[float32](o.Batch*v.Size()))
		if o.InputGradients {
			p.InputGradients = append(p.InputGradients, parallel.Make[float32](o.Batch*v.Size()))
		}
	}
	for _, v := range plan.Outputs {
		p.Outputs = append(p.Outputs, parallel.Make[float32](o.Batch*v.Size()))
	}
	if err := p.lower(); err != nil {
		return nil, fmt.Errorf("building the gorgonia graph: %w", err)
	}
	if p.failure != nil {
		return nil, p.failure
	}
	return p, nil
}

// Forward computes Outputs for the first rows samples of Inputs.
func (p *Program) Forward(rows int) error {
	if rows < 1 || rows > p.Batch {
		return fmt.Errorf("want 1 to %d samples, got %d", p.Batch, rows)
	}
	p.rows = rows
	if p.Train || !p.prepared {
		parallel.For(len(p.steps), p.prepareStep)
		p.prepared = true
	}
	p.failure = nil
	for _, part := range p.parts {
		if err := part.forward.run(); err != nil {
			return err
		}
	}
	return p.failure
}

// Backward is Forward, followed by the gradient of every variable.
func (p *Program) Backward(rows int, loss Loss) error {
	if !slices.ContainsFunc(p.seeds, func(s seed) bool { return s.learns }) {
		return errors.New("the model has no trainable weights")
	}
	// A failure of one rank's samples must not keep it from the sums that the others wait for.
	if err := p.Forward(rows); err != nil && p.failure == nil {
		return err
	}
	p.applyLoss(loss)
	for _, part := range slices.Backward(p.parts) {
		if err := part.backward.run(); err != nil {
			return err
		}
	}
	if p.receive(); p.failure != nil {
		return p.failure
	}
	parallel.For(len(p.steps), p.finishStep)
	for _, v := range p.Variables {
		for _, share := range v.shares {
			kernel.Add(v.Grad, v.Grad, share)
		}
	}
	return nil
}

// A seed is the gradient of an output, which nothing reads unless it learns.
type seed struct {
	*flow
	learns bool
}

func (p *Program) applyLoss(loss Loss) {
	p.y, p.dy = p.y[:0], p.dy[:0]
	for i, s := range p.seeds {
		if s.learns || s.data == nil {
			s.data = p.memory.get(len(p.Outputs[i]))
		}
		n := p.rows * p.plan.Outputs[i].Size()
		p.y, p.dy = append(p.y, p.Outputs[i][:n]), append(p.dy, s.data[:n])
	}
	loss(p.y, p.dy)
}

// learn returns where one use of a weight puts its gradient, or nil if the
// weight is absent or does not train.
func (p *Program) learn(layer string, w *graph.Param) []float32 {
	if w == nil || w.Frozen {
		return nil
	}
	return p.variable(layer+"/"+w.Name, w.Data, w)
}

func (p *Program) variable(name string, data []float32, w *graph.Param) []float32 {
	if !p.Train || len(data) == 0 {
		return nil
	}
	grad := parallel.Make[float32](len(data))
	p.grads = append(p.grads, grad)
	if v := p.variables[&data[0]]; v != nil {
		v.shares = append(v.shares, grad)
		return grad
	}
	v := &Variable{Name: name, Data: data, Grad: grad, Param: w}
	p.variables[&data[0]], p.Variables = v, append(p.Variables, v)
	return grad
}

// checkBatch checks what is given for an input, beside the shape given for the first.
func checkBatch(v *graph.Value, dtype tensor.Dtype, shape, first tensor.Shape) error {
	if dtype != tensor.Float32 || len(shape) == 0 || !slices.Equal(shape[1:], v.Shape) || shape[0] != first[0] {
		return fmt.Errorf("input %q: want a batch of float32 with shape %v, got %v with shape %v", v.Name, v.Shape, dtype, shape)
	}
	return nil
}

// Predict runs a float plan on batches of float32 inputs.
func Predict(plan *graph.Plan, inputs ...tensor.Tensor) ([]tensor.Tensor, error) {
	if len(inputs) != len(plan.Inputs) {
		return nil, fmt.Errorf("want %d inputs, got %d", len(plan.Inputs), len(inputs))
	}
	var x, y [][]float32
	for i, v := range plan.Inputs {
		got := inputs[i]
		if err := checkBatch(v, got.Dtype(), got.Shape(), inputs[0].Shape()); err != nil {
			return nil, err
		}
		x = append(x, tensor.Materialize(got).(*tensor.Dense).Float32s())
	}
	samples := inputs[0].Shape()[0]
	p, err := Compile(plan, Options{Batch: plan.BatchFor(min(samples, 256)), Float: true})
	if err != nil {
		return nil, err
	}
	var outputs []tensor.Tensor
	for i, v := range plan.Outputs {
		y = append(y, make([]float32, samples*v.Size()))
		outputs = append(outputs, tensor.New(tensor.WithShape(append([]int{samples}, v.Shape...)...), tensor.WithBacking(y[i])))
	}
	for done := 0; done < samples; done += p.Batch {
		for i, v := range plan.Inputs {
			copy(p.Inputs[i], x[i][done*v.Size():])
		}
		if err := p.Forward(min(p.Batch, samples-done)); err != nil {
			return nil, err
		}
		for i, v := range plan.Outputs {
			copy(y[i][done*v.Size():], p.Outputs[i])
		}
	}
	return outputs, nil
}
