package convert

import (
	"slices"

	"github.com/go-qat/qat/integer"
)

// WithoutSoftmax returns the model with each final softmax left out, so that it
// ends at the logits, which every runtime computes alike.
func WithoutSoftmax(m *integer.Model) *integer.Model {
	cut := *m
	cut.Outputs, cut.Layers = slices.Clone(m.Outputs), slices.Clone(m.Layers)
	for i, out := range m.Outputs {
		name, logits := m.Activation(out)
		reads := func(l *integer.Layer) bool { return slices.Contains(l.Inputs, out) }
		if name != "softmax" || slices.ContainsFunc(m.Layers, reads) {
			continue
		}
		// A reshape costs nothing, and keeps the output's name.
		at := slices.IndexFunc(m.Layers, func(l *integer.Layer) bool { return l.Output == out })
		cut.Outputs[i] = logits.Like(out.Shape)
		cut.Outputs[i].Name = out.Name
		reshape := *m.Layers[at]
		reshape.Op, reshape.Inputs, reshape.Output = &integer.Reshape{}, []*integer.Tensor{logits}, cut.Outputs[i]
		cut.Layers[at] = &reshape
	}
	return &cut
}
