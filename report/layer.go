package report

import (
	"math"

	"gorgonia.org/tensor"

	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/recorders"
)

// A Layer is one step of the device's work, such as a convolution with its batch
// norm and its activation, and what was measured there.
type Layer struct {
	LayerCost
	// Fused names the model's layers that the step covers.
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
	values  recorders.Histogram // of the results, before they are rounded
}

// A meter sums what is measured at a layer.
type meter struct {
	*Layer
	tensor *integer.Tensor
	// slack is how many steps past the range a value may lie unclipped.
	slack                       float32
	alone, rounding, cumulative distance
	clipped, count              int
}

// add takes a batch of results: the integer layer's, the float layer's from the
// same input, and the float model's.
func (m *meter) add(actual, ideal, float []float32) {
	m.alone.add(actual, ideal)
	m.cumulative.add(actual, float)
	m.values.Record(ideal)
	t := m.tensor
	lo, hi := m.Min-m.slack*t.Scale, m.Max+m.slack*t.Scale
	for _, v := range ideal {
		if v < lo || v > hi {
			m.clipped++
		}
		miss := float64(t.Dequantize(t.Quantize(v)) - v)
		m.rounding.misses += miss * miss
	}
	m.count += len(ideal)
}

func (m *meter) finish() *Layer {
	m.Alone, m.Cumulative, m.Clipped = m.alone.relative(), m.cumulative.relative(), float64(m.clipped)/float64(m.count)
	if m.Weights > 0 && m.alone.misses > 0 {
		m.WeightShare = max(1-m.rounding.misses/m.alone.misses, 0)
	}
	return m.Layer
}

// A distance sums the squares of errors, and of the values that were wanted.
type distance struct{ misses, wanted float64 }

func (d *distance) add(got, want []float32) {
	for i, v := range got {
		w := float64(want[i])
		d.misses, d.wanted = d.misses+(float64(v)-w)*(float64(v)-w), d.wanted+w*w
	}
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
