package floatmodel

import (
	"github.com/go-qat/qat/convert/internal/importer"
	"github.com/go-qat/qat/convert/tflite/internal/dataflow"
	"github.com/go-qat/qat/convert/tflite/internal/schema"
)

// An operator is how to read one kind of node.
type operator struct {
	inputs int // that it cannot do without
	// read returns the node's first output in any shape of its size, before any fused activation.
	read func(r *reader, n *dataflow.Node) value
}

var operators = map[schema.Builtin]operator{
	schema.Conv2D:          {2, (*reader).conv},
	schema.DepthwiseConv2D: {2, (*reader).depthwise},
	schema.TransposeConv:   {2, (*reader).transposeConv},
	schema.FullyConnected:  {2, (*reader).dense},
	schema.SequenceLSTM:    {1, (*reader).lstm},
	schema.EmbeddingLookup: {2, (*reader).lookUp},
	schema.Dequantize:      {1, (*reader).dequantize},
	schema.Cast:            {1, (*reader).cast},

	schema.MaxPool2D:     pool((*importer.Builder).MaxPool),
	schema.AveragePool2D: pool((*importer.Builder).AveragePool),
	schema.Mean:          reduction(importer.Mean),
	schema.Sum:           reduction(importer.Sum),
	schema.ReduceMax:     reduction(importer.Max),

	schema.Add:     arithmetic(importer.Add),
	schema.Sub:     arithmetic(importer.Sub),
	schema.Mul:     arithmetic(importer.Mul),
	schema.Maximum: arithmetic(importer.Maximum),
	schema.Minimum: arithmetic(importer.Minimum),

	schema.Softmax:   {1, (*reader).softmax},
	schema.LeakyRelu: {1, (*reader).leaky},
	schema.Prelu:     {2, (*reader).prelu},
	schema.Neg:       {1, (*reader).negate},
	schema.Relu:      activation("relu"),
	schema.Relu6:     activation("relu6"),
	schema.Elu:       activation("elu"),
	schema.Exp:       activation("exponential"),
	schema.Logistic:  activation("sigmoid"),
	schema.Tanh:      activation("tanh"),
	schema.HardSwish: activation("hard_silu"),

	schema.Reshape:               {1, (*reader).reshape},
	schema.Squeeze:               {1, (*reader).reshape},
	schema.ExpandDims:            {1, (*reader).reshape},
	schema.Transpose:             {2, (*reader).transpose},
	schema.Pad:                   {2, (*reader).pad},
	schema.Gather:                {2, (*reader).gather},
	schema.Concatenation:         {1, (*reader).join},
	schema.Pack:                  {1, (*reader).join},
	schema.Split:                 {2, (*reader).split},
	schema.SplitV:                {2, (*reader).split},
	schema.Unpack:                {1, (*reader).split},
	schema.Slice:                 {2, (*reader).pick},
	schema.StridedSlice:          {4, (*reader).pick},
	schema.ReverseV2:             {2, (*reader).pick},
	schema.Tile:                  {1, (*reader).pick},
	schema.MirrorPad:             {2, (*reader).pick},
	schema.ResizeNearestNeighbor: {1, (*reader).pick},
}

func activation(name string) operator {
	return operator{1, func(r *reader, n *dataflow.Node) value { return r.Activation(name, r.tensor(n.Inputs[0])) }}
}

func arithmetic(op importer.Binary) operator {
	return operator{2, func(r *reader, n *dataflow.Node) value {
		return r.Combine(op, r.operand(n.Inputs[0]), r.operand(n.Inputs[1]))
	}}
}

func pool(apply func(*importer.Builder, value, importer.Pool) value) operator {
	return operator{1, func(r *reader, n *dataflow.Node) value {
		w := window(n)
		w.Size = pair(n.Size)
		return apply(r.Builder, r.tensor(n.Inputs[0]), importer.Pool{Window: w})
	}}
}

func reduction(op importer.Reduction) operator {
	return operator{2, func(r *reader, n *dataflow.Node) value {
		in := n.Inputs[0]
		listed, err := n.Axes(1, len(in.Shape))
		r.OK(err)
		var axes []int
		for axis, reduced := range listed {
			if reduced && (axis > 0 || in.Shape[0] > 1) {
				axes = append(axes, axis)
			}
		}
		return r.Reduce(op, r.tensor(in), axes, len(n.Outputs[0].Shape) == len(in.Shape))
	}}
}

func (r *reader) leaky(n *dataflow.Node) value {
	if n.Alpha == 0 {
		return r.Activation("relu", r.tensor(n.Inputs[0]))
	}
	return r.LeakyReLU(r.tensor(n.Inputs[0]), n.Alpha)
}

func (r *reader) prelu(n *dataflow.Node) value {
	return r.PReLU(r.tensor(n.Inputs[0]), r.constant(n.Inputs[1]))
}

func (r *reader) negate(n *dataflow.Node) value { return r.Scale(r.tensor(n.Inputs[0]), -1, 0) }

func (r *reader) softmax(n *dataflow.Node) value {
	x := r.tensor(n.Inputs[0])
	if n.Beta != 1 {
		x = r.Scale(x, float64(n.Beta), 0)
	}
	return r.Softmax(x, -1)
}

// dequantize reads the float32 form of float16 weights.
func (r *reader) dequantize(n *dataflow.Node) value { return value{Constant: r.constant(n.Inputs[0])} }
