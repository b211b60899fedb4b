package report

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"gorgonia.org/tensor"

	"github.com/go-qat/qat/convert/csource"
	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/cpu"
	"github.com/go-qat/qat/internal/graph"
	"github.com/go-qat/qat/internal/memory"
	"github.com/go-qat/qat/internal/plans"
	"github.com/go-qat/qat/layers"
	"github.com/go-qat/qat/train"
	"github.com/go-qat/qat/train/data"
)

// A probe runs three forms of a model, and measures each layer's result as it comes.
type probe struct {
	meters []*meter
	engine *integer.Engine // with every layer's result as an output
	whole  *cpu.Program    // the float model
	apart  *cpu.Program    // its blocks, each with inputs of its own
}

// probeElements bounds the size of all tensors of a batch together.
const probeElements = 1 << 22

func (s *study) measureLayers(ctx context.Context, frozen *integer.Model, costs *Inspection) ([]*Layer, error) {
	plan, err := s.reference()
	if err != nil {
		return nil, err
	}
	p, err := newProbe(plan, frozen.Stateless())
	if err != nil {
		return nil, err
	}
	var inputs []data.Field
	for _, v := range plan.Inputs {
		inputs = append(inputs, data.Field{Name: v.Name, Shape: v.Shape})
	}
	source := s.probed
	if s.model.Stateful() {
		source, err = train.SampleWithStates(ctx, s.model, s.source, source.Len())
	} else {
		source, err = data.Match(source, inputs)
	}
	if err != nil {
		return nil, err
	}
	for done := 0; done < source.Len(); {
		indices := make([]int, min(p.whole.Batch, source.Len()-done))
		for i := range indices {
			indices[i], done = done, done+1
		}
		if err := errors.Join(ctx.Err(), source.Read(indices, p.whole.Inputs, nil)); err != nil {
			return nil, err
		}
		if err := p.run(len(indices)); err != nil {
			return nil, err
		}
		s.Progress("measuring the layers", done, source.Len())
	}
	// A layer's time is that of the integer layers of its name. It goes to the first row that has the name.
	times := map[string]csource.Time{}
	for _, l := range costs.Layers {
		times[l.Name] = times[l.Name].Plus(l.Time)
	}
	var all []*Layer
	for _, m := range p.meters {
		m.Time = times[m.Name]
		delete(times, m.Name)
		all = append(all, m.finish())
		if m.values.NonFinite || math.IsNaN(m.Cumulative*0) {
			return nil, fmt.Errorf("layer %q: its float output is not finite on this data", m.Name)
		}
	}
	return all, nil
}

// reference returns the plan with which the integer layers are compared: that of the
// original float model, or the model's own if training has moved its weights.
func (s *study) reference() (*graph.Plan, error) {
	own := plans.Of(s.model)
	if s.Float == s.model {
		return own, nil
	}
	twin, err := layers.Quantize(s.Float, *s.model.Quantization())
	if err != nil {
		return nil, fmt.Errorf("the float model: %w", err)
	}
	plan := plans.Of(twin)
	if !slices.EqualFunc(plan.Blocks, own.Blocks, func(a, b *graph.Block) bool {
		return a.Out.Name == b.Out.Name && slices.Equal(a.Out.Shape, b.Out.Shape)
	}) {
		return nil, errors.New("the float model's layers are not those of the quantized one")
	}
	if s.model.History != nil {
		return own, nil
	}
	plan.Imitate(own)
	return plan, nil
}

func newProbe(plan *graph.Plan, frozen *integer.Model) (*probe, error) {
	p, apart, exposed := new(probe), new(graph.Plan), *frozen
	exposed.Outputs = nil
	tensors, producers := tensorsOf(plan, frozen), map[*integer.Tensor]*integer.Layer{}
	for _, l := range frozen.Layers {
		producers[l.Output] = l
		if isReshape(l) {
			producers[l.Output] = producers[l.Inputs[0]]
		}
	}
	index, metered, size := map[*graph.Value]int{}, map[*graph.Value]*meter{}, 0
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
		if b.Op.Role() == graph.Wide && m.Op == "Requantize" {
			m.addWide(b, producers)
		}
		metered[b.Out] = m
		detached := b.Detached()
		for _, v := range b.In {
			if !b.IsInput() {
				m.Inputs = append(m.Inputs, index[v])
			}
		}
		index[b.Out], p.meters, size = len(p.meters), append(p.meters, m), size+t.Size()
		apart.Inputs, apart.Blocks = append(apart.Inputs, detached.In...), append(apart.Blocks, detached)
		exposed.Outputs = append(exposed.Outputs, t)
	}
	// Each sample and each thread of the engine has all the tensors, of at most two bytes an element.
	if err := memory.Check("measuring the layers", 2*2*max(size, probeElements)); err != nil {
		return nil, err
	}
	var errs [3]error
	o := cpu.Options{Batch: min(max(probeElements/size, 1), 64), Float: true, Unread: true}
	p.engine, errs[0] = integer.NewEngine(&exposed)
	p.whole, errs[1] = cpu.Compile(plan, o)
	p.apart, errs[2] = cpu.Compile(apart, o)
	if err := errors.Join(errs[:]...); err != nil {
		return nil, err
	}
	p.whole.Observe = func(b *graph.Block, values []float32) {
		if m, ok := metered[b.Out]; ok {
			m.addFloat(values)
		}
	}
	p.apart.Observe = func(b *graph.Block, values []float32) { metered[b.Out].addIdeal(values) }
	return p, nil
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
	for i, v := range slices.Concat(plan.Outputs, plan.NextStates()) {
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
		shape, values := append([]int{rows}, t.Shape...), p.whole.Inputs[i][:rows*t.Size()]
		inputs = append(inputs, tensor.New(tensor.WithShape(shape...), tensor.WithBacking(values)))
	}
	codes, err := p.engine.Model().Quantize(inputs...)
	if err == nil {
		codes, err = p.engine.Run(codes...)
	}
	if err != nil {
		return err
	}
	for i, m := range p.meters {
		m.code = reader(codes[i])
	}
	// The first blocks are those that quantize the inputs, in order.
	for i, x := range floats(inputs) {
		copy(p.apart.Inputs[i], x)
	}
	operands := p.apart.Inputs[len(inputs):]
	for _, m := range p.meters {
		for _, from := range m.Inputs {
			x := p.meters[from]
			for i := range rows * x.tensor.Size() {
				operands[0][i] = x.actual(i)
			}
			operands = operands[1:]
		}
	}
	return errors.Join(p.whole.Forward(rows), p.apart.Forward(rows))
}
