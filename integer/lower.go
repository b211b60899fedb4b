package integer

import (
	"slices"

	"github.com/go-qat/qat/internal/engine"
	"github.com/go-qat/qat/internal/shapes"
)

// lowered returns a model with the same outputs and less work, which only the engine can run.
// It also returns the index that each layer has there, or −1 for one that is not needed.
func (m *Model) lowered() (*Model, []int) {
	layers := slices.Clone(m.Layers)
	multiplyBytes(layers)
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
			layers[i] = &Layer{Name: l.Name, Op: l.Op, Inputs: []*Tensor{bytes[l.Inputs[0]]}, Output: l.Output}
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

// A fusedMove does the work of a chain of layers that only move codes. It stands in for the op of the last.
type fusedMove struct {
	Op
	move engine.Move
}

func (f *fusedMove) engineOp(*Layer) engine.Op { return f.move }

// A view is a tensor as a move of others.
type view struct {
	sources []*Tensor
	move    engine.Move
	moved   bool // by more than reshaping
}

// fuseMoves has each layer that only moves codes read past the others of its kind, as far
// as the tensors that must be stored anyway. The layers between are then not needed.
func fuseMoves(layers []*Layer, outputs []*Tensor) {
	moves, stored := make([]engine.Move, len(layers)), map[*Tensor]bool{}
	for i, l := range layers {
		moves[i] = l.move()
		for _, t := range l.Inputs {
			stored[t] = stored[t] || moves[i] == nil
		}
	}
	views := map[*Tensor]view{}
	for i, l := range layers {
		if moves[i] == nil {
			continue
		}
		v := viewThrough(l, moves[i], views)
		layers[i] = &Layer{Name: l.Name, Op: l.Op, Inputs: v.sources, Output: l.Output}
		if v.moved {
			layers[i].Op = &fusedMove{l.Op, v.move}
		}
		// A reshaped tensor is best read as it was, which may be in a frame.
		if !v.moved || !stored[l.Output] && !slices.Contains(outputs, l.Output) {
			views[l.Output] = v
		}
	}
}

// viewThrough returns the view of a layer's output, from its move and any views of its inputs.
func viewThrough(l *Layer, move engine.Move, views map[*Tensor]view) (v view) {
	_, reshapes := l.Op.(*Reshape)
	v.moved = !reshapes
	inputs := make([]view, len(l.Inputs))
	for i, t := range l.Inputs {
		known, ok := views[t]
		if !ok {
			known = view{sources: []*Tensor{t}, move: engine.Move{{N: int32(t.Size())}}}
		}
		inputs[i], v.moved = known, v.moved || known.moved
	}
	for _, outer := range move {
		if outer.Operand == engine.Padding {
			v.move = v.move.Append(engine.Padding, 0, outer.N)
			continue
		}
		in := &inputs[outer.Operand]
		for s := range in.move.Within(outer.From, outer.N) {
			if s.Operand != engine.Padding {
				s.Operand = v.operand(in.sources[s.Operand])
			}
			v.move = v.move.Append(s.Operand, s.From, s.N)
		}
	}
	return v
}

// operand returns the index of a source, which it adds if it is new.
func (v *view) operand(source *Tensor) int32 {
	i := slices.Index(v.sources, source)
	if i < 0 {
		i, v.sources = len(v.sources), append(v.sources, source)
	}
	return int32(i)
}

// move returns what the layer does, if that is only to move codes of a type that the engine has.
func (l *Layer) move() (move engine.Move) {
	if !l.Output.fitsEngine() {
		return nil
	}
	switch op := l.Op.(type) {
	case *Reshape:
		return move.Append(0, 0, int32(l.Output.Size()))
	case *Pad:
		return moveOf(shapes.Pad(*op).Moves(l.Inputs[0].Shape))
	case *Transpose:
		return moveOf(shapes.Transpose(*op).Moves(l.Inputs[0].Shape))
	case *Take:
		return moveOf(shapes.Take(*op).Moves(l.Inputs[0].Shape))
	case *Concat:
		for row := range shapes.Size(l.Output.Shape[:op.Axis]) {
			for i, t := range l.Inputs {
				n := shapes.Size(t.Shape[op.Axis:])
				move = move.Append(int32(i), int32(row*n), int32(n))
			}
		}
	}
	return move
}

// moveOf returns the engine's form of moves from one operand.
func moveOf(moves shapes.Moves) (move engine.Move) {
	for _, from := range moves.From {
		operand := int32(0)
		if from < 0 {
			operand = engine.Padding
		}
		move = move.Append(operand, from, int32(moves.Run))
	}
	return move
}
