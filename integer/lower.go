package integer

import (
	"slices"
)

// lowered returns a model with the same outputs and less work, which only the engine can run.
// It also returns the index that each layer has there, or −1 for one that is not needed.
func (m *Model) lowered() (*Model, []int) {
	layers := slices.Clone(m.Layers)
	multiplyBytes(layers)
	foldPads(layers)
	fuseMoves(layers, m.Outputs)

	needed := map[*Tensor]bool{}
	for _, t := range m.Outputs {
		needed[t] = true
	}
	for _, l := range slices.Backward(layers) {
		for _, t := range l.Inputs {
			needed[t] = needed[t] || needed[l.Output]
		}
	}
	lowered, places := *m, slices.Repeat([]int{-1}, len(layers))
	lowered.Layers = nil
	for i, l := range layers {
		if needed[l.Output] {
			places[i], lowered.Layers = len(lowered.Layers), append(lowered.Layers, l)
		}
	}
	return &lowered, places
}

// multiplyBytes has a weighted layer read bytes, where it would read int16 that are only those bytes widened.
func multiplyBytes(layers []*Layer) {
	bytes := map[*Tensor]*Tensor{}
	for i, l := range layers {
		switch {
		case l.onlyWidens():
			bytes[l.Output] = l.Inputs[0]
		case l.Weights() != nil && bytes[l.Inputs[0]] != nil:
			layers[i] = l.with(l.Op, bytes[l.Inputs[0]])
		}
	}
}

// onlyWidens reports whether the layer gives int8 codes less their zero point, whatever they are.
func (l *Layer) onlyWidens() bool {
	op, ok := l.Op.(*Requantize)
	if !ok || op.Rescale.Real() != 1 || l.Inputs[0].Type != Int8 {
		return false
	}
	in, out := l.Inputs[0].anyCode(), l.Output
	return out.Zero == 0 && out.Min <= in.Min-in.Zero && out.Max >= in.Max-in.Zero
}

// foldPads has a window pad its input itself, where it would read an image that was padded before.
func foldPads(layers []*Layer) {
	pads := map[*Tensor]*Layer{}
	for i, l := range layers {
		pad, ok := l.Op.(*Pad)
		if ok && len(pad.Amounts) == 3 && pad.Amounts[2] == [2]int{} {
			pads[l.Output] = l
		}
		before := pads[l.Inputs[0]]
		if before == nil {
			continue
		}
		padded := func(w Window) Window {
			for axis, amounts := range before.Op.(*Pad).Amounts[:2] {
				w.Pad[axis] = [2]int{w.Pad[axis][0] + amounts[0], w.Pad[axis][1] + amounts[1]}
			}
			return w
		}
		switch op := l.Op.(type) {
		case *Conv:
			layers[i] = l.with(&Conv{padded(op.Window), op.Groups, op.Weights}, before.Inputs...)
		case *MaxPool:
			if l.Output.Zero <= l.Output.Min { // so zeros count for no more than padding
				layers[i] = l.with(&MaxPool{padded(op.Window)}, before.Inputs...)
			}
		}
	}
}

// with returns a layer that computes the same output in another way.
func (l *Layer) with(op Op, inputs ...*Tensor) *Layer {
	return &Layer{Name: l.Name, Op: op, Inputs: inputs, Output: l.Output}
}
