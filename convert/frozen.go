package convert

import (
	"slices"

	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/freeze"
	"github.com/go-qat/qat/layers"
)

// Freeze folds a quantized, calibrated model into integer layers, and proves
// that no input can overflow their accumulators. It does not change m. A model that
// is still as QuantizeML saved it gives the integers of that file.
//
// Channels that cannot change the outputs are left out, as by [integer.Model.Pruned].
func Freeze(m *layers.Model) (*integer.Model, error) { return freeze.Deployed(m) }

// WithoutSoftmax returns the model with each final softmax left out, so that it
// ends at the logits, which every runtime computes alike.
func WithoutSoftmax(m *integer.Model) *integer.Model {
	cut := *m
	cut.Outputs, cut.Layers = slices.Clone(m.Outputs), slices.Clone(m.Layers)
	narrowed := map[*integer.Tensor]bool{} // the results in int16 of the softmaxes that are left out
	for i, out := range m.Outputs {
		name, logits := m.Activation(out)
		reads := func(l *integer.Layer) bool { return slices.Contains(l.Inputs, out) }
		kept := func(s integer.State) bool { return s.Output == out }
		if name != "softmax" || slices.ContainsFunc(m.States, kept) || slices.ContainsFunc(m.Layers, reads) {
			continue
		}
		// A reshape costs nothing, and keeps the output's name.
		at := slices.IndexFunc(m.Layers, func(l *integer.Layer) bool { return l.Output == out })
		cut.Outputs[i] = logits.Like(out.Shape)
		cut.Outputs[i].Name = out.Name
		reshape := *m.Layers[at]
		reshape.Op, reshape.Inputs, reshape.Output = &integer.Reshape{}, []*integer.Tensor{logits}, cut.Outputs[i]
		cut.Layers[at] = &reshape
		if _, ok := m.Layers[at].Op.(*integer.Requantize); ok {
			narrowed[m.Layers[at].Inputs[0]] = true
		}
	}
	cut.Layers = slices.DeleteFunc(cut.Layers, func(l *integer.Layer) bool { return narrowed[l.Output] })
	return &cut
}
