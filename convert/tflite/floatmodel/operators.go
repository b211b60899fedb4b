package floatmodel

import (
	"slices"

	"github.com/go-qat/qat/convert/tflite/internal/dataflow"
	"github.com/go-qat/qat/convert/tflite/internal/schema"
	"github.com/go-qat/qat/layers"
)

// An operator is how to read one kind of node.
type operator struct {
	inputs int // that it cannot do without
	read   func(r *reader, n *dataflow.Node)
}

var operators = map[schema.Builtin]operator{
	schema.Conv2D: {2, (*reader).conv}, schema.DepthwiseConv2D: {2, (*reader).conv}, schema.FullyConnected: {2, (*reader).dense},
	schema.TransposeConv: {2, (*reader).transposeConv}, schema.SequenceLSTM: {1, (*reader).lstm},
	schema.Dequantize: {1, (*reader).dequantize}, schema.Prelu: {2, (*reader).prelu},
	schema.EmbeddingLookup: {2, (*reader).lookUp}, schema.Cast: {1, (*reader).cast},

	schema.MaxPool2D: {1, (*reader).pool}, schema.AveragePool2D: {1, (*reader).pool},
	schema.Mean: {2, (*reader).reduce}, schema.Sum: {2, (*reader).reduce}, schema.ReduceMax: {2, (*reader).reduce},

	schema.Add: {2, (*reader).binary}, schema.Sub: {2, (*reader).binary}, schema.Mul: {2, (*reader).binary},
	schema.Maximum: {2, (*reader).binary}, schema.Minimum: {2, (*reader).binary},
	schema.Softmax: {1, (*reader).softmax}, schema.LeakyRelu: {1, (*reader).leaky}, schema.Neg: {1, (*reader).negate},
	schema.Relu: activation("relu"), schema.Relu6: activation("relu6"), schema.Elu: activation("elu"), schema.Exp: activation("exponential"),
	schema.Logistic: activation("sigmoid"), schema.Tanh: activation("tanh"), schema.HardSwish: activation("hard_silu"),

	schema.Reshape: {1, (*reader).reshape}, schema.Squeeze: {1, (*reader).reshape}, schema.ExpandDims: {1, (*reader).reshape},
	schema.Gather: {2, (*reader).gather}, schema.Pad: {2, (*reader).pad}, schema.Transpose: {2, (*reader).transpose},
	schema.Concatenation: {1, (*reader).join}, schema.Pack: {1, (*reader).join},
	schema.Split: {2, (*reader).split}, schema.SplitV: {2, (*reader).split}, schema.Unpack: {1, (*reader).split},
	schema.Slice: {2, (*reader).pick}, schema.StridedSlice: {4, (*reader).pick}, schema.ReverseV2: {2, (*reader).pick},
	schema.Tile: {1, (*reader).pick}, schema.MirrorPad: {2, (*reader).pick}, schema.ResizeNearestNeighbor: {1, (*reader).pick},
}

func activation(name string) operator {
	return operator{1, func(r *reader, n *dataflow.Node) {
		r.finish(n, &layers.Activation{Activation: name}, r.operand(n.Inputs[0]))
	}}
}

func (r *reader) leaky(n *dataflow.Node) {
	var l layers.Layer = &layers.LeakyReLU{NegativeSlope: float64(n.Alpha)}
	if n.Alpha == 0 {
		l = &layers.ReLU{}
	}
	r.finish(n, l, r.operand(n.Inputs[0]))
}

func rescaling(scale, offset layers.Constant) *layers.Rescaling {
	return &layers.Rescaling{Scale: scale, Offset: offset}
}

func (r *reader) negate(n *dataflow.Node) {
	r.finish(n, rescaling(-1, nil), r.operand(n.Inputs[0]))
}

func (r *reader) softmax(n *dataflow.Node) {
	x := r.operand(n.Inputs[0])
	if n.Beta != 1 {
		x = r.apply(rescaling(float64(n.Beta), nil), x.shape, x)
	}
	r.finish(n, &layers.Softmax{}, x)
}

func (r *reader) dequantize(n *dataflow.Node) {
	if in, out := n.Inputs[0], n.Outputs[0]; in.Size() == out.Size() {
		r.halves[out] = in
	}
}

// raised returns the shape of v with the rank of the node's result.
func raised(v *dataflow.Value, n *dataflow.Node) []int {
	return append(slices.Repeat([]int{1}, len(n.Outputs[0].Sample())), v.Shape...)[len(v.Shape):]
}

func (r *reader) prelu(n *dataflow.Node) {
	l := new(layers.PReLU)
	for axis, length := range raised(n.Inputs[1], n) {
		if length == 1 {
			l.SharedAxes = append(l.SharedAxes, axis+1)
		}
	}
	r.weights[l] = [][]float32{r.constant(n.Inputs[1])}
	r.finish(n, l, r.operand(n.Inputs[0]))
}

func (r *reader) pool(n *dataflow.Node) {
	pool := &layers.MaxPooling2D{PoolSize: pair(n.Size), Strides: pair(n.Stride), Padding: padding(n)}
	var l layers.Layer = pool
	if n.Op == schema.AveragePool2D {
		l = (*layers.AveragePooling2D)(pool)
	}
	r.finish(n, l, r.operand(n.Inputs[0]))
}

func (r *reader) binary(n *dataflow.Node) {
	for i, v := range n.Inputs[:2] {
		if values := r.constant(v); values != nil {
			r.withConstant(n, r.operand(n.Inputs[1-i]), v, values)
			return
		}
	}
	l := layers.New(map[schema.Builtin]string{
		schema.Add: "Add", schema.Sub: "Subtract", schema.Mul: "Multiply", schema.Maximum: "Maximum", schema.Minimum: "Minimum",
	}[n.Op])
	p, q := n.Inputs[0], n.Inputs[1]
	r.finish(n, l, r.view(r.operand(p), raised(p, n)...), r.view(r.operand(q), raised(q, n)...))
}

// withConstant scales or offsets x by a constant that spans its last axes.
func (r *reader) withConstant(n *dataflow.Node, x tensor, v *dataflow.Value, values []float32) {
	shape := raised(v, n)
	for len(shape) > 0 && shape[0] == 1 {
		shape = shape[1:]
	}
	if len(shape) > len(x.shape) || !slices.Equal(shape, x.shape[len(x.shape)-len(shape):]) || n.Op == schema.Maximum || n.Op == schema.Minimum {
		r.fail("cannot combine shape %v with a constant of shape %v", x.shape, v.Shape)
		return
	}
	if len(shape) > 1 {
		x = r.view(x, dataflow.Size(x.shape)/len(values), len(values))
	}
	numbers, sign := make([]float64, len(values)), 1.0
	if n.Op == schema.Sub && v == n.Inputs[1] {
		sign = -1
	}
	for i, value := range values {
		numbers[i] = sign * float64(value)
	}
	l := rescaling(nil, numbers)
	switch {
	case n.Op == schema.Mul:
		l = rescaling(numbers, nil)
	case n.Op == schema.Sub && v == n.Inputs[0]:
		l = rescaling(-1, numbers)
	}
	r.define(n, n.Outputs[0], r.apply(l, x.shape, x))
}
