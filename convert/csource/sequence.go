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

func (f *file) multiply(l *integer.Layer, op *integer.MatMul) []string {
	y := l.Output
	return []string{f.need("multiply"), join(y.Shape, ", "), fmt.Sprint(l.Inputs[0].Channels()),
		join([]int32{op.Rescale.Multiplier, int32(op.Rescale.Shift), y.Min, y.Max}, ", ")}
}

func (f *file) standardize(id string, l *integer.Layer, op *integer.Standardize) []string {
	y, name := l.Output, f.need("standardize", l.Output.Type)
	f.define("static const standardize_t %s IN_FLASH = {\n    .rows = %d, .n = %d,",
		id, y.Size()/y.Channels(), y.Channels())
	if !op.Uncentred {
		f.define(" .centred = 1,")
	}
	if op.Length > 0 {
		f.define(" .length = %d,", op.Length)
	}
	f.define(" .up = %d, .down = %d, .epsilon = %d, .multiplier = %d, .divisor = %d,\n",
		op.Up, op.Down, op.Epsilon, op.Multiplier, op.Divisor)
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
	squashes := map[*integer.Squash]string{}
	var start, step []string
	each := func(at int, value string) string {
		return fmt.Sprintf("for (int32_t u = 0; u < %d; u++) v[%d][u] = %s;", units, at, value)
	}
	for at, i := range p.Code {
		a, b, y := fmt.Sprintf("v[%d][u]", i.A), fmt.Sprintf("v[%d][u]", i.B), op.Vector(l, i.Scale)
		switch i.Op {
		case cell.State:
			value := "0"
			if initial > 0 {
				value = fmt.Sprintf("x%d[u]", len(l.Inputs)-initial+i.Part)
			}
			start = append(start, each(at, value))
		case cell.Input:
			input := fmt.Sprintf("x0[%d * step%s + u]", len(op.Channels), plus(int64(i.Part*units)))
			step = append(step, each(at, input))
		case cell.Mask:
			step = append(step, each(at, "x1[step]"))
		case cell.Project:
			step = append(step, fmt.Sprintf("%s(v[%d], v[%d], work + %d);",
				projections[i.Part], i.A, at, registerBytes(l, op)))
		case cell.Gate, cell.Activate:
			s := op.Squash(i)
			if squashes[s] == "" {
				squashes[s] = f.squash(fmt.Sprint(id, "_squash", at), s, op.SumBits)
			}
			step = append(step, each(at, fmt.Sprintf(squashes[s], a)))
		case cell.Complement:
			step = append(step, each(at, f.clamp(fmt.Sprintf("%d - (int32_t)%s", op.One(i.Scale), a), y)))
		case cell.Add:
			step = append(step, each(at, f.clamp(fmt.Sprintf("(int32_t)%s + %s", a, b), y)))
		case cell.Mul:
			product := f.rescale(fmt.Sprintf("(int32_t)%s * %s", a, b), op.Product(p, i))
			step = append(step, each(at, f.clamp(product, y)))
		}
	}
	for state, next := range p.Next {
		step = append(step, fmt.Sprintf("memcpy(v[%d], v[%d], sizeof v[0]);", state, next))
	}
	place := "y"
	if len(l.Output.Shape) > 1 {
		place = fmt.Sprintf("y + %d * step", units)
	}
	step = append(step, fmt.Sprintf("memcpy(%s, v[%d], sizeof v[0]);", place, op.Yield.State()))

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

// squash defines the table of a gate's activation, and returns a format string for the C that calls
// it.
func (f *file) squash(id string, s *integer.Squash, bits int) string {
	if s.Function == "" {
		array(f, codeType(integer.Int32), id, s.Curve)
		return f.need("curve") + "(" + at(id) + ", %s)"
	}
	array(f, cType{2, true}, id, sigmoid16.Table[:])
	return fmt.Sprintf("%s16(%s, (int64_t)%%s * %d)", f.need(s.Function), at(id), sigmoid16.Binary(bits).Multiplier)
}
