package integer

import "slices"

// Activation returns "softmax" or "sigmoid" and its input, if one of them
// computes t, and otherwise "" and t.
func (m *Model) Activation(t *Tensor) (name string, logits *Tensor) {
	for _, l := range m.Layers {
		if l.Output != t {
			continue
		}
		switch op := l.Op.(type) {
		case *Softmax, *Softmax16:
			return "softmax", m.widest(l.Inputs[0])
		case *Requantize:
			// An activation of int16 logits is computed in int16, and then narrowed.
			name, logits = m.Activation(l.Inputs[0])
			if name != "" && l.Inputs[0].Type == Int16 && t.Format == Probability {
				return name, logits
			}
		case *Emulated:
			if op.Function != "" {
				return op.Function, l.Inputs[0]
			}
		case *Table:
			if op.Function == "sigmoid" {
				return op.Function, m.widest(l.Inputs[0])
			}
		}
	}
	return "", t
}

// widest returns the logits that were narrowed to t for an activation's sake, or else t.
func (m *Model) widest(t *Tensor) *Tensor {
	for _, l := range m.Layers {
		if l.Output == t && t.Scales != nil && t.Type == Int16 && slices.Equal(l.Inputs[0].Shape, t.Shape) {
			return l.Inputs[0]
		}
	}
	return t
}
