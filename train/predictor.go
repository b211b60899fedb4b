package train

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"gorgonia.org/tensor"

	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/cpu"
	"github.com/go-qat/qat/internal/freeze"
	"github.com/go-qat/qat/internal/memory"
	"github.com/go-qat/qat/internal/plans"
	"github.com/go-qat/qat/layers"
	"github.com/go-qat/qat/train/data"
	"github.com/go-qat/qat/train/losses"
)

// A Predictor runs a model over a source, as it was when the predictor was
// made. It is not safe for concurrent use.
//
// If the model keeps state, each sample is run after those before it in its recording,
// even if the source is a subset that lacks them. See [data.Recordings].
type Predictor struct {
	// Progress, if not nil, is told how many samples are done.
	Progress func(done, total int)
	// Team, if not nil, shares the samples of Evaluate and Skill among its ranks.
	// All call them alike, and get the same result.
	Team Team
	// Losses, if not nil, replace the model's, and Metrics are scored beside the usual ones.
	// They are as in [Options].
	Losses  []losses.Loss
	Metrics map[string]Metric

	inputs  []data.Field
	outputs []output
	x       [][]float32 // a batch of inputs
	size    int
	padding *padding
	blank   bool // the model has never been trained
	// run returns each output, and then what went into each one's activation.
	run func(rows int) ([][]float32, error)
	// reset is nil unless the model keeps state. Its rows then run in order, from where the last left off.
	reset func()
}

// NewPredictor prepares a model. A quantized one is frozen, and runs on integers.
func NewPredictor(m *layers.Model) (*Predictor, error) {
	if plans.Of(m).Target == nil {
		return NewFloatPredictor(m)
	}
	if err := memory.Check("freezing the model", 2*plans.Of(m).KernelBytes()); err != nil {
		return nil, err
	}
	frozen, err := freeze.Deployed(m)
	if err != nil {
		return nil, err
	}
	if err := plans.Of(m).Record(); err != nil {
		return nil, err
	}
	p, err := NewFrozenPredictor(frozen)
	if err != nil {
		return nil, err
	}
	// The model has the names, and the frozen one knows where its logits are.
	p.inputs = inputsOf(m)
	for i, out := range outputsOf(m) {
		own := &p.outputs[i]
		own.Name, own.saved, own.key, own.linear, own.carried = out.Name, out.saved, out.key, out.linear, false
	}
	return p, p.learnFrom(m)
}

// learnFrom takes from the model what scoring needs beside its ports.
func (p *Predictor) learnFrom(m *layers.Model) (err error) {
	p.blank = isBlank(m)
	p.padding, err = newPadding(m, p.size)
	return err
}

// NewFloatPredictor prepares a model to run in float, whether or not it is quantized.
func NewFloatPredictor(m *layers.Model) (*Predictor, error) {
	plan := plans.Float(m)
	_, logits := planOutputs(plan)
	program, err := cpu.NewStream(plan, plan.BatchFor(128), slices.Concat(plan.Outputs, logits)...)
	if err != nil {
		return nil, err
	}
	p := &Predictor{inputs: inputsOf(m), outputs: outputsOf(m), x: program.Inputs, size: program.Batch}
	p.run = func(rows int) ([][]float32, error) { return program.Outputs, program.Forward(rows) }
	if m.Stateful() {
		p.reset = program.Reset
	}
	return p, p.learnFrom(m)
}

// NewFrozenPredictor prepares a frozen model.
func NewFrozenPredictor(m *integer.Model) (*Predictor, error) {
	p, extended := new(Predictor), *m
	outputs, logits := frozenOutputs(m)
	extended.Outputs = slices.Concat(m.Outputs, logits)
	p.inputs, p.outputs = FrozenPorts(m).Inputs, outputs
	largest := 1
	for _, t := range slices.Concat(m.Inputs, m.Outputs) {
		largest = max(largest, t.Size())
	}
	engine, err := integer.NewEngine(&extended)
	if err != nil {
		return nil, err
	}
	p.size = min(max(1<<21/largest, 8), 512)
	if err := p.checkRoom(m); err != nil {
		return nil, err
	}
	p.x = data.Buffers(p.inputs, p.size)
	run := engine.Run
	if len(m.States) > 0 {
		session := engine.NewSession()
		run, p.reset = session.RunBatch, session.Reset
	}
	p.run = func(rows int) (y [][]float32, err error) {
		codes, err := m.Quantize(tensors(p.x, p.inputs, rows)...)
		if err != nil {
			return nil, err
		}
		codes, err = run(codes...)
		for i, t := range codes {
			y = append(y, extended.Outputs[i].Real(t).(*tensor.Dense).Float32s())
		}
		return y, err
	}
	return p, nil
}

