package onnx

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"slices"

	"github.com/go-qat/qat/convert/onnx/internal/wire"
	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/quantizers"
)

// Options adjust the exported file.
type Options struct {
	// FloatIO makes the inputs and outputs float32 in place of int8 codes.
	FloatIO bool
	// Unfused keeps a fixedpoint model to standard operators, without [Domain].
	Unfused bool
}

// Targets returns the names of those whose models [Write] can write.
func Targets() []string { return []string{"portable", "fixedpoint"} }

// Write writes m as an ONNX model. Its target must be one that exports to ONNX.
// Nothing is written if a layer cannot be computed exactly. Each state becomes an input and an output.
func Write(w io.Writer, m *integer.Model, o Options) error {
	if err := check(m); err != nil {
		return err
	}
	g, states := newGraph(), m.States
	m = m.Stateless()
	f, fuses := newFuser(g, m, o), m.Target == "fixedpoint" && !o.Unfused
	var inputs, outputs []string
	for _, t := range m.Inputs {
		inputs = append(inputs, g.edge(t, "input"))
	}
	for _, t := range m.Outputs {
		outputs = append(outputs, g.edge(t, "output"))
	}
	if len(states) > 0 {
		text, err := describeStates(states, inputs, outputs, o)
		if err != nil {
			return err
		}
		g.properties = append(g.properties, property(statesProperty, text))
	}
	g.first = inputs[0]
	for i, t := range m.Inputs {
		if !fuses || !o.FloatIO || !f.input(inputs[i], t) {
			g.values[t] = g.input(inputs[i], t, o, quantizers.RulesOf(m.Target))
		}
	}
	for _, l := range m.Layers {
		if fuses && f.layer(l) {
			continue
		}
		var err error
		if g.values[l.Output], err = g.layer(l); err != nil {
			return fmt.Errorf("layer %q: %w", l.Name, err)
		}
	}
	for i, t := range m.Outputs {
		if !o.FloatIO || !f.output(outputs[i], t) {
			g.output(outputs[i], t, o)
		}
	}
	file := g.modelProto(cmp.Or(m.Name, "model"))
	if len(file) > math.MaxInt32 {
		return fmt.Errorf("an ONNX file holds 2 GiB, and the model needs %d bytes", len(file))
	}
	_, err := w.Write(file)
	return err
}

func check(m *integer.Model) error {
	target, err := quantizers.NewTarget(quantizers.Config{Target: m.Target})
	if err != nil {
		return err
	}
	if !slices.Contains(Targets(), target.Name()) {
		return fmt.Errorf("the %s target cannot be written as ONNX: want one of %v", target.Name(), Targets())
	}
	if err := m.Validate(); err != nil {
		return err
	}
	return expectBytes(slices.DeleteFunc(slices.Clone(m.Stateless().Inputs), func(t *integer.Tensor) bool {
		return t.Type == integer.Int16 || t.Type == integer.Int32 && t.Scale == 1 && t.Zero == 0 && t.Scales == nil
	}))
}

func expectBytes(tensors []*integer.Tensor) error {
	for _, t := range tensors {
		if t.Type != integer.Int8 {
			return fmt.Errorf("tensor %q: want int8 codes for ONNX, got %v", t.Name, t.Type)
		}
	}
	return nil
}

func (g *graph) input(name string, t *integer.Tensor, o Options, rules quantizers.Rules) string {
	g.scope = name
	if t.Type == integer.Int32 {
		g.inputs = append(g.inputs, valueInfo(name, wire.Int32, t.Shape))
		return name
	}
	if !o.FloatIO && t.Unsigned {
		g.inputs = append(g.inputs, valueInfo(name, wire.Uint8, t.Shape))
		return name
	}
	if !o.FloatIO && t.Type == integer.Int16 {
		g.inputs = append(g.inputs, valueInfo(name, wire.Int16, t.Shape))
		return g.cast(name, wire.Int32)
	}
	if !o.FloatIO {
		g.inputs = append(g.inputs, valueInfo(name, wire.Int8, t.Shape))
		return g.cast(g.op("Add", g.cast(name, wire.Int32), g.integers(wire.Int32, offset)), wire.Uint8)
	}
	g.inputs = append(g.inputs, valueInfo(name, wire.Float, t.Shape))
	// QuantizeLinear would round halves to even. A cast truncates, and
	// trunc(2x) − trunc(x) rounds them away from zero.
	const bound = 1 << 16
	x := g.op("Clip", g.op("Div", name, g.steps(t)), g.float(-bound), g.float(bound))
	if rules.InputsToEven {
		x = g.op("Round", x)
	}
	rounded := g.op("Sub", g.cast(g.op("Add", x, x), wire.Int32), g.cast(x, wire.Int32))
	return g.codes(number{rounded, wire.Int32, bound, 0}, t)
}

