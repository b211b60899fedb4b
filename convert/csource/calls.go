package csource

import (
	"fmt"
	"slices"
	"strings"

	"github.com/go-qat/qat/integer"
)

// A callee is a function, followed by the arguments that come before its tensors.
type callee []string

// with returns the statement that calls it.
func (c callee) with(operands []string) string {
	return fmt.Sprintf("%s(%s);", c[0], strings.Join(slices.Concat(c[1:], operands), ", "))
}

// callee defines what a layer needs under the name id, and returns what computes it.
func (f *file) callee(id string, l *integer.Layer) (callee, error) {
	f.define("\n/* %s: %s to %s */\n", quote(l.Name), opName(l), dimensions(l.Output.Shape))
	c, err := f.operation(id, l)
	if err != nil {
		return nil, fmt.Errorf("layer %q: %w", l.Name, err)
	}
	return c, nil
}

func (f *file) operation(id string, l *integer.Layer) (callee, error) {
	if w, ok := weightedOf(l); ok {
		return []string{f.weighted(id, w)}, nil
	}
	switch op := l.Op.(type) {
	case *integer.MaxPool:
		return f.pool(id, l, "max_pool", op.Window), nil
	case *integer.AveragePool:
		return f.pool(id, l, "average_pool", op.Window), nil
	case *integer.Lookup:
		return f.lookup(id, l, op), nil
	case *integer.MatMul:
		f.multiply(id, l, op)
		return []string{id}, nil
	case *integer.Standardize:
		return f.standardize(id, l, op), nil
	case *integer.Recurrent:
		f.recurrent(id, l, op)
		return []string{id}, nil
	case *integer.Spectrogram:
		f.spectrogram(id, l, op)
		return []string{id}, nil
	case *integer.Softmax:
		return f.softmax(id, l, op), nil
	case *integer.Softmax16:
		return f.softmax16(id, l, op), nil
	}
	return []string{id}, f.loops(id, l)
}

// window returns the initializer of a window_t.
func window(w integer.Window, in, out []int, indent string) string {
	text := "{\n"
	for axis, name := range []string{"rows", "columns"} {
		text += fmt.Sprintf("%s    .%s = {.in = %d, .out = %d, .size = %d, .stride = %d, .dilation = %d, .pad = %d},\n",
			indent, name, in[axis], out[axis], w.Size[axis], w.Stride[axis], w.Dilation[axis], w.Pad[axis][0])
	}
	return text + fmt.Sprintf("%s    .channels = %d,\n%[1]s}", indent, in[2])
}

func (f *file) pool(id string, l *integer.Layer, name string, w integer.Window) []string {
	y := l.Output
	f.define("static const window_t %s IN_FLASH = %s;\n", id, window(w, l.Inputs[0].Shape, y.Shape, ""))
	return []string{f.need(name, y.Type), at(id), fmt.Sprint(y.Min), fmt.Sprint(y.Max)}
}

func (f *file) softmax(id string, l *integer.Layer, op *integer.Softmax) []string {
	last, n := len(op.Exp)-1, l.Output.Channels()
	for last > 0 && op.Exp[last] == 0 && op.Exp[last-1] == 0 {
		last--
	}
	array(f, codeType(integer.Int32), id+"_powers", op.Exp[:last+1])
	return []string{
		f.need("softmax"), at(id + "_powers"), fmt.Sprint(last), fmt.Sprint(l.Output.Size() / n), fmt.Sprint(n),
	}
}

func (f *file) softmax16(id string, l *integer.Layer, op *integer.Softmax16) []string {
	array(f, codeType(integer.Int16), id+"_powers", op.Exp[:])
	array(f, codeType(integer.Int16), id+"_reciprocals", op.Reciprocal[:])
	// No difference is positive, and the nudge leaves a product of 0 as it is.
	offset, nudge := op.Rescale.Offsets()
	if op.Rescale.Multiplier > 0 {
		offset -= nudge
	}
	n := int64(l.Output.Channels())
	numbers := []int64{int64(op.Rescale.Multiplier), offset, int64(op.Rescale.Shift), int64(l.Output.Size()) / n, n}
	return []string{f.need("softmax16"), at(id + "_powers"), at(id + "_reciprocals"), join(numbers, ", ")}
}
