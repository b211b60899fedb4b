package layers

import (
	"maps"
	"slices"

	"github.com/go-qat/qat/internal/graph"
	"github.com/go-qat/qat/quantizers"
	"github.com/go-qat/qat/recorders"
)

// Quantize returns a copy of m with quantizers, not yet calibrated. If m is
// quantized already, it starts afresh from m's float weights.
func Quantize(m *Model, c quantizers.Config) (*Model, error) {
	q, err := m.rebuild(true)
	if err != nil {
		return nil, err
	}
	if err := q.quantize(c); err != nil {
		return nil, err
	}
	return q, nil
}

// Quantization returns what the model was quantized with, or nil.
func (m *Model) Quantization() *quantizers.Config {
	if m.quantization == nil {
		return nil
	}
	c := *m.quantization
	c.Layers = maps.Clone(c.Layers)
	return &c
}

// Calibrated reports whether the model is quantized and every quantizer has a range.
func (m *Model) Calibrated() bool { return m.plans.Plan.Calibrated() }

// Widened returns the layers whose results have 16 bits though the configuration does not ask
// for that, since a byte could not hold them.
func (m *Model) Widened() (names []string) {
	for _, b := range m.plans.Plan.Widened() {
		if b.Op.Role() != graph.Preserving && !slices.Contains(names, b.Name()) {
			names = append(names, b.Name())
		}
	}
	return names
}

// QuantizationNotes returns a warning for each input of a calibrated model that
// has a feature which varies by too little for the input's step.
func (m *Model) QuantizationNotes() []string { return m.plans.Plan.BlurredFeatures() }

func (m *Model) quantize(c quantizers.Config) error {
	plan := graph.NewPlan(m.built.graph)
	if err := plan.Quantize(m.built.withTrainedBits(c, plan)); err != nil {
		return err
	}
	m.built.setTrainedSteps(plan)
	c.Layers = maps.Clone(c.Layers)
	m.plans.Plan, m.quantization, m.wrappers = plan, &c, map[*Base]Layer{}
	blocks := map[string][]*graph.Block{}
	for _, b := range plan.Blocks {
		for _, name := range b.Layers {
			blocks[name] = append(blocks[name], b)
		}
	}
	Walk(m.network, func(l Layer) {
		name := m.built.names[l.Common()]
		m.wrappers[l.Common()] = wrap(l, name, blocks[name], c.BufferBits)
	})
	return nil
}

// Quantized is a layer of a quantized model. Layers that are fused, such as a
// convolution, its batch norm and its ReLU, share an output quantizer.
type Quantized struct {
	// Layer is the float layer.
	Layer
	// WeightQuantizers has one for each time that the layer applies a kernel.
	WeightQuantizers []*quantizers.WeightQuantizer
	// OutputQuantizer gives the result its format. It is nil if the layer passes
	// its input's format on.
	OutputQuantizer *quantizers.OutputQuantizer
	// Multiplier, OutputShift and BiasShift record, for each channel, what the
	// device multiplies the last accumulator by and how far it shifts that and the
	// bias to the left. Calibration, training and prediction fill them. They are nil
	// if it has no accumulator.
	Multiplier, OutputShift, BiasShift *recorders.TensorRecorder
}

// QuantizedAdd is [Add] in a quantized model. It aligns its inputs, sums them
// and quantizes the sum.
type QuantizedAdd struct {
	Add
	// BufferBits is the width of the aligned operands and their sum, sign
	// included. The default is 32.
	BufferBits      int
	OutputQuantizer *quantizers.OutputQuantizer
	// AShift and BShift record the shifts that aligned the operands. Of more than
	// two inputs, those are the sum so far and the last.
	AShift, BShift *recorders.TensorRecorder
	// OutputShift records how far the output quantizer shifted the sum to the left.
	OutputShift *recorders.TensorRecorder
}

// QuantizedConcatenate is [Concatenate] in a quantized model. It has no output
// quantizer: its inputs share one format, which it passes on.
type QuantizedConcatenate struct{ Concatenate }

func wrap(l Layer, name string, blocks []*graph.Block, bufferBits int) Layer {
	q := &Quantized{Layer: l}
	for _, b := range blocks {
		if b.Weights != nil && b.Name() == name {
			q.WeightQuantizers = append(q.WeightQuantizers, b.Weights)
		}
		if b.Op.Role() != graph.Preserving {
			q.OutputQuantizer = b.Output
		}
		if b.Folds() {
			q.Multiplier, q.OutputShift, q.BiasShift = &b.Records.Multiplier, &b.Records.OutputShift, &b.Records.BiasShift
		}
	}
	sum := func(average bool) Layer {
		add := Add{Base{Name: l.Common().Name, Frozen: l.Common().Frozen}, average}
		for _, b := range slices.Backward(blocks) {
			if _, ok := b.Op.(graph.Add); ok {
				return &QuantizedAdd{add, bufferBits, b.Output, &b.Shifts[0], &b.Shifts[1], &b.Records.OutputShift}
			}
		}
		return q
	}
	switch l := l.(type) {
	case *Add:
		return sum(l.Average)
	case *Average:
		if len(blocks) == 1 {
			return sum(true)
		}
	case *Concatenate:
		return &QuantizedConcatenate{Concatenate{Base{Name: l.Name, Frozen: l.Frozen}, l.Axis}}
	}
	return q
}

func (q *Quantized) className() string { return "Quantized" + Class(q.Layer) }

// Emit implements [Layer]. It fails, since a model is built in float.
func (q *Quantized) Emit(b *Builder, _ *Value) *Value { return refuseFloat(b, q) }

// Emit implements [Layer]. It fails, since a model is built in float.
func (q *QuantizedAdd) Emit(b *Builder, _ *Value) *Value { return refuseFloat(b, q) }

// Emit implements [Layer]. It fails, since a model is built in float.
func (q *QuantizedConcatenate) Emit(b *Builder, _ *Value) *Value { return refuseFloat(b, q) }

func refuseFloat(b *Builder, l Layer) *Value {
	return b.Errorf("%s only accepts quantized inputs, got float: build the model from float layers, and call Quantize",
		Class(l))
}
