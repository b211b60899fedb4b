package integer

import (
	"slices"

	"github.com/go-qat/qat/internal/engine"
	"github.com/go-qat/qat/internal/shapes"
)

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
		layers[i] = l.with(l.Op, v.sources...)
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
func viewThrough(l *Layer, move engine.Move, views map[*Tensor]view) view {
	inputs, direct := make([]view, len(l.Inputs)), true
	for i, t := range l.Inputs {
		known, ok := views[t]
		if !ok {
			known = view{sources: []*Tensor{t}, move: engine.Move{{N: int32(t.Size())}}}
		}
		inputs[i], direct = known, direct && !ok
	}
	if _, ok := l.Op.(*Reshape); ok {
		return inputs[0]
	}
	if direct {
		return view{l.Inputs, move, true}
	}
	v := view{move: make(engine.Move, 0, len(move)), moved: true}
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
func moveOf(moves shapes.Moves) engine.Move {
	spans := 1
	for i, from := range moves.From[1:] {
		if from != moves.From[i]+int32(moves.Run) {
			spans++
		}
	}
	move := make(engine.Move, 0, spans)
	for _, from := range moves.From {
		operand := int32(0)
		if from < 0 {
			operand = engine.Padding
		}
		move = move.Append(operand, from, int32(moves.Run))
	}
	return move
}
