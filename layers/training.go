package layers

import (
	"slices"

	"github.com/go-qat/qat/internal/graph"
)

// UpdateFrozen makes the weights follow [Base.Frozen] of their layers as it is
// now. Training calls it first, and so does [Apply].
func (m *Model) UpdateFrozen() error {
	twin, err := m.rebuild(m.quantization != nil)
	if err != nil {
		return err
	}
	now := twin.Weights()
	for i, w := range m.Weights() {
		w.Frozen = now[i].Frozen
	}
	return nil
}

// prunedShare of a kernel's weights are exactly zero only by design.
const prunedShare = 0.1

// Pruned returns the kernels whose zeros calibration and training must keep. That
// is all with any, once a tenth of one kernel is zero. Zeros that come from an
// initializer or a constraint do not count.
func (m *Model) Pruned() []*graph.Param {
	var kernels []*graph.Param
	pruned := false
	for _, v := range Variables(m.network) {
		if len(v.Shape) < 2 || v.Statistic || v.Initializer.Class == "Identity" || v.Constraint.Class == "NonNeg" {
			continue
		}
		values := v.Values()
		size := len(values)
		zeros := size - len(slices.DeleteFunc(values, func(w float32) bool { return w == 0 }))
		if zeros > 0 && zeros < size {
			kernels = append(kernels, v.params()...)
			pruned = pruned || float64(zeros) >= prunedShare*float64(size)
		}
	}
	if !pruned {
		return nil
	}
	return kernels
}

// PaddingPlan returns a plan that computes the masks of the outputs that have one,
// and the index of each such output. A mask is 0 at the steps that are padding,
// which a loss leaves out. The plan is nil if there are none.
func (m *Model) PaddingPlan() (plan *graph.Plan, outputs []int) {
	g := graph.Graph{Inputs: m.built.graph.Inputs, Nodes: m.built.graph.Nodes}
	for i, y := range m.built.graph.Outputs {
		if mask := m.built.masks[y]; mask != nil {
			g.Outputs, outputs = append(g.Outputs, mask), append(outputs, i)
		}
	}
	if outputs == nil {
		return nil, nil
	}
	return graph.NewPlan(&g), outputs
}
