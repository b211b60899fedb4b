package csource

import (
	"fmt"
	"math"

	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/polyline"
	"github.com/go-qat/qat/internal/sigmoid16"
	"github.com/go-qat/qat/quantizers"
)

func (f *file) table(id string, l *integer.Layer, op *integer.Table) []string {
	x, y := l.Inputs[0], l.Output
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
		array(f, codeType(y.Type), id+"_table", t.Codes)
		return func(code string) string {
			return read(codeType(y.Type), at(id+"_table"), "(int32_t)"+code+plus(-int64(least)))
		}
	}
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
		limits := y.Like(y.Shape)
		limits.Min, limits.Max = r.least, r.most
		return func(code string) string {
			return f.clamp(fmt.Sprintf("(%s * INT64_C(%d)%s) >> %d", code, r.slope, plus(r.offset), rampShift), limits)
		}
	}
	lo, hi := t.Span(x)
	array(f, codeType(y.Type), id+"_table", t.Codes[lo-math.MinInt16:hi-math.MinInt16+1])
	return func(code string) string {
		index := fmt.Sprintf("%s(%s, %d, %d)%s", f.need("limit"), code, lo, hi, plus(-int64(lo)))
		return read(codeType(y.Type), at(id+"_table"), index)
	}
}

// sigmoidal is function for a table of [integer.NewSigmoidal].
func (f *file) sigmoidal(id, name string, x, y *integer.Tensor) func(code string) string {
	array(f, cType{2, true}, id+"_table", sigmoid16.Table[:])
	stretch := sigmoid16.NewStretch(x.Scale, 0)
	call := func(name, code string) string {
		steps := f.rescale(code, quantizers.Rescale{Multiplier: int32(stretch.Multiplier), Shift: stretch.Shift})
		return fmt.Sprintf("%s16(%s, %s)", f.need(name), at(id+"_table"), steps)
	}
	return func(code string) string {
		if name != "silu" {
			return call(name, code)
		}
		product := fmt.Sprintf("(int32_t)%s * %s", code, call("sigmoid", code))
		return f.saturate(f.rescale(product, integer.NewGate(x.Format, y.Format).Rescale), y)
	}
}
