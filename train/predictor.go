package train

import (
	"context"
	"errors"
	"slices"

	"gorgonia.org/tensor"

	"github.com/go-qat/qat/convert"
	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/graph"
	"github.com/go-qat/qat/layers"
	"github.com/go-qat/qat/train/data"
)

// A Predictor runs a model over a source, as it was when the predictor was
// made. It is not safe for concurrent use.
type Predictor struct {
	// Progress, if not nil, is told how many samples are done.
	Progress func(done, total int)
	// Team, if not nil, shares the samples of Evaluate and Skill among its ranks.
	// All call them alike, and get the same result.
	Team Team

	inputs  []data.Field
	outputs []output
	x       [][]float32 // a batch of inputs
	size    int
	program *graph.Program // nil for a frozen model
	// run returns each output, and then what went into each one's activation.
	run func(rows int) ([][]float32, error)
}

// NewPredictor prepares a model. A quantized one is frozen, and runs on integers.
func NewPredictor(m *layers.Model) (*Predictor, error) {
	if m.Plan().Target == nil {
		return NewFloatPredictor(m)
	}
	frozen, err := convert.Freeze(m)
	if err != nil {
		return nil, err
	}
	p, err := NewFrozenPredictor(frozen)
	if err == nil {
		p.outputs = outputsOf(m)
	}
	return p, err
}

// NewFloatPredictor prepares a model to run in float, whether or not it is quantized.
func NewFloatPredictor(m *layers.Model) (*Predictor, error) { return floatPredictor(m, 0) }

// floatPredictor with a batch size trades the last digits for speed.
func floatPredictor(m *layers.Model, batchSize int) (*Predictor, error) {
	plan := m.FloatPlan()
	values := slices.Clone(plan.Outputs)
	for _, v := range plan.Outputs {
		_, logits := plan.Activation(v)
		values = append(values, logits)
	}
	o := graph.Options{Batch: batchSize, Coarse: true}
	if batchSize == 0 {
		o = graph.Options{Batch: plan.BatchFor(128)}
	}
	program, err := graph.Compile(plan.WithOutputs(values...), o)
	if err != nil {
		return nil, err
	}
	return &Predictor{inputs: inputsOf(m), outputs: outputsOf(m), x: program.Inputs, size: o.Batch, program: program, run: func(rows int) ([][]float32, error) {
		return program.Outputs, program.Forward(rows)
	}}, nil
}

// NewFrozenPredictor prepares a frozen model.
func NewFrozenPredictor(m *integer.Model) (*Predictor, error) {
	p, extended := new(Predictor), *m
	extended.Outputs = slices.Clone(m.Outputs)
	largest := 1
	for _, t := range m.Inputs {
		p.inputs, largest = append(p.inputs, data.Field{Name: t.Name, Shape: t.Shape}), max(largest, t.Size())
	}
	for _, t := range m.Outputs {
		activation, logits := m.Activation(t)
		p.outputs, largest = append(p.outputs, output{Field: data.Field{Name: t.Name, Shape: t.Shape}, activation: activation}), max(largest, t.Size())
		extended.Outputs = append(extended.Outputs, logits)
	}
	engine, err := integer.NewEngine(&extended)
	if err != nil {
		return nil, err
	}
	p.size = min(max(1<<21/largest, 8), 512)
	p.x = data.Buffers(p.inputs, p.size)
	p.run = func(rows int) (y [][]float32, err error) {
		outputs, err := engine.Predict(tensors(p.x, p.inputs, rows)...)
		for _, t := range outputs {
			y = append(y, t.(*tensor.Dense).Float32s())
		}
		return y, err
	}
	return p, nil
}

func outputsOf(m *layers.Model) []output {
	var outputs []output
	for i, f := range fields(m.OutputNames(), m.OutputShapes()) {
		activation, _ := m.FloatPlan().Activation(m.FloatPlan().Outputs[i])
		outputs = append(outputs, output{f, activation, savedLoss(m, i)})
	}
	return outputs
}

func tensors(buffers [][]float32, fields []data.Field, rows int) []tensor.Tensor {
	var all []tensor.Tensor
	for i, f := range fields {
		all = append(all, tensor.New(tensor.WithShape(append([]int{rows}, f.Shape...)...), tensor.WithBacking(buffers[i][:rows*f.Size()])))
	}
	return all
}

// each runs a matched source in order, and calls f with each batch and its results.
func (p *Predictor) each(ctx context.Context, source data.Source, f func(b *batch, results [][]float32) error) error {
	b, done := newBatch(source, p.x, p.size), 0
	for indices := range slices.Chunk(spaced(source.Len(), source.Len()), p.size) {
		if err := errors.Join(ctx.Err(), b.read(indices, data.Augmentation{}, 0)); err != nil {
			return err
		}
		results, err := p.run(len(indices))
		if err == nil {
			err = f(b, results)
		}
		if err != nil {
			return err
		}
		if done += len(indices); p.Progress != nil {
			p.Progress(done, source.Len())
		}
	}
	return nil
}

// Batches calls f with the float32 inputs and outputs of each batch of the
// source in turn. The tensors are valid until f returns.
func (p *Predictor) Batches(ctx context.Context, source data.Source, f func(inputs, outputs []tensor.Tensor) error) error {
	source, err := match(source, p.inputs)
	if err != nil {
		return err
	}
	return p.each(ctx, source, func(b *batch, results [][]float32) error {
		return f(tensors(b.x, p.inputs, len(b.indices)), tensors(results, p.outputFields(), len(b.indices)))
	})
}

// Predict returns each output for all samples of the source, as float32.
func (p *Predictor) Predict(ctx context.Context, source data.Source) ([]tensor.Tensor, error) {
	all := make([][]float32, len(p.outputs))
	err := p.Batches(ctx, source, func(_, outputs []tensor.Tensor) error {
		for i, t := range outputs {
			all[i] = append(all[i], t.(*tensor.Dense).Float32s()...)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return tensors(all, p.outputFields(), source.Len()), nil
}

func (p *Predictor) outputFields() (all []data.Field) {
	for _, out := range p.outputs {
		all = append(all, out.Field)
	}
	return all
}

// WithoutSoftmax returns a predictor that gives the logits in place of each
// final softmax. The two share their memory.
func (p *Predictor) WithoutSoftmax() *Predictor {
	cut := *p
	cut.outputs = slices.Clone(p.outputs)
	var replaced []int
	for i, out := range p.outputs {
		if out.activation == "softmax" {
			cut.outputs[i].activation, replaced = "", append(replaced, i)
		}
	}
	cut.run = func(rows int) ([][]float32, error) {
		results, err := p.run(rows)
		if err != nil {
			return nil, err
		}
		results = slices.Clone(results)
		for _, i := range replaced {
			results[i] = results[len(p.outputs)+i]
		}
		return results, nil
	}
	return &cut
}
