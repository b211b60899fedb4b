package onnx

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/go-qat/qat/convert/onnx/internal/wire"
	"github.com/go-qat/qat/integer"
)

// The domains of QONNX's operators.
const (
	generalDomain      = "qonnx.custom_op.general"
	channelsLastDomain = "qonnx.custom_op.channels_last"
)

// WriteQONNX writes m as a QONNX model with a batch of one, for the package qonnx and for hls4ml.
// Its tensors are float32 and hold whole numbers, and Quant nodes give each its true width.
// The inputs and outputs are codes, with channels last.
//
// Nothing is written if float32 cannot compute some layers exactly, and the error names them all.
func WriteQONNX(w io.Writer, m *integer.Model) error {
	if err := check(m); err != nil {
		return err
	}
	if len(m.States) > 0 {
		return fmt.Errorf("QONNX cannot keep the state %q from one sample to the next", m.States[0].Input.Name)
	}
	q := &qonnx{graph: newGraph(), centred: map[*integer.Tensor]fixed{}}
	var outputs []string
	for _, t := range m.Inputs {
		q.scope = q.edge(t, "input")
		q.inputs = append(q.inputs, fixedInfo(q.scope, batchOf(1, t.Shape)))
		f := t.PortFormat()
		codes := fixed{name: q.scope, shape: batchOf(1, t.Shape), lo: float64(f.Min), hi: float64(f.Max)}
		q.centred[t] = q.plus(q.declare(codes), -float64(f.Zero))
	}
	for _, t := range m.Outputs {
		outputs = append(outputs, q.edge(t, "output"))
	}
	var refusals error
	for _, l := range m.Layers {
		q.scope, q.err = l.Name, nil
		q.centred[l.Output] = q.layer(l)
		if q.err != nil {
			refusals = errors.Join(refusals, fmt.Errorf("layer %q: %w", l.Name, q.err))
			q.centred[l.Output] = anyCode(l.Output) // so that its readers are judged on their own
		}
	}
	if refusals != nil {
		return refusals
	}
	for i, t := range m.Outputs {
		q.scope = outputs[i]
		q.declareAs(outputs[i], q.plus(q.operand(t), float64(t.Zero)))
		q.outputs = append(q.outputs, fixedInfo(outputs[i], batchOf(1, t.Shape)))
	}
	body := graphProto(cmp.Or(m.Name, "model"), q.nodes, q.inputs, q.outputs).
		Add(wire.GraphInitializer, q.initializers...).Add(wire.GraphValueInfo, q.infos...)
	_, err := w.Write(message{}.AddInts(wire.ModelIRVersion, irVersion).AddText(wire.ModelProducerName, "qat").
		Add(wire.ModelGraph, body).Add(wire.ModelMetadataProps, q.properties...).
		Add(wire.ModelOpsetImport, standardOpset(), opsetOf(generalDomain, 1), opsetOf(channelsLastDomain, opset)))
	return err
}

// A qonnx is a graph of QONNX's operators.
type qonnx struct {
	*graph
	infos   []message                 // the shape of each value, which its readers do not infer
	centred map[*integer.Tensor]fixed // each tensor's codes, less their zero point
}

// anyCode returns a value that may be any code of t, less its zero point.
func anyCode(t *integer.Tensor) fixed {
	return fixed{shape: batchOf(1, t.Shape), lo: float64(t.Min - t.Zero), hi: float64(t.Max - t.Zero)}
}

// operand returns the codes of t, less their zero point.
func (q *qonnx) operand(t *integer.Tensor) fixed {
	if t.Constant == nil {
		return q.centred[t]
	}
	values := make([]float64, len(t.Constant))
	for i, code := range t.Constant {
		values[i] = float64(code - t.Zero)
	}
	return q.numbers(batchOf(1, t.Shape), values...)
}

