package integer

import (
	"reflect"
	"slices"

	"github.com/go-qat/qat/internal/cell"
	"github.com/go-qat/qat/quantizers"
)

// wholeCell adds one recurrent layer, whatever op yields, and returns both its sequence and all its last states.
func (b Builder) wholeCell(name string, op Recurrent, inputs []*Tensor) (sequence *Tensor, states []*Tensor) {
	steps, units := inputs[0].Shape[0], inputs[0].Channels()/op.Cell.Gates()
	op.Yield = cell.Sequence
	if op.Cell == cell.LSTM {
		op.Yield = cell.All
	}
	rows := &Tensor{Shape: []int{steps + op.Cell.States() - 1, units}, Type: Int16, Format: op.Format(cell.Hidden)}
	b.Add(name, &op, rows, inputs...)
	take := func(first, n int) *Tensor {
		if n == rows.Shape[0] {
			return rows
		}
		return b.Add(name, &Take{Indices: ramp(first, n, 1)}, rows.Like([]int{n, units}), rows)
	}
	sequence = take(0, steps)
	last := sequence
	if steps > 1 {
		last = take(steps-1, 1)
	}
	states = []*Tensor{b.Reshape(name, last, []int{units})}
	if op.Cell == cell.LSTM {
		memory := &Tensor{Shape: []int{units}, Type: Int16, Format: op.Format(cell.Sum)}
		row := b.Reshape(name, take(steps, 1), memory.Shape)
		product, factor := Reinterpret(row, memory)
		states = append(states, b.Add(name, product, memory, row, factor))
	}
	return sequence, states
}

// Reinterpret returns a product and its constant second operand, which give y the codes of x.
// Both are int16 whose scales are powers of two.
func Reinterpret(x, y *Tensor) (*Mul, *Tensor) {
	factor := &Tensor{
		Shape: slices.Repeat([]int{1}, len(x.Shape)), Type: Int16,
		Format: quantizers.Format{Scale: y.Scale / x.Scale, Max: 1}, Constant: []int32{1},
	}
	return &Mul{Rescale: quantizers.NewRescale(1, 31, quantizers.Double)}, factor
}

// WithCellsJoined returns the model with one layer for each pair that runs the same LSTM twice,
// for its output and for its memory. The integers are the same. It does not change m.
func (m *Model) WithCellsJoined() *Model {
	joined, made := *m, map[*Tensor]*Layer{}
	for _, l := range m.Layers {
		made[l.Output] = l
	}
	joined.Layers = nil
	b, memories := Builder{Model: &joined}, map[*Layer]*Tensor{}
	for i, l := range m.Layers {
		if memory, ok := memories[l]; ok {
			joined.Layers = append(joined.Layers, l.with(&Reshape{}, memory))
			continue
		}
		later := m.Layers[i+1:]
		op, ok := l.Op.(*Recurrent)
		twin := -1
		if ok && (op.Yield == cell.Sequence || op.Yield == cell.Last) {
			twin = slices.IndexFunc(later, func(other *Layer) bool { return givesMemory(other, l, made) })
		}
		if twin < 0 {
			joined.Layers = append(joined.Layers, l)
			continue
		}
		result, states := b.wholeCell(l.Name, *op, l.Inputs)
		if op.Yield == cell.Last {
			result = states[0]
		}
		joined.Layers = append(joined.Layers, l.with(&Reshape{}, result))
		memories[later[twin]] = states[1]
	}
	b.DropUnused()
	return &joined
}

// givesMemory reports whether a layer runs the cell of another on the same codes, and yields its memory.
func givesMemory(l, other *Layer, made map[*Tensor]*Layer) bool {
	memory := *other.Op.(*Recurrent)
	memory.Yield = cell.Memory
	sameCodes := func(a, b *Tensor) bool {
		p, q := made[a], made[b]
		return a == b || p != nil && q != nil && a.Format == b.Format && slices.Equal(p.Inputs, q.Inputs) &&
			reflect.DeepEqual(p.Op, q.Op)
	}
	return reflect.DeepEqual(l.Op, &memory) && slices.EqualFunc(l.Inputs, other.Inputs, sameCodes)
}
