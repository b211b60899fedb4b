package integer

// lowered returns a model with the same outputs and less work, which only the engine can run.
// The tensors that it keeps are made in the same order.
func (m *Model) lowered() *Model {
	lowered := m.WithCellsJoined()
	multiplyBytes(lowered.Layers)
	foldPads(lowered.Layers)
	fuseMoves(lowered.Layers, m.Outputs)
	Builder{Model: lowered}.DropUnused()
	return lowered
}

// startsIn returns, for each layer and for the end, how many layers of the lowered model have run by then.
func (m *Model) startsIn(lowered *Model) []int {
	ends, starts := map[*Tensor]int{}, make([]int, len(m.Layers)+1)
	for i, l := range lowered.Layers {
		ends[l.Output] = i + 1
	}
	for i, l := range m.Layers {
		starts[i+1] = max(starts[i], ends[l.Output])
	}
	return starts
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
