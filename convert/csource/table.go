package csource

import (
	"fmt"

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
