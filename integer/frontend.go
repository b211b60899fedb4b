package integer

import (
	"slices"

	"github.com/go-qat/qat/quantizers"
)

// FrontEnd cuts a model after its spectrograms, for a format that has no such op. The outputs of front
// are the last inputs of rest, which also keeps the inputs that it reads itself. Each state goes with
// the part that reads it. If m has no spectrogram, front is nil and rest is m.
func (m *Model) FrontEnd() (front, rest *Model) {
	inFront := m.frontLayers()
	if len(inFront) == 0 {
		return nil, m
	}
	front, rest = new(*m), new(*m)
	front.Name, front.Losses = m.Name+"_features", ""
	rest.InputScaling = quantizers.InputScaling{} // which is that of the samples
	front.Layers = slices.DeleteFunc(slices.Clone(m.Layers), func(l *Layer) bool { return !inFront[l] })
	rest.Layers = slices.DeleteFunc(slices.Clone(m.Layers), func(l *Layer) bool { return inFront[l] })
	front.States = slices.DeleteFunc(slices.Clone(m.States), func(s State) bool { return !front.reads(s.Input) })
	rest.States = slices.DeleteFunc(slices.Clone(m.States), func(s State) bool { return front.reads(s.Input) })

	front.Inputs = slices.DeleteFunc(slices.Clone(m.Inputs), func(t *Tensor) bool { return !front.reads(t) })
	rest.Inputs = slices.DeleteFunc(slices.Clone(m.Inputs), func(t *Tensor) bool {
		return front.reads(t) && !rest.needs(t)
	})
	front.Outputs = nil
	for _, l := range front.Layers {
		if rest.needs(l.Output) {
			front.Outputs = append(front.Outputs, l.Output)
		}
	}
	rest.Inputs = append(rest.Inputs, front.Outputs...)

	rest.Outputs = slices.Clone(m.Outputs)
	for i, t := range m.Outputs {
		if slices.Contains(front.Outputs, t) {
			rest.Outputs[i] = Builder{Model: rest}.Add(t.Name+"_copy", &Reshape{}, t.Like(t.Shape), t)
		}
	}
	return front, rest
}

// frontLayers returns the spectrograms, all that they depend on, and the layers that only reorder their results.
func (m *Model) frontLayers() map[*Layer]bool {
	layers, needed := map[*Layer]bool{}, map[*Tensor]bool{}
	for known := -1; known < len(needed); {
		known = len(needed)
		for _, l := range slices.Backward(m.Layers) {
			if _, ok := l.Op.(*Spectrogram); ok || needed[l.Output] {
				layers[l] = true
				for _, t := range l.Inputs {
					needed[t] = true
				}
			}
		}
		for _, s := range m.States {
			if needed[s.Input] {
				needed[s.Output] = true
			}
		}
	}
	features := map[*Tensor]bool{}
	for _, l := range m.Layers {
		switch l.Op.(type) {
		case *Spectrogram:
			features[l.Output] = true
		case *Reshape, *Transpose:
			if features[l.Inputs[0]] {
				layers[l], features[l.Output] = true, true
			}
		}
	}
	return layers
}

// reads reports whether a layer reads t.
func (m *Model) reads(t *Tensor) bool {
	return slices.ContainsFunc(m.Layers, func(l *Layer) bool { return slices.Contains(l.Inputs, t) })
}

// needs reports whether a layer reads t, or it is an output or a next state.
func (m *Model) needs(t *Tensor) bool {
	_, next := m.stateTensors()
	return m.reads(t) || slices.Contains(m.Outputs, t) || slices.Contains(next, t)
}
