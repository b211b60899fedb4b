package csource

import (
	"fmt"
	"slices"
	"strings"

	"github.com/go-qat/qat/integer"
)

// whole calls the layer of a pass, whose definitions go by the name id.
func (f *file) whole(id string, p *pass) error {
	return f.call(id, p.layers[0], p, "", f.address)
}

// banded calls the layers of a pass in a loop over its bands.
func (f *file) banded(id string, p *pass) error {
	const indent = "    "
	address := func(t *integer.Tensor) string { return fmt.Sprint("memory + ", p.work+p.offsets[t]) }
	f.statement("for (int32_t i = 0; i < %d; i++) {", p.bands[0].count)
	for i, b := range p.bands {
		for j, x := range p.layers[i].Inputs {
			switch n := b.Inputs[j].Size(); {
			case x.Constant != nil:
				f.statement(indent+"copy_flash(%s, SKIP(%s, i * %d), %[3]d);", address(b.Inputs[j]), f.address(x), n)
			case !f.plan.chained(p, i, j):
				f.statement(indent+"%s(%s, %d, (i > 0) * %d, %s, i * %d%s, %d, %d, %d, %d);", f.need("load_band"),
					address(b.Inputs[j]), n, max(n-b.step, 0), f.address(x), b.step, plus(int64(b.start)), x.Size(),
					f.plan.bits(x), f.plan.Home(x).Min, b.fill)
			}
		}
		if err := f.call(fmt.Sprint(id, "_", i), b.Layer, p, indent, address); err != nil {
			return err
		}
	}
	band, y := p.bands[len(p.bands)-1].Output, p.output()
	f.statement(indent+"%s(%s, %d, %s, i * %[3]d, %[5]d, %d);", f.need("store_band"), address(band), band.Size(),
		f.address(y), f.plan.bits(y), f.plan.Home(y).Min)
	f.statement("}")
	return nil
}

// call defines what a layer of the pass needs under the name id, and calls it.
func (f *file) call(id string, l *integer.Layer, p *pass, indent string, address func(*integer.Tensor) string) error {
	var operands []string
	for _, t := range append(slices.Clip(l.Inputs), l.Output) {
		operands = append(operands, address(t))
	}
	f.define("\n/* %s: %s to %s */\n", quote(l.Name), opName(l), dimensions(l.Output.Shape))
	callee, err := f.operation(id, l)
	if err != nil {
		return fmt.Errorf("layer %q: %w", l.Name, err)
	}
	if workspace(l) > 0 {
		operands = append(operands, fmt.Sprint("memory + ", p.work))
	}
	f.statement("%s%s(%s); /* %s */", indent, callee[0],
		strings.Join(append(callee[1:], operands...), ", "), quote(l.Name))
	return nil
}

func (f *file) statement(format string, args ...any) {
	f.Calls = append(f.Calls, fmt.Sprintf(format, args...))
}

// operation defines what the layer needs. It returns the function that computes
// the layer, followed by the arguments that come before its tensors.
func (f *file) operation(id string, l *integer.Layer) ([]string, error) {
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
		return f.multiply(l, op), nil
	case *integer.Standardize:
		return f.standardize(id, l, op), nil
	case *integer.Recurrent:
		f.recurrent(id, l, op)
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
	twice, n := 0, l.Output.Channels()
	if roundsTwice(op.Rescale) {
		twice = 1
	}
	numbers := []int{int(op.Rescale.Multiplier), op.Rescale.Shift, twice, l.Output.Size() / n, n}
	return []string{f.need("softmax16"), at(id + "_powers"), at(id + "_reciprocals"), join(numbers, ", ")}
}
