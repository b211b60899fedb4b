package tflite

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/go-qat/qat/convert/tflite/internal/schema"
	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/quantizers"
)

// Options adjust what [Write] writes.
type Options struct {
	// FloatIO gives the file float32 inputs and outputs in place of codes.
	FloatIO bool
}

// Targets returns the names of those whose models [Write] can write.
func Targets() []string { return []string{portableTarget, microTarget, npuTarget} }

// Write writes m as a .tflite file with a batch of one. It writes nothing if
// the format cannot hold some layers exactly, and the error names them all.
// Each state becomes a variable.
func Write(w io.Writer, m *integer.Model, o Options) error {
	if err := m.Validate(); err != nil {
		return err
	}
	target, err := quantizers.NewTarget(quantizers.Config{Target: m.Target})
	if err != nil {
		return err
	}
	if !slices.Contains(Targets(), target.Name()) {
		return fmt.Errorf("the %s target cannot be written as .tflite: want one of %v", target.Name(), Targets())
	}
	b := &builder{
		target: target.Name(), index: map[*integer.Tensor]int32{}, reshaped: map[int32]int32{},
		made: map[*integer.Tensor]*integer.Layer{}, variables: newVariables(m.States),
	}
	b.model = schema.Model{Version: 3, Description: describe(m, target.Name()), Buffers: make([]schema.Buffer, 1)}
	b.graph.Name = m.Name
	if len(m.States) > 0 {
		b.perform(schema.CallOnce, schema.Options{Kind: schema.CallOnceOptions, Graph: 1})
	}
	for _, t := range m.Inputs {
		b.input(t, o.FloatIO)
	}
	for _, l := range m.Layers {
		b.readOperands(l)
		failure := b.layer(l)
		if failure != nil {
			err = errors.Join(err, fmt.Errorf("layer %q: %w", l.Name, failure))
		}
		b.made[l.Output] = l
		b.assign(func(next *integer.Tensor) bool { return next == l.Output })
	}
	if err != nil {
		return err
	}
	b.assign(func(*integer.Tensor) bool { return true })
	for _, t := range m.Outputs {
		b.output(t, o.FloatIO)
	}
	b.prune()
	b.model.Signatures = []schema.Signature{{
		Key: "serving_default", Inputs: b.ports("input", b.graph.Inputs), Outputs: b.ports("output", b.graph.Outputs),
	}}
	b.model.Graphs = []schema.Graph{b.graph}
	if len(m.States) > 0 {
		initializer := b.initializer()
		b.model.Graphs = append(b.model.Graphs, initializer)
	}
	_, err = w.Write(schema.Encode(&b.model))
	return err
}

const (
	portableTarget = "portable"
	microTarget    = "micro"
	npuTarget      = "ethos-u"

	maxAxes = 4 // in the kernels of TFLite Micro
)

// port adds an input or an output with the codes of t, which always has a batch.
func (b *builder) port(t *integer.Tensor, name string) *integer.Tensor {
	port := t.Like(t.Shape)
	b.graph.Tensors[b.tensor(port)].Shape, b.graph.Tensors[b.tensor(port)].Name = batched(t.Shape), name
	return port
}

func (b *builder) input(t *integer.Tensor, float bool) {
	if !float || t.Type == integer.Int32 {
		port := b.port(t, t.Name)
		given := b.tensor(port)
		if t.Unsigned {
			given = b.add(schema.Tensor{
				Name: t.Name, Shape: batched(t.Shape), Type: schema.Uint8, Quantization: affine(t.PortFormat()),
			})
			b.emit(schema.Quantize, 1, schema.Options{}, b.tensor(port), given)
		}
		b.graph.Inputs = append(b.graph.Inputs, given)
		b.index[t] = b.tensor(b.view(port, t.Shape...))
		return
	}
	reals, codes := b.add(schema.Tensor{Name: t.Name, Shape: batched(t.Shape), Type: schema.Float32}), b.port(t, "")
	b.graph.Inputs = append(b.graph.Inputs, reals)
	b.emit(schema.Quantize, 1, schema.Options{}, b.tensor(codes), reals)
	codes.Min, codes.Max = t.Type.Limits()
	inside := t.Like(t.Shape)
	b.clamp(inside, b.view(codes, t.Shape...))
	b.index[t] = b.tensor(inside)
}

