package train

import (
	"slices"
	"unsafe"

	"github.com/go-qat/qat/internal/plans"
	"github.com/go-qat/qat/layers"
)

// A snapshot is a copy of all that training changes in a model.
type snapshot [][]float32

// mutable lists the model's weights and its quantizers' steps.
func mutable(m *layers.Model) (all [][]float32) {
	for _, w := range m.Weights() {
		all = append(all, w.Data)
	}
	for _, b := range plans.Of(m).Blocks {
		if b.Output != nil {
			all = append(all, unsafe.Slice(&b.Output.Step, 1))
		}
		if b.Weights != nil {
			all = append(all, b.Weights.Steps)
		}
	}
	return all
}

func takeSnapshot(m *layers.Model) (s snapshot) {
	for _, values := range mutable(m) {
		s = append(s, slices.Clone(values))
	}
	return s
}

func (s snapshot) bytes() (n int) {
	for _, values := range s {
		n += 4 * len(values)
	}
	return n
}

func (s snapshot) restore(m *layers.Model) {
	for i, values := range mutable(m) {
		copy(values, s[i])
	}
}

// An epochEnd is a model as an epoch left it.
type epochEnd struct {
	values snapshot
	// quantizers is nil unless the ranges follow the model, which moves more of them than their steps.
	quantizers map[string]layers.TensorState
}

func (r *run) epochEnd() epochEnd {
	end := epochEnd{values: takeSnapshot(r.model)}
	if r.strategy.Follows {
		end.quantizers = r.model.QuantizerState()
	}
	return end
}

func (e epochEnd) restore(m *layers.Model) error {
	e.values.restore(m)
	if e.quantizers == nil {
		return nil
	}
	return m.SetQuantizerState(e.quantizers)
}

// A modelState is a quantized model's weights with all that its quantizers hold.
type modelState struct {
	Weights    snapshot
	Quantizers map[string]layers.TensorState
}

func stateOf(m *layers.Model) modelState {
	return modelState{takeSnapshot(m)[:len(m.Weights())], m.QuantizerState()}
}

func (s modelState) restore(m *layers.Model) error {
	for i, w := range m.Weights() {
		copy(w.Data, s.Weights[i])
	}
	return m.SetQuantizerState(s.Quantizers)
}

// adopt gives m the weights and the quantizers of a copy of it.
func adopt(m, from *layers.Model) error { return stateOf(from).restore(m) }
