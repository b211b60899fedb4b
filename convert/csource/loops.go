package csource

import (
	"fmt"
	"slices"
	"strings"

	"github.com/go-qat/qat/integer"
)

// loops defines a function for a layer that moves codes or combines them one by
// one. Its shapes and multipliers are literals, which the compiler folds.
func (f *file) loops(id string, l *integer.Layer) error {
	var lines []string
	x, y := l.Inputs[0], l.Output
	switch op := l.Op.(type) {
	case *integer.Add:
		lines = f.add(id, l, op)
	case *integer.Mul:
		lines = binary(l, func(a, b string) []string {
			return []string{f.saturate(f.rescale(centred(a, x).times(centred(b, l.Inputs[1])), op.Rescale), y)}
		})
	case *integer.Extremum:
		lines = binary(l, func(a, b string) []string {
			extreme := map[bool]string{false: "a > b ? a : b", true: "a < b ? a : b"}[op.Minimum]
			if slices.ContainsFunc(l.Inputs, func(x *integer.Tensor) bool { return x.Min < y.Min || x.Max > y.Max }) {
				extreme = f.limited(term{extreme, shortBound}, y.Min, y.Max)
			}
			return []string{
				fmt.Sprintf("const %v_t a = %s, b = %s;", y.Type, a, b), fmt.Sprintf("(%v_t)(%s)", y.Type, extreme),
			}
		})
	case *integer.Requantize:
		lines = f.requantize(id, l, op)
	case *integer.Table:
		lines = f.table(id, l, op)
	case *integer.Pad:
		lines = append(fill(y), f.move(moves(id, l)[0])...)
	case *integer.Transpose, *integer.Take, *integer.Concat:
		for _, m := range moves(id, l) {
			lines = append(lines, f.move(m)...)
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

// operandViews returns those of the output and of each input of an element-wise layer, which may broadcast.
func operandViews(l *integer.Layer) []view {
	views := []view{whole("y", l.Output)}
	for i, x := range l.Inputs {
		v := whole(fmt.Sprint("x", i), x)
		for axis, n := range x.Shape {
			if n == 1 {
				v.strides[axis] = 0
			}
		}
		views = append(views, v)
	}
	return views
}

// binary loops over two broadcast operands.
func binary(l *integer.Layer, body func(a, b string) []string) []string {
	return nest(l.Output.Shape, operandViews(l), func(at []string) []string { return body(at[0], at[1]) })
}
