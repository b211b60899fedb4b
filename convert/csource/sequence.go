package csource

import (
	"fmt"
	"strings"

	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/cell"
	"github.com/go-qat/qat/internal/sigmoid16"
)

func (f *file) lookup(id string, l *integer.Layer, op *integer.Lookup) []string {
	y := l.Output
	array(f, codeType(y.Type), id+"_table", op.Codes)
	return []string{
		f.need("lookup", y.Type), at(id + "_table"),
		join([]int{len(op.Codes) / y.Channels(), y.Channels(), l.Inputs[0].Size()}, ", "),
	}
}

// A standardizer is what the kernel is specialized for. A known divisor of the codes saves most of its divisions.
type standardizer struct {
	Type integer.Type
	Down int32
}

func (s standardizer) String() string { return fmt.Sprint(s.Type, "_by", s.Down) }

func (f *file) standardize(id string, l *integer.Layer, op *integer.Standardize) []string {
	y, name := l.Output, f.need("standardize", standardizer{l.Output.Type, op.Down})
	f.define("static const standardize_t %s IN_FLASH = {\n    .rows = %d, .n = %d,",
		id, y.Size()/y.Channels(), y.Channels())
	if !op.Uncentred {
		f.define(" .centred = 1,")
	}
	if op.Length > 0 {
		f.define(" .length = %d,", op.Length)
	}
	f.define(" .up = %d, .epsilon = %d, .multiplier = %d, .divisor = %d,\n",
		op.Up, op.Epsilon, op.Multiplier, op.Divisor)
	f.define("    .in_zero = %d, .out_zero = %d, .low = %d, .high = %d,\n};\n", l.Inputs[0].Zero, y.Zero, y.Min, y.Max)
	return []string{name, at(id)}
}

// gates returns a dense layer for each gate's share of the recurrent kernel.
func gates(l *integer.Layer, op *integer.Recurrent) (all []weighted) {
	for gate := range op.Cell.Gates() {
		x, y := op.Vector(l, cell.Hidden), op.Vector(l, cell.Sum)
		w, _ := weightedOf(&integer.Layer{
			Name: l.Name, Op: &integer.Dense{Weights: op.Part(gate)}, Inputs: []*integer.Tensor{x}, Output: y,
		})
		all = append(all, w)
	}
	return all
}

// registerBytes returns the workspace that holds a vector for each instruction.
func registerBytes(l *integer.Layer, op *integer.Recurrent) int {
	return (2*len(op.Equations().Code)*l.Output.Channels() + alignment - 1) / alignment * alignment
}

// recurrent defines a function that loops over the steps, with a line for each
// of the cell's instructions.
func (f *file) recurrent(id string, l *integer.Layer, op *integer.Recurrent) {
	p, units, initial := op.Equations(), l.Output.Channels(), len(op.Initial(l))
	var projections []string
	for gate, w := range gates(l, op) {
		projections = append(projections, f.weighted(fmt.Sprint(id, "_gate", gate), w))
	}
	squashes := map[*integer.Squash]func(x term) string{}
	var start, step, fused []string
	// The instructions between two projections share one loop over the units.
	endLoop := func() {
		if len(fused) > 0 {
			step, fused = append(step, within([]loop{{count: units}}, fused...)...), nil
		}
	}
	for at, i := range p.Code {
		value := func(at int) term { return term{fmt.Sprintf("v[%d][i0]", at), wideBound} }
		set := func(to string) { fused = append(fused, fmt.Sprintf("%s = %s;", value(at).text, to)) }
		a, b, y := value(i.A), value(i.B), op.Vector(l, i.Scale)
		switch i.Op {
		case cell.State:
			statement := fmt.Sprintf("memset(v[%d], 0, sizeof v[0]);", at)
			if initial > 0 {
				statement = fmt.Sprintf("memcpy(v[%d], x%d, sizeof v[0]);", at, len(l.Inputs)-initial+i.Part)
			}
			start = append(start, statement)
		case cell.Input:
			set(fmt.Sprintf("x0[%d * step%s + i0]", len(op.Channels), plus(int64(i.Part*units))))
		case cell.Mask:
			set("x1[step]")
		case cell.Project:
			if p.Code[i.A].Op != cell.State {
				endLoop()
			}
			step = append(step, fmt.Sprintf("%s(v[%d], v[%d], work + %d);",
				projections[i.Part], i.A, at, registerBytes(l, op)))
		case cell.Gate, cell.Activate:
			s := op.Squash(i)
			if squashes[s] == nil {
				squashes[s] = f.squash(fmt.Sprint(id, "_squash", at), s, op.SumBits)
			}
			set(squashes[s](a))
		case cell.Complement:
			set(f.saturate(number64(int64(op.One(i.Scale))).minus(a), y))
		case cell.Add:
			set(f.saturate(a.plus(b), y))
		case cell.Mul:
			set(f.saturate(f.rescale(a.times(b), op.Product(p, i)), y))
		}
	}
	endLoop()
	for state, next := range p.Next {
		step = append(step, fmt.Sprintf("%s(v[%d], v[%d], %d);", f.need("move_down"), state, next, 2*units))
	}
	place := "y"
	if len(l.Output.Shape) > 1 {
		place = fmt.Sprintf("y + %d * step", units)
	}
	step = append(step, fmt.Sprintf("move_down(%s, v[%d], %d);", place, op.Yield.State(), 2*units))

	f.defineHead(id, l)
	f.define(", int8_t *work)\n{\n    int16_t (*v)[%d] = (void *)work; "+
		"/* the states, and then the values of one step */\n\n", units)
	f.define("    %s\n    for (int32_t step = 0; step < %d; step++) {\n",
		strings.Join(start, "\n    "), l.Inputs[0].Shape[0])
	f.define("        %s\n    }\n", strings.Join(step, "\n        "))
	if op.Yield == cell.All {
		f.define("    memcpy(y + %d, v[%d], sizeof v[0]);\n", l.Output.Size()-units, cell.Memory.State())
	}
	f.define("}\n")
}

// squash defines the table of a gate's activation, and returns what gives the C that calls it.
func (f *file) squash(id string, s *integer.Squash, bits int) func(x term) string {
	if s.Function == "" {
		array(f, codeType(integer.Int32), id, s.Curve)
		return func(x term) string {
			f.steps["curve"]++
			return fmt.Sprintf("%s(%s, %s)", f.need("curve"), at(id), x.text)
		}
	}
	array(f, cType{2, true}, id, sigmoid16.Table[:])
	stretch := number64(sigmoid16.Binary(bits).Multiplier)
	return func(x term) string { return f.sigmoid(s.Function, id, x.times(stretch)) }
}