func (g *graph) output(name string, t *integer.Tensor, o Options) {
	g.scope = name
	typ := [...]wire.DataType{wire.Int8, wire.Int16, wire.Int32}[t.Type]
	switch {
	case !o.FloatIO:
		x := g.centred(g.value(t), t)
		x.plus += int64(t.Zero)
		g.nodes = append(g.nodes, nodeProto("Cast", name, []string{g.settle(x)}, []message{intAttribute("to", int(typ))}))
	case t.Type == integer.Int8 && t.Scales == nil:
		typ = wire.Float
		g.nodes = append(g.nodes, nodeProto("DequantizeLinear", name, g.quantized(g.value(t), t.Format), nil))
	default:
		product := nodeProto("Mul", name, []string{
			g.cast(g.settle(g.centred(g.value(t), t)), wire.Float), g.steps(t),
		}, nil)
		typ, g.nodes = wire.Float, append(g.nodes, product)
	}
	g.outputs = append(g.outputs, valueInfo(name, typ, t.Shape))
}

// steps returns t's scale, or its scales along the last axis.
func (g *graph) steps(t *integer.Tensor) string {
	if t.Scales == nil {
		return g.float(t.Scale)
	}
	return g.constant(wire.Float, []int{len(t.Scales)}, t.Scales)
}

// quantized returns the three inputs by which ONNX passes a quantized tensor.
func (g *graph) quantized(x string, f quantizers.Format) []string {
	return []string{x, g.float(f.Scale), g.code(f.Zero)}
}

// layer adds the nodes of a layer and returns its output.
func (g *graph) layer(l *integer.Layer) (y string, err error) {
	g.scope = l.Name
	in, out := l.Inputs[0], l.Output
	switch op := l.Op.(type) {
	case *integer.Conv:
		y = g.conv(op, in, out)
	case *integer.Dense:
		y = g.dense(op, in, out)
	case *integer.MaxPool:
		y = g.maxPool(op.Window, in, out)
	case *integer.AveragePool:
		y = g.averagePool(op.Window, in, out)
	case *integer.Add:
		y = g.add(op, l)
	case *integer.Mul:
		y = g.mul(op, l)
	case *integer.Extremum:
		y = g.extremum(op, l)
	case *integer.Softmax:
		y = g.softmax(op, in)
	case *integer.Table:
		y = g.table(op, g.value(in), in, out)
	case *integer.Softmax16:
		y = g.softmax16(op, in, out)
	case *integer.Requantize:
		y = g.codes(g.rescale(g.centred(g.value(in), in), 0, op.Rescale), out)
	case *integer.Lookup:
		y = g.lookup(op, in, out)
	case *integer.MatMul:
		y = g.matMul(op, l)
	case *integer.Standardize:
		y = g.standardize(op, in, out)
	case *integer.Recurrent:
		y = g.recurrent(op, l)
	case *integer.Reshape:
		y = g.reshape(g.value(in), batchOf(-1, out.Shape)...)
	case *integer.Transpose:
		y = g.transpose(g.value(in), batchOf(0, convert(op.Order, 1))...)
	case *integer.Take:
		y = g.node("Gather", []message{intAttribute("axis", op.Axis+1)}, g.value(in), g.list(op.Indices...))
	case *integer.Pad:
		fill := g.code(out.Zero)
		if out.Type != integer.Int8 {
			fill = g.integers(wire.Int32, int64(out.Zero))
		}
		y = g.pad(g.value(in), op.Amounts, fill)
	case *integer.Concat:
		var parts []string
		for _, t := range l.Inputs {
			parts = append(parts, g.value(t))
		}
		y = g.node("Concat", []message{intAttribute("axis", op.Axis+1)}, parts...)
	default:
		return "", fmt.Errorf("ONNX has no exact form of %T", op)
	}
	return y, g.err
}

// pads orders amounts as ONNX does: all those before, then all those after.
func pads(amounts [][2]int) (list []int) {
	for side := range 2 {
		for _, a := range amounts {
			list = append(list, a[side])
		}
	}
	return list
}

func (g *graph) pad(x string, amounts [][2]int, fill string) string {
	return g.op("Pad", x, g.list(pads(slices.Concat([][2]int{{}}, amounts))...), fill)
}