// match checks a source against the model's inputs and outputs.
func (p *Predictor) match(source data.Source) (data.Source, error) {
	return matchBoth(source, p.inputs, p.outputs)
}

func tensors(buffers [][]float32, fields []data.Field, rows int) []tensor.Tensor {
	var all []tensor.Tensor
	for i, f := range fields {
		shape := append([]int{rows}, f.Shape...)
		all = append(all, tensor.New(tensor.WithShape(shape...), tensor.WithBacking(buffers[i][:rows*f.Size()])))
	}
	return all
}

// each runs a matched source in order, and calls f with each batch and its results.
// The samples are varied unless v is nil.
func (p *Predictor) each(
	ctx context.Context, source data.Source, v *augmenter, f func(b *batch, results [][]float32) error,
) error {
	run, err := p.runner(ctx, source)
	if err != nil {
		return err
	}
	b, done := newBatch(source, p.x, p.size), 0
	for indices := range slices.Chunk(upTo(source.Len()), p.size) {
		if err := errors.Join(ctx.Err(), b.read(indices, v, 0)); err != nil {
			return err
		}
		results, err := run(indices)
		if err == nil {
			err = f(b, results)
		}
		if err != nil {
			return err
		}
		done += len(indices)
		if p.Progress != nil {
			p.Progress(done, source.Len())
		}
	}
	return nil
}

// Batches calls f with the float32 inputs and outputs of each batch of the
// source in turn. The tensors are valid until f returns.
func (p *Predictor) Batches(
	ctx context.Context, source data.Source, f func(inputs, outputs []tensor.Tensor) error,
) error {
	source, err := match(source, p.inputs)
	if err != nil {
		return err
	}
	return p.each(ctx, source, nil, func(b *batch, results [][]float32) error {
		return f(tensors(b.x, p.inputs, len(b.indices)), tensors(results, fieldsOf(p.outputs), len(b.indices)))
	})
}

// Predict returns each output for all samples of the source, as float32.
func (p *Predictor) Predict(ctx context.Context, source data.Source) ([]tensor.Tensor, error) {
	source, err := match(source, p.inputs)
	if err != nil {
		return nil, err
	}
	all, err := p.outputsOn(ctx, source)
	if err != nil {
		return nil, err
	}
	return tensors(all, fieldsOf(p.outputs), source.Len()), nil
}

// outputsOn returns each output for all samples of a matched source.
func (p *Predictor) outputsOn(ctx context.Context, source data.Source) ([][]float32, error) {
	fields := fieldsOf(p.outputs)
	work := fmt.Sprintf("keeping the outputs of %d samples", source.Len())
	if err := memory.Check(work, source.Len()*sampleBytes(fields)); err != nil {
		return nil, err
	}
	all := data.Buffers(fields, source.Len())
	for i := range all {
		all[i] = all[i][:0]
	}
	return all, p.each(ctx, source, nil, func(b *batch, results [][]float32) error {
		for i, values := range rowsOf(results, fields, 0, len(b.indices)) {
			all[i] = append(all[i], values...)
		}
		return nil
	})
}

// WithoutSoftmax returns a predictor that gives the logits in place of each
// final softmax. The two share their memory.
func (p *Predictor) WithoutSoftmax() *Predictor {
	cut := *p
	cut.outputs = slices.Clone(p.outputs)
	var replaced []int
	for i, out := range p.outputs {
		if out.activation == "softmax" && out.direct {
			cut.outputs[i].cut, replaced = true, append(replaced, i)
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
