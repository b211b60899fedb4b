package csource

import (
	"fmt"
	"math"

	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/polyline"
	"github.com/go-qat/qat/internal/sigmoid16"
	"github.com/go-qat/qat/quantizers"
)

// translated reports whether a layer looks up bytes from RAM, which a shared kernel does.
func translated(l *integer.Layer) bool {
	x := l.Inputs[0]
	switch l.Op.(type) {
	case *integer.Table:
		return x.Type == integer.Int8 && x.Constant == nil
	case *integer.Requantize:
		return tabulated(x) && x.Constant == nil
	}
	return false
}

func (f *file) table(id string, l *integer.Layer, op *integer.Table) []string {
	x, y := l.Inputs[0], l.Output
	if translated(l) {
		array(f, codeType(y.Type), id+"_table", op.Codes)
		return []string{fmt.Sprintf("%s(%s, %d, x0, y);", f.need("translate", y.Type), at(id+"_table"), y.Size())}
	}
	function := f.function(id, op, x, y)
	return nest(y.Shape, []view{whole("y", y), whole("x0", x)}, func(at []string) []string {
		return []string{function(at[0])}
	})
}

// function defines the constants of a table in their smallest form. It returns what gives the C for one code.
func (f *file) function(id string, t *integer.Table, x, y *integer.Tensor) func(code string) string {
	if t.Sigmoidal(x, y) {
		return f.sigmoidal(id, t.Function, x, y)
	}
	line := polyline.Of(t.Codes)
	if line == nil && x.Type == integer.Int16 {
		return f.wideTable(id, t, x, y)
	}
	if line == nil {
		least, _ := x.Type.Limits()
		f.steps["table"]++
		array(f, codeType(y.Type), id+"_table", t.Codes)
		return func(code string) string {
			return read(codeType(y.Type), at(id+"_table"), "(int32_t)"+code+plus(-int64(least)))
		}
	}
	f.steps["polyline"]++
	starts, blocks := line.Starts(), make([]int, polyline.Blocks)
	for i, shift := range line.Shifts {
		blocks[i] = starts[i]<<4 | shift
	}
	array(f, cType{2, true}, id+"_blocks", blocks)
	array(f, codeType(integer.Int16), id+"_knots", line.Knots)
	return func(code string) string {
		return fmt.Sprintf("(%v_t)%s(%s, %s, %s)", y.Type, f.need("polyline"), at(id+"_blocks"), at(id+"_knots"), code)
	}
}

// wideTable is function for a table of int16 that is no polyline. It leaves out the flat ends.
func (f *file) wideTable(id string, t *integer.Table, x, y *integer.Tensor) func(code string) string {
	r := findRamp(t, x)
	if r != nil {
		return func(code string) string {
			line := fmt.Sprintf("(%s * INT64_C(%d)%s) >> %d", code, r.slope, plus(r.offset), rampShift)
			f.steps["ramp"]++
			return fmt.Sprintf("(%v_t)%s", y.Type, f.limited(term{"(int32_t)(" + line + ")", shortBound}, r.least, r.most))
		}
	}
	f.steps["table"]++
	lo, hi := t.Span(x)
	array(f, codeType(y.Type), id+"_table", t.Codes[lo-math.MinInt16:hi-math.MinInt16+1])
	return func(code string) string {
		index := f.limited(term{code, wideBound}, lo, hi) + plus(-int64(lo))
		return read(codeType(y.Type), at(id+"_table"), index)
	}
}

// sigmoidal is function for a table of [integer.NewSigmoidal].
func (f *file) sigmoidal(id, name string, x, y *integer.Tensor) func(code string) string {
	array(f, cType{2, true}, id+"_table", sigmoid16.Table[:])
	stretch := sigmoid16.NewStretch(x.Scale, 0)
	call := func(name, code string) string {
		r := quantizers.Rescale{Multiplier: int32(stretch.Multiplier), Shift: stretch.Shift}
		return f.sigmoid(name, id+"_table", f.rescale(term{code, wideBound}, r))
	}
	return func(code string) string {
		if name != "silu" {
			return call(name, code)
		}
		product := term{code, wideBound}.times(term{call("sigmoid", code), wideBound})
		return f.saturate(f.rescale(product, integer.NewGate(x.Format, y.Format).Rescale), y)
	}
}

// sigmoid returns the call of "sigmoid" or "tanh" with a table, for so many steps of 1/12288.
func (f *file) sigmoid(name, table string, steps term) string {
	f.steps[name]++
	if !steps.short() {
		steps.text = f.limited(steps, -shortBound, shortBound)
	}
	return fmt.Sprintf("%s16(%s, %s)", f.need(name), at(table), steps.text)
}
