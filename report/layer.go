package report

import (
	"fmt"
	"math"
	"math/big"
	"strings"

	"gorgonia.org/tensor"

	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/graph"
	"github.com/go-qat/qat/recorders"
)

// A Layer is one layer of the device's model, such as a convolution with its batch
// norm and its activation, and what was measured there.
type Layer struct {
	LayerCost
	// Fused names the model's layers that it covers.
	Fused []string `json:"fused"`
	// Inputs has the index of each layer that it reads.
	Inputs []int `json:"inputs"`
	// Alone is the error of the integer layer against the float one, when both are
	// given the same input. Cumulative is that against the whole float model.
	Alone      float64 `json:"error_alone"`
	Cumulative float64 `json:"error_cumulative"`
	// WeightShare is the part of Alone, squared, that is due to the weights. The
	// rest is due to rounding and clipping the result.
	WeightShare float64 `json:"weight_share"`
	// Min and Max bound the values that the output's codes stand for, and Clipped
	// is the share of results beyond them.
	Min     float32 `json:"min"`
	Max     float32 `json:"max"`
	Clipped float64 `json:"clipped"`
	// Headroom is how many bits of the accumulator no input can reach.
	Headroom int `json:"headroom_bits"`

	learned bool                // its weights are the model's, not the constants of a mean or a scale
	state   bool                // it is the input of a state, which calibration may have limited on purpose
	values  recorders.Histogram // of the results, before they are rounded
}

// A meter sums what is measured at a layer.
type meter struct {
	*Layer
	tensor *integer.Tensor
	code   func(i int) int32 // of the batch under way
	// slack is how many steps past the range a value may lie unclipped.
	slack                       float32
	alone, rounding, cumulative distance
	// inherited is how far the float layer strays, given the integer layer's input.
	inherited      distance
	float          []float32 // the float model's measured results for the batch
	clipped, count int
}

// newMeter takes the integer layer that computes t, which is nil for an input.
func newMeter(b *graph.Block, t *integer.Tensor, l *integer.Layer) *meter {
	layer := &Layer{Fused: b.Layers, Min: t.Dequantize(t.Min), Max: t.Dequantize(t.Max), state: b.IsState()}
	m := &meter{Layer: layer, tensor: t, slack: 0.5}
	if l == nil {
		m.LayerCost = LayerCost{Op: "Input", OutputBits: t.Bits(), OutputBytes: t.Bytes()}
	} else {
		m.LayerCost = costOf(l)
	}
	if m.AccumulatorBits > 0 {
		m.Headroom = l.Inputs[0].Type.AccumulatorBits() - m.AccumulatorBits
	}
	m.Name, m.Shape, m.learned = b.Name(), b.Out.Shape, b.Weights != nil && m.Weights > 0
	m.OutputBits = max(m.OutputBits, b.Output.Bits) // as configured, though a ReLU may leave codes unused
	if b.Output.Fixed && l != nil {
		m.slack = 1 // a probability of 1 lies a whole step above the last code
	}
	return m
}

// addWide describes a block that became several integer layers, of which the
// meter has the last.
func (m *meter) addWide(b *graph.Block, producers map[*integer.Tensor]*integer.Layer) {
	m.Op, m.MACs = strings.TrimPrefix(fmt.Sprintf("%T", b.Op), "graph."), b.MACs()
	if _, ok := b.Op.(graph.Recurrent); ok {
		cost := costOf(producers[producers[m.tensor].Inputs[0]])
		m.Weights, m.WeightBits, m.WeightBytes, m.learned = cost.Weights, cost.WeightBits, cost.WeightBytes, true
	}
}

// actual returns the integer layer's result at a place in the batch.
func (m *meter) actual(i int) float32 { return m.tensor.Channel(i).Dequantize(m.code(i)) }

// mostMeasured is about how many of a batch's values are measured at one layer.
const mostMeasured = 1 << 17

// stride returns the distance between the measured ones of n values. It is prime to
// n, so that every channel is visited.
func stride(n int) int {
	gap := n/mostMeasured + 1
	for new(big.Int).GCD(nil, nil, big.NewInt(int64(gap)), big.NewInt(int64(n))).Int64() > 1 {
		gap++
	}
	return gap
}

// addFloat takes the float model's results for the batch.
func (m *meter) addFloat(float []float32) {
	m.float = m.float[:0]
	for i, gap := 0, stride(len(float)); i < len(float); i += gap {
		m.float = append(m.float, float[i])
		m.cumulative.add(m.actual(i), float[i])
	}
}

// addIdeal takes the float layer's results from the integer layer's input.
func (m *meter) addIdeal(ideal []float32) {
	m.values.Record(ideal)
	t := m.tensor
	lo, hi := m.Min-m.slack*t.Scale, m.Max+m.slack*t.Scale
	for i, gap := 0, stride(len(ideal)); i < len(ideal); i += gap {
		v := ideal[i]
		m.count++
		if v < lo || v > hi {
			m.clipped++
		}
		m.alone.add(m.actual(i), v)
		m.inherited.add(v, m.float[i/gap])
		m.rounding.add(t.Dequantize(t.Quantize(v)), v)
	}
}

func (m *meter) finish() *Layer {
	// Weights that make up for the errors of earlier layers are not at fault for it.
	if m.cumulative.misses < m.inherited.misses {
		m.alone.misses = min(m.alone.misses, m.rounding.misses)
	}
	m.Alone, m.Cumulative = m.alone.relative(), m.cumulative.relative()
	m.Clipped = float64(m.clipped) / float64(m.count)
	if m.AccumulatorBits > 0 && m.alone.misses > 0 {
		m.WeightShare = max(1-m.rounding.misses/m.alone.misses, 0)
	}
	return m.Layer
}

// A distance sums the squares of errors, and of the values that were wanted.
type distance struct{ misses, wanted float64 }

func (d *distance) add(got, want float32) {
	miss, w := float64(got)-float64(want), float64(want)
	d.misses, d.wanted = d.misses+miss*miss, d.wanted+w*w
}

// relative counts any miss of a tensor that should be all zeros as 100%.
func (d distance) relative() float64 {
	if d.wanted == 0 {
		return min(math.Ceil(d.misses), 1)
	}
	return math.Sqrt(d.misses / d.wanted)
}

func floats(tensors []tensor.Tensor) (all [][]float32) {
	for _, t := range tensors {
		all = append(all, t.(*tensor.Dense).Float32s())
	}
	return all
}

// reader returns a function that gives each of a batch's codes.
func reader(codes tensor.Tensor) func(i int) int32 {
	dense := codes.(*tensor.Dense)
	switch dense.Dtype() {
	case tensor.Int8:
		return readerOf(dense.Int8s())
	case tensor.Int16:
		return readerOf(dense.Int16s())
	default:
		return readerOf(dense.Int32s())
	}
}

func readerOf[T int8 | int16 | int32](codes []T) func(int) int32 {
	return func(i int) int32 { return int32(codes[i]) }
}