func (b *builder) output(t *integer.Tensor, float bool) {
	y := b.tensor(t)
	shared := slices.Contains(b.graph.Inputs, y) || slices.Contains(b.graph.Outputs, y)
	// Runtimes expect each output to be a tensor of its own.
	if shared || b.graph.Tensors[y].Buffer != 0 || lead(t.Shape) == 0 {
		twin := b.port(t, "")
		b.reshape(twin, t)
		y = b.tensor(twin)
	}
	if float && t.Type != integer.Int32 {
		codes := y
		y, b.graph.Tensors[codes].Name = b.add(schema.Tensor{Shape: batched(t.Shape), Type: schema.Float32}), ""
		b.emit(schema.Dequantize, version(t, 2, 3), schema.Options{}, y, codes)
	}
	b.graph.Tensors[y].Name = t.Name
	b.graph.Outputs = append(b.graph.Outputs, y)
}

// ports names the tensors for a signature, which needs distinct names.
func (b *builder) ports(kind string, tensors []int32) []schema.Port {
	var ports []schema.Port
	taken := map[string]bool{}
	for i, t := range tensors {
		name := cmp.Or(b.graph.Tensors[t].Name, kind)
		for taken[name] {
			name = fmt.Sprint(name, "_", i)
		}
		taken[name] = true
		ports = append(ports, schema.Port{Name: name, Tensor: t})
	}
	return ports
}

// takesIndices reports whether one of a layer's tensors may be plain int32.
func takesIndices(l *integer.Layer, t *integer.Tensor) bool {
	switch whole := t.Scale == 1 && t.Zero == 0; l.Op.(type) {
	case *integer.Reshape, *integer.Take, *integer.Transpose, *integer.Pad:
		return whole
	case *integer.Lookup, *integer.Requantize:
		return whole && t != l.Output
	}
	return false
}

func (b *builder) layer(l *integer.Layer) error {
	x, y := l.Inputs[0], l.Output
	_, reshapes := l.Op.(*integer.Reshape)
	for _, t := range append([]*integer.Tensor{y}, l.Inputs...) {
		switch {
		case t.Type == integer.Int32 && !takesIndices(l, t) || t.Type == integer.Int16 && t.Zero != 0:
			return fmt.Errorf("want int8 codes, or int16 with a zero point of 0, got %v with %d", t.Type, t.Zero)
		case len(t.Shape) > maxAxes && !reshapes:
			return fmt.Errorf("want at most %d axes, got shape %v", maxAxes, t.Shape)
		}
	}
	switch op := l.Op.(type) {
	case *integer.Conv:
		return b.conv(y, x, op)
	case *integer.Dense:
		return b.dense(y, x, op)
	case *integer.MaxPool:
		return b.pool(y, x, schema.MaxPool2D, op.Window)
	case *integer.AveragePool:
		return b.pool(y, x, schema.AveragePool2D, op.Window)
	case *integer.Add:
		return b.sum(y, x, l.Inputs[1], op)
	case *integer.Mul:
		return b.product(y, x, l.Inputs[1], op)
	case *integer.Softmax, *integer.Softmax16:
		return b.softmax(y, x, op)
	case *integer.Requantize:
		return b.requantize(y, x, op)
	case *integer.MatMul:
		return b.matMul(y, x, l.Inputs[1], op)
	case *integer.Recurrent:
		return b.recurrent(l, op)
	case *integer.Standardize:
		b.standardize(y, x, op)
	case *integer.Lookup:
		b.lookUpRows(y, x, op)
	case *integer.Extremum:
		b.extremum(y, x, l.Inputs[1], op.Minimum)
	case *integer.Table:
		return b.function(y, x, op)
	case *integer.Reshape:
		b.reshape(y, x)
	case *integer.Pad:
		b.pad(y, x, op.Amounts, x.Zero)
	case *integer.Transpose:
		b.transpose(y, x, op.Order)
	case *integer.Take:
		if !b.enlarged(y, x, op) {
			b.take(y, x, op.Axis, op.Indices)
		}
	case *integer.Concat:
		b.concat(y, l.Inputs, op.Axis)
	default:
		return fmt.Errorf("TFLite has no operator for %T", op)
	}
	return nil
}
