package csource

import (
	"fmt"
	"slices"
	"strings"

	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/shapes"
	"github.com/go-qat/qat/quantizers"
)

// loops defines a function for a layer that moves codes or combines them one by
// one. Its shapes and multipliers are literals, which the compiler folds.
func (f *file) loops(id string, l *integer.Layer) error {
	var lines []string
	x, y := l.Inputs[0], l.Output
	switch op := l.Op.(type) {
	case *integer.Add:
		lines = f.add(l, op)
	case *integer.Mul:
		lines = binary(l, func(a, b string) []string {
			return []string{
				fmt.Sprintf("int64_t a = %s, b = %s;", centred(a, x), centred(b, l.Inputs[1])),
				f.saturate(f.rescale("a * b", op.Rescale), y),
			}
		})
	case *integer.Extremum:
		lines = binary(l, func(a, b string) []string {
			return []string{
				fmt.Sprintf("int32_t a = %s, b = %s;", a, b),
				fmt.Sprintf("(%v_t)%s(a %s b ? a : b, %d, %d)",
					y.Type, f.need("limit"), map[bool]string{false: ">", true: "<"}[op.Minimum], y.Min, y.Max),
			}
		})
	case *integer.Requantize:
		lines = f.requantize(id, l, op)
	case *integer.Table:
		lines = f.table(id, l, op)
	case *integer.Pad:
		inside := whole("y", y)
		for axis, amounts := range op.Amounts {
			inside.offset += amounts[0] * inside.strides[axis]
		}
		lines = nest(y.Shape, []view{whole("y", y)}, func([]string) []string { return []string{fmt.Sprint(y.Zero)} })
		lines = append(lines, move(x.Shape, inside, whole("x0", x))...)
	case *integer.Transpose:
		from := whole("x0", x)
		from.strides = nil
		for _, axis := range op.Order {
			from.strides = append(from.strides, shapes.Size(x.Shape[axis+1:]))
		}
		lines = move(y.Shape, whole("y", y), from)
	case *integer.Take:
		lines = f.take(id, l, op)
	case *integer.Concat:
		to := whole("y", y)
		to.offset = y.Size() - elements(l.Inputs) // what a state that shifts has there already
		for i, part := range l.Inputs {
			lines = append(lines, move(part.Shape, to, whole(fmt.Sprint("x", i), part))...)
			to.offset += part.Shape[op.Axis] * to.strides[op.Axis]
		}
	default:
		return fmt.Errorf("the C export has no kernel for %s", opName(l))
	}
	f.defineHead(id, l)
	body := strings.Join(indented(lines), "\n")
	f.define(")\n{\n%s\n}\n", strings.ReplaceAll(body, "    #", "#"))
	return nil
}

// defineHead starts the layer's function, up to the parameter of its result.
func (f *file) defineHead(id string, l *integer.Layer) {
	f.define("static void %s(", id)
	for i, t := range l.Inputs {
		if t.Constant != nil {
			f.define("flash_t x%d, ", i)
		} else {
			f.define("const %v_t *x%d, ", t.Type, i)
		}
	}
	f.define("%v_t *restrict y", l.Output.Type)
}

// leastTabulated is the number of codes from which a table repays its flash.
const leastTabulated = 256

// tabulated reports whether x is requantized by a table.
func tabulated(x *integer.Tensor) bool { return x.Type == integer.Int8 && x.Size() >= leastTabulated }

func (f *file) requantize(id string, l *integer.Layer, op *integer.Requantize) []string {
	x, y := l.Inputs[0], l.Output
	if tabulated(x) {
		return f.table(id, l, integer.NewTable("", x.Type, func(code int32) int32 {
			return y.Saturate(op.Rescale.Apply(int64(code - x.Zero)))
		}))
	}
	return nest(y.Shape, []view{whole("y", y), whole("x0", x)}, func(at []string) []string {
		return []string{f.saturate(f.rescale(centred(at[0], x), op.Rescale), y)}
	})
}

// take steps through the input if the positions are evenly spaced, and
// otherwise looks them up.
func (f *file) take(id string, l *integer.Layer, op *integer.Take) []string {
	from, first, step := whole("x0", l.Inputs[0]), op.Indices[0], 0
	if len(op.Indices) > 1 {
		step = op.Indices[1] - first
	}
	for i, index := range op.Indices {
		if index != first+i*step {
			from.lookup = map[int]*table{op.Axis: {id + "_positions", narrowest(op.Indices)}}
			array(f, narrowest(op.Indices), id+"_positions", op.Indices)
			return move(l.Output.Shape, whole("y", l.Output), from)
		}
	}
	from.offset = first * from.strides[op.Axis]
	from.strides[op.Axis] *= step
	return move(l.Output.Shape, whole("y", l.Output), from)
}

func (f *file) rescale(x string, r quantizers.Rescale) string {
	name := "rescale"
	if roundsTwice(r) {
		name = "rescale_twice"
	}
	return fmt.Sprintf("%s(%s, %d, %d)", f.need(name), x, r.Multiplier, r.Shift)
}

func (f *file) saturate(x string, t *integer.Tensor) string { return f.clamp(x+plus(int64(t.Zero)), t) }

func (f *file) clamp(x string, t *integer.Tensor) string {
	return fmt.Sprintf("(%v_t)%s(%s, %d, %d)", t.Type, f.need("clamp"), x, t.Min, t.Max)
}

// centred takes the zero point of t off a code.
func centred(code string, t *integer.Tensor) string { return "(int64_t)" + code + plus(-int64(t.Zero)) }

// plus returns the text that adds n to an expression.
func plus(n int64) string {
	switch {
	case n > 0:
		return fmt.Sprint(" + ", n)
	case n < 0:
		return fmt.Sprint(" - ", -n)
	}
	return ""
}

// binary loops over two broadcast operands.
func binary(l *integer.Layer, body func(a, b string) []string) []string {
	views := []view{whole("y", l.Output), whole("x0", l.Inputs[0]), whole("x1", l.Inputs[1])}
	for i, x := range l.Inputs {
		for axis, n := range x.Shape {
			if n == 1 {
				views[i+1].strides[axis] = 0
			}
		}
	}
	return nest(l.Output.Shape, views, func(at []string) []string { return body(at[0], at[1]) })
}

func move(shape []int, to, from view) []string {
	return nest(shape, []view{to, from}, slices.Clone)
}
