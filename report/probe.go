package report

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"gorgonia.org/tensor"

	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/graph"
	"github.com/go-qat/qat/internal/kernel"
	"github.com/go-qat/qat/layers"
	"github.com/go-qat/qat/train"
)

// A probe runs three forms of a model, each with every layer's result as an output.
type probe struct {
	meters []*meter
	engine *integer.Engine
	whole  *graph.Program // the float model
	apart  *graph.Program // its blocks, each with inputs of its own
}

// probeElements bounds the size of all tensors of a batch together.
const probeElements = 1 << 22

func (s *study) measureLayers(ctx context.Context, frozen *integer.Model) ([]*Layer, error) {
	plan, err := s.reference()
	if err != nil {
		return nil, err
	}
	p, err := newProbe(plan, frozen)
	if err != nil {
		return nil, err
	}
	reader, err := train.NewFrozenPredictor(frozen)
	if err != nil {
		return nil, err
	}
	done := 0
	err = reader.Batches(ctx, s.probed, func(inputs, _ []tensor.Tensor) error {
		for at, rows := 0, inputs[0].Shape()[0]; at < rows; at += p.whole.Batch {
			n := min(p.whole.Batch, rows-at)
			for i, x := range floats(inputs) {
				copy(p.whole.Inputs[i], x[at*plan.Inputs[i].Size():])
			}
			if err := errors.Join(ctx.Err(), p.run(n)); err != nil {
				return err
			}
			done += n
			s.Progress("measuring the layers", done, s.probed.Len())
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	var all []*Layer
	for _, m := range p.meters {
		if all = append(all, m.finish()); m.values.NonFinite || math.IsNaN(m.Cumulative*0) {
			return nil, fmt.Errorf("layer %q: its float output is not finite on this data", m.Name)
		}
	}
	return all, nil
}

// reference returns the model's blocks with the float weights to hold them against.
func (s *study) reference() (*graph.Plan, error) {
	own := s.model.Plan()
	if s.Float == s.model {
		return own, nil
	}
	twin, err := layers.Quantize(s.Float, *s.model.Quantization())
	if err != nil {
		return nil, fmt.Errorf("the float model: %w", err)
	}
	plan := twin.Plan()
	if !slices.EqualFunc(plan.Blocks, own.Blocks, func(a, b *graph.Block) bool {
		return a.Out.Name == b.Out.Name && slices.Equal(a.Out.Shape, b.Out.Shape)
	}) {
		return nil, errors.New("the float model's layers are not those of the quantized one")
	}
	if s.model.History != nil {
		return own, nil
	}
	if pairs, equalized := plan.Pairs(), own.Pairs(); len(pairs) == len(equalized) {
		for i, pair := range pairs {
			pair.Imitate(equalized[i])
		}
	}
	return plan, nil
}

func newProbe(plan *graph.Plan, frozen *integer.Model) (*probe, error) {
	p, apart, exposed := new(probe), new(graph.Plan), *frozen
	exposed.Outputs = nil
	tensors, producers := tensorsOf(plan, frozen), map[*integer.Tensor]*integer.Layer{}
	for _, l := range frozen.Layers {
		if producers[l.Output] = l; isReshape(l) {
			producers[l.Output] = producers[l.Inputs[0]]
		}
	}
	index, size := map[*graph.Value]int{}, 0
	for _, b := range plan.Blocks {
		if onlyRenames(b) {
			index[b.Out] = index[b.In[0]]
			continue
		}
		t := tensors[b.Out]
		if t == nil {
			return nil, fmt.Errorf("layer %q: the frozen model has no tensor %q", b.Name(), b.Out.Name)
		}
		m := newMeter(b, t, producers[t])
		detached := *b
		detached.In = nil
		for _, v := range b.In {
			detached.In = append(detached.In, new(*v))
			if !b.IsInput() {
				m.Inputs = append(m.Inputs, index[v])
			}
		}
		index[b.Out], p.meters, size = len(p.meters), append(p.meters, m), size+t.Size()
		apart.Inputs, apart.Blocks, apart.Outputs = append(apart.Inputs, detached.In...), append(apart.Blocks, &detached), append(apart.Outputs, b.Out)
		exposed.Outputs = append(exposed.Outputs, t)
	}
	var errs [3]error
	o := graph.Options{Batch: min(max(probeElements/size, 1), 64), Float: true}
	p.engine, errs[0] = integer.NewEngine(&exposed)
	p.whole, errs[1] = graph.Compile(plan.WithOutputs(apart.Outputs...), o)
	p.apart, errs[2] = graph.Compile(apart, o)
	return p, errors.Join(errs[:]...)
}

// newMeter takes the integer layer that computes t, which is nil for an input.
func newMeter(b *graph.Block, t *integer.Tensor, l *integer.Layer) *meter {
	m := &meter{Layer: &Layer{Fused: b.Layers, Min: t.Dequantize(t.Min), Max: t.Dequantize(t.Max)}, tensor: t, slack: 0.5}
	if l == nil {
		m.LayerCost = LayerCost{Op: "Input", OutputBits: t.Bits(), OutputBytes: t.Bytes()}
	} else if m.LayerCost = costOf(l); m.Weights > 0 {
		m.Headroom = l.Inputs[0].Type.AccumulatorBits() - m.AccumulatorBits
	}
	m.Name, m.Shape, m.learned = b.Name(), b.Out.Shape, b.Weights != nil && m.Weights > 0
	m.OutputBits = max(m.OutputBits, b.Output.Bits) // as configured, though a ReLU may leave codes unused
	if b.Output.Fixed && l != nil {
		m.slack = 1 // a probability of 1 lies a whole step above the last code
	}
	return m
}

func isReshape(l *integer.Layer) bool {
	_, ok := l.Op.(*integer.Reshape)
	return ok
}

// onlyRenames reports whether a block leaves the codes as they are.
func onlyRenames(b *graph.Block) bool {
	switch b.Op.(type) {
	case graph.Dropout, graph.Reshape:
		return true
	}
	return false
}

// tensorsOf finds each value in the frozen model. Freezing keeps their names,
// but for those of the outputs.
func tensorsOf(plan *graph.Plan, frozen *integer.Model) map[*graph.Value]*integer.Tensor {
	named, found := map[string]*integer.Tensor{}, map[*graph.Value]*integer.Tensor{}
	for _, t := range frozen.Inputs {
		named[t.Name] = t
	}
	for _, l := range frozen.Layers {
		if !slices.Contains(frozen.Outputs, l.Output) {
			named[l.Output.Name] = l.Output
		}
	}
	for i, v := range plan.Outputs {
		found[v] = frozen.Outputs[i]
	}
	for _, b := range slices.Backward(plan.Blocks) {
		if found[b.Out] == nil {
			found[b.Out] = named[b.Out.Name]
		}
		if onlyRenames(b) && found[b.Out] != nil {
			found[b.In[0]] = found[b.Out]
		}
	}
	return found
}

// run measures the first samples in the inputs of the whole model.
func (p *probe) run(rows int) error {
	var inputs []tensor.Tensor
	for i, t := range p.engine.Model().Inputs {
		inputs = append(inputs, tensor.New(tensor.WithShape(append([]int{rows}, t.Shape...)...), tensor.WithBacking(p.whole.Inputs[i][:rows*t.Size()])))
	}
	outputs, err := p.engine.Predict(inputs...)
	if err != nil {
		return err
	}
	// The first blocks are those that quantize the inputs, in order.
	actual, operands := floats(outputs), floats(inputs)
	for _, m := range p.meters {
		for _, from := range m.Inputs {
			operands = append(operands, actual[from])
		}
	}
	for i, x := range operands {
		copy(p.apart.Inputs[i], x)
	}
	if err := errors.Join(p.whole.Forward(rows), p.apart.Forward(rows)); err != nil {
		return err
	}
	kernel.Parallel(len(p.meters), func(i int, _ *kernel.Scratch) {
		p.meters[i].add(actual[i], p.apart.Outputs[i][:len(actual[i])], p.whole.Outputs[i])
	})
	return nil
}
