package kmodel

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/quantizers"
)

// Write exports a model that was frozen for the k210 target, or that [Read]
// returned. What the board cannot run is refused by layer name.
func Write(w io.Writer, m *integer.Model) error {
	f, err := Compile(m)
	if err != nil {
		return err
	}
	if f.MainBytes > boardBytes {
		return fmt.Errorf("its tensors need more than the K210's %d bytes: use a smaller input or fewer channels",
			boardBytes)
	}
	data, err := f.MarshalBinary()
	if err != nil {
		return err
	}
	need := len(data) + int(f.MainBytes)
	if need > boardBytes {
		return fmt.Errorf("the file and its working memory take %d bytes, and a K210 has %d: use a smaller model",
			need, boardBytes)
	}
	_, err = w.Write(data)
	return err
}

// Compile returns the file that [Write] writes.
func Compile(m *integer.Model) (*File, error) {
	if err := m.Validate(); err != nil {
		return nil, err
	}
	switch {
	case m.Target != target:
		return nil, fmt.Errorf("want a model of the %s target, got one of %s", target, m.Target)
	case len(m.States) > 0:
		return nil, fmt.Errorf("a kmodel cannot keep the state %q from one sample to the next", m.States[0].Input.Name)
	case len(m.Inputs) != 1 || len(m.Layers) == 0:
		return nil, fmt.Errorf("the K210's runtime takes one input and some layers, got %d and %d",
			len(m.Inputs), len(m.Layers))
	case !slices.ContainsFunc(m.Layers, func(l *integer.Layer) bool { _, ok := l.Op.(*integer.Emulated); return !ok }):
		return Parse(m.Layers[0].Op.(*integer.Emulated).File)
	}
	c := &compiler{codes: map[*integer.Tensor]*buffer{}, unshaped: map[*integer.Tensor]*integer.Tensor{}}
	if err := c.model(m); err != nil {
		return nil, err
	}
	if err := c.optimize(); err != nil {
		return nil, err
	}
	f, err := c.allocate()
	if err != nil {
		return nil, err
	}
	n := notes{Name: m.Name, Input: portOf(m.Inputs[0])}
	for _, t := range m.Outputs {
		n.Outputs = append(n.Outputs, portOf(t))
	}
	for _, node := range c.nodes {
		n.Layers = append(n.Layers, node.source.Name)
	}
	text, err := json.Marshal(n)
	f.Trailer = append([]byte(notesMark), text...)
	return f, err
}

// A compiler lowers each layer by itself, from main memory to main memory.
type compiler struct {
	graph
	layer *integer.Layer // being lowered
	codes map[*integer.Tensor]*buffer
	// unshaped maps the result of reshapes to the tensor that they began with.
	unshaped map[*integer.Tensor]*integer.Tensor
}

func (c *compiler) model(m *integer.Model) error {
	in := m.Inputs[0]
	c.layer = &integer.Layer{Name: in.Name}
	if err := c.enter(in); err != nil {
		return fmt.Errorf("input %q: %w", in.Name, err)
	}
	for _, l := range m.Layers {
		c.layer = l
		y, err := c.lower(l)
		if err != nil {
			return fmt.Errorf("layer %q: %w", l.Name, err)
		}
		c.codes[l.Output] = y
	}
	for _, t := range m.Outputs {
		c.layer = (&integer.Layer{Name: t.Name})
		if c.codes[t] == nil {
			return fmt.Errorf("output %q: %w", t.Name, errConstant)
		}
		c.outputs = append(c.outputs, c.dequantize(c.codes[t], t.Size(), affineOf(t.Format)))
	}
	return nil
}

var errConstant = errors.New("a kmodel cannot hold a constant operand: fold it into a convolution's bias")

// emit adds a layer, and returns its result.
func (c *compiler) emit(l Layer, in ...*buffer) *buffer {
	n := newNode(c.layer, l, in...)
	c.nodes = append(c.nodes, n)
	return n.result()
}

func (c *compiler) lower(l *integer.Layer) (*buffer, error) {
	var x []*buffer
	for _, t := range l.Inputs {
		x = append(x, c.codes[t])
		if t.Constant != nil {
			return nil, errConstant
		}
	}
	if l.Output.Type != integer.Int8 {
		return nil, fmt.Errorf("the K210 has 8-bit activations, got %v", l.Output.Type)
	}
	switch op := l.Op.(type) {
	case *integer.Conv:
		return c.conv(op, x[0])
	case *integer.Dense:
		return c.dense(op)
	case *integer.Add:
		return c.add(x[0], x[1])
	case *integer.MaxPool:
		return c.maxPool(op, x[0])
	case *integer.Table:
		return c.table(x[0], func(code int32) int32 { return op.Codes[code+128] }), nil
	case *integer.Softmax:
		return c.softmax(x[0])
	case *integer.Concat:
		return c.concat(op, x), nil
	case *integer.Reshape:
		return c.reshape(l.Inputs[0], l.Output), nil
	case *integer.Pad:
		return c.padTensor(op, x[0])
	case *integer.Take:
		return c.take(op, x[0])
	case *integer.AveragePool:
		return nil, errors.New("the K210 rounds a padded average pool otherwise: use valid padding, or a max pool")
	case *integer.Transpose:
		return nil, errors.New("the K210 cannot permute axes: keep the channels last")
	case *integer.Emulated:
		return nil, errors.New("a kmodel that was read can only be written whole")
	}
	return nil, errors.New("the K210 merges tensors only by adding and concatenating: use Add or Concatenate")
}

const target = "k210"

// shapeOf returns the image that holds a tensor on the board.
func shapeOf(t *integer.Tensor) Shape {
	s := Shape{1, 1, uint32(t.Channels())}
	rank := len(t.Shape)
	if rank > 1 {
		s.Width = uint32(t.Shape[rank-2])
		s.Height = uint32(t.Size() / s.size())
	}
	return s
}

// zeroOf returns the board's code for zero.
func zeroOf(f quantizers.Format) int32 { return f.Zero + 128 }

func affineOf(f quantizers.Format) Affine { return Affine{f.Scale, -float32(zeroOf(f)) * f.Scale} }

var mainOutput = Unary{Flags: toMain}

func elementwise(count uint32) Elementwise { return Elementwise{mainOutput, count} }