// layer adds the nodes of a layer and returns its output.
func (q *qonnx) layer(l *integer.Layer) fixed {
	var in []fixed
	for i, t := range l.Inputs {
		in = append(in, q.operand(t))
		if slices.Contains(l.Inputs[:i], t) { // qonnx renames only the first use of a value in a node
			in[i] = q.declare(in[i])
		}
	}
	x, out := in[0], l.Output
	shape := batchOf(1, out.Shape)
	switch op := l.Op.(type) {
	case *integer.Conv:
		return q.weigh(q.convolve(x, op, shape), &op.Weights, out)
	case *integer.Dense:
		return q.weigh(q.multiply(x, op, shape), &op.Weights, out)
	case *integer.AveragePool:
		return q.average(x, op.Window, out)
	case *integer.Add:
		return q.sum(x, in[1], op, out)
	case *integer.Mul:
		return q.requantize(q.times(x, in[1]), out, rescaling(op.Rescale, 1))
	case *integer.Requantize:
		return q.requantize(x, out, rescaling(op.Rescale, 1))
	case *integer.Table:
		return q.table(x, op, l.Inputs[0], out)
	case *integer.MaxPool:
		return q.limit(q.maxPool(x, op.Window, shape), out)
	case *integer.Extremum:
		if op.Minimum {
			return q.limit(q.move("", "Min", nil, shape, in), out)
		}
		return q.limit(q.move("", "Max", nil, shape, in), out)
	case *integer.Reshape:
		return q.move("", "Reshape", nil, shape, in, q.indices(shape...))
	case *integer.Transpose:
		return q.move("", "Transpose", []message{intsAttribute("perm", batchOf(0, convert(op.Order, 1))...)}, shape, in)
	case *integer.Take:
		return q.move("", "Gather", []message{intAttribute("axis", op.Axis+1)}, shape, in, q.indices(op.Indices...))
	case *integer.Pad:
		return q.padded(x, op.Amounts...)
	case *integer.Concat:
		for _, next := range in[1:] { // hls4ml joins two at a time
			joined := slices.Clone(x.shape)
			joined[op.Axis+1] += next.shape[op.Axis+1]
			x = q.declare(q.move("", "Concat", []message{intAttribute("axis", op.Axis+1)}, joined, []fixed{x, next}))
		}
		return x
	case *integer.Softmax, *integer.Softmax16:
		q.err = errors.New("QONNX has no exact softmax: end the model at its logits")
	default:
		q.err = fmt.Errorf("QONNX has no exact form of %T", op)
	}
	return fixed{shape: shape}
}

// move adds an operator whose results are among its operands. Its arguments follow those.
func (q *qonnx) move(domain, op string, attributes []message, shape []int, in []fixed, arguments ...string) fixed {
	y := fixed{shape: shape, lo: in[0].lo, hi: in[0].hi}
	var names []string
	for _, x := range in {
		names, y.lo, y.hi = append(names, x.name), min(y.lo, x.lo), max(y.hi, x.hi)
	}
	return q.emit(y, domain, op, attributes, append(names, arguments...)...)
}

// padded surrounds each sample with zeros.
func (q *qonnx) padded(x fixed, amounts ...[2]int) fixed {
	amounts = slices.Concat([][2]int{{}}, amounts)
	shape := slices.Clone(x.shape)
	for i, a := range amounts {
		shape[i] += a[0] + a[1]
	}
	x.lo, x.hi = min(x.lo, 0), max(x.hi, 0)
	return q.declare(q.move("", "Pad", nil, shape, []fixed{x}, q.indices(pads(amounts)...)))
}

// maxPool does its own padding, with the least value, since qonnx takes only even padding.
func (q *qonnx) maxPool(x fixed, w integer.Window, shape []int) fixed {
	least := 0.0
	if w.Pad != [2][2]int{} {
		least = min(x.lo, 0)
		x, w.Pad = q.padded(q.plus(x, -least), w.Pad[0], w.Pad[1], [2]int{}), [2][2]int{}
	}
	return q.plus(q.declare(q.move(channelsLastDomain, "MaxPool", windowAttributes(w), shape, []fixed{x})), least)
}

func (q *qonnx) table(x fixed, op *integer.Table, in, out *integer.Tensor) fixed {
	if in.Type == integer.Int32 {
		q.err = errors.New("want a table of int8 or int16")
		return x
	}
	least, _ := in.Type.Limits()
	var values []float64
	for code := int32(x.lo) + in.Zero; code <= int32(x.hi)+in.Zero; code++ {
		values = append(values, float64(op.Codes[code-least]-out.Zero))
	}
	table, positions := q.numbers([]int{len(values)}, values...), q.plus(x, -x.lo)
	indices := q.cast(positions.name, wire.Int64)
	q.infos = append(q.infos, typedInfo(indices, wire.Int64, x.shape))
	return q.move("", "Gather", nil, x.shape, []fixed{table}, indices)
}

// BeyondHLS4ML returns the names of the layers that [WriteQONNX] writes and hls4ml does not convert.
func BeyondHLS4ML(m *integer.Model) (names []string) {
	for _, l := range m.Layers {
		if !hls4mlConverts(l) {
			names = append(names, l.Name)
		}
	}
	return names
}

func hls4mlConverts(l *integer.Layer) bool {
	in, out := l.Inputs[0], l.Output
	constant := slices.ContainsFunc(l.Inputs, func(t *integer.Tensor) bool { return t.Constant != nil })
	if len(in.Shape) > 3 || len(out.Shape) > 3 || constant {
		return false
	}
	switch op := l.Op.(type) {
	case *integer.Conv:
		depthwise := op.Groups == in.Channels() && op.Groups == out.Channels()
		return (op.Groups == 1 || depthwise) && op.Dilation == [2]int{1, 1}
	case *integer.Add, *integer.Mul, *integer.Extremum:
		return slices.Equal(in.Shape, l.Inputs[1].Shape)
	case *integer.Pad:
		return len(in.Shape) > 1 && op.Amounts[len(in.Shape)-1] == [2]int{}
	case *integer.Table, *integer.Take:
		return false
	}
	return true
}
