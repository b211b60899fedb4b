package layers

import (
	"cmp"
	"maps"

	"github.com/go-qat/qat/quantizers"
)

// Requantize returns a copy of m with other settings, such as another target,
// that keeps what m has learned. Each kernel and tensor whose width is the same
// keeps its steps, or gets the nearest that the target has. A kernel that gets more
// bits keeps its rounded values. The others are left to calibration,
// as are all tensors if c chooses ranges by another method.
//
// If m is not quantized and calibrated, Requantize is [Quantize].
func Requantize(m *Model, c quantizers.Config) (*Model, error) {
	q, err := Quantize(m, c)
	if err != nil || !m.plans.Plan.Calibrated() {
		return q, err
	}
	old := m.quantization
	if c.ActivationBits == old.ActivationBits && maps.Equal(c.Layers, old.Layers) {
		q.plans.Plan.KeepWidths(m.plans.Plan)
	}
	if err := q.plans.Plan.KeepWeightSteps(m.plans.Plan); err != nil {
		return nil, err
	}
	if cmp.Or(c.Ranges, "mse") != cmp.Or(old.Ranges, "mse") {
		return q, nil
	}
	if err := q.plans.Plan.KeepRanges(m.plans.Plan); err != nil {
		return nil, err
	}
	return q, nil
}
