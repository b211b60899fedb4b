package floatmodel

import (
	"maps"
	"math"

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

// A group is the operators of one row in the manual's table.
type group struct {
	title     string
	operators table
}

type table = map[schema.Builtin]operator

var operators = table{}

func init() {
	for _, g := range groups() {
		maps.Copy(operators, g.operators)
	}
}

func groups() []group {
	return []group{{"Weighted", table{
		schema.Conv2D:          {2, (*reader).conv},
		schema.Conv3D:          {2, (*reader).conv3D},
		schema.DepthwiseConv2D: {2, (*reader).depthwise},
		schema.TransposeConv:   {2, (*reader).transposeConv},
		schema.Custom:          {3, (*reader).transposeConvBias},
		schema.FullyConnected:  {2, (*reader).dense},
		schema.BatchMatMul:     {2, (*reader).product},
		schema.SequenceLSTM:    {1, (*reader).lstm},
		schema.While:           {1, (*reader).loop},
		schema.EmbeddingLookup: {2, (*reader).lookUp},
		schema.SpaceToBatch:    {3, (*reader).spaceToBatch},
		schema.BatchToSpace:    {3, (*reader).batchToSpace},
	}}, {"Pools and reductions", table{
		schema.MaxPool2D:       pool((*importer.Builder).MaxPool),
		schema.AveragePool2D:   pool((*importer.Builder).AveragePool),
		schema.Mean:            reduction(importer.Mean),
		schema.Sum:             reduction(importer.Sum),
		schema.ReduceMax:       reduction(importer.Max),
		schema.ReduceMin:       reduction(importer.Min),
		schema.CumSum:          {2, (*reader).runningSum},
		schema.ReduceProd:      reduction(importer.Product),
		schema.L2Normalization: {1, (*reader).unitLength},
	}}, {"Arithmetic", table{
		schema.Add:               arithmetic(importer.Add),
		schema.Sub:               arithmetic(importer.Sub),
		schema.Mul:               arithmetic(importer.Mul),
		schema.Div:               arithmetic(importer.Div),
		schema.Maximum:           arithmetic(importer.Maximum),
		schema.Minimum:           arithmetic(importer.Minimum),
		schema.AddN:              {1, (*reader).sum},
		schema.SquaredDifference: {2, (*reader).squaredDifference},
		schema.Neg:               {1, (*reader).negate},
		schema.Pow:               {2, (*reader).pow},
		schema.Square:            power(2),
		schema.Sqrt:              power(0.5),
		schema.Rsqrt:             power(-0.5),
		schema.Abs:               function(importer.Abs),
		schema.Exp:               function(importer.Exp),
		schema.Log:               function(importer.Log),
		schema.Sin:               function(importer.Sin),
		schema.Cos:               function(importer.Cos),
	}}, {"Activations", table{
		schema.Softmax:    {1, (*reader).softmax},
		schema.LeakyRelu:  {1, (*reader).leaky},
		schema.Prelu:      {2, (*reader).prelu},
		schema.Gelu:       {1, (*reader).gelu},
		schema.Relu0To1:   {1, func(r *reader, n *dataflow.Node) value { return r.Clamp(r.tensor(n.Inputs[0]), 0, 1) }},
		schema.LogSoftmax: {1, func(r *reader, n *dataflow.Node) value { return r.LogSoftmax(r.tensor(n.Inputs[0]), -1) }},
		schema.Relu:       activation("relu"),
		schema.Relu6:      activation("relu6"),
		schema.ReluN1To1:  activation("hard_tanh"),
		schema.Elu:        activation("elu"),
		schema.Logistic:   activation("sigmoid"),
		schema.Tanh:       activation("tanh"),
		schema.HardSwish:  activation("hard_silu"),
	}}, {"Shapes", table{
		schema.Cast:                  {1, (*reader).cast},
		schema.Reshape:               {1, (*reader).reshape},
		schema.Squeeze:               {1, (*reader).reshape},
		schema.ExpandDims:            {1, (*reader).reshape},
		schema.Transpose:             {2, (*reader).transpose},
		schema.Pad:                   {2, (*reader).pad},
		schema.PadV2:                 {3, (*reader).pad},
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
		schema.ResizeBilinear:        {1, (*reader).bilinear},
		schema.BroadcastTo:           {2, (*reader).broadcast},
		schema.DepthToSpace:          {1, (*reader).depthToSpace},
		schema.SpaceToDepth:          {1, (*reader).spaceToDepth},
	}}, {"Mostly for constants", table{
		schema.Dequantize:   {1, (*reader).weights},
		schema.Densify:      {1, (*reader).weights},
		schema.Shape:        {1, (*reader).shape},
		schema.Fill:         {1, (*reader).fill},
		schema.ZerosLike:    {1, (*reader).zerosLike},
		schema.Range:        {3, (*reader).sequence},
		schema.FloorDiv:     folded(func(x, y float64) float64 { return math.Floor(x / y) }),
		schema.FloorMod:     folded(func(x, y float64) float64 { return x - y*math.Floor(x/y) }),
		schema.Floor:        function(importer.Floor),
		schema.Ceil:         function(importer.Ceil),
		schema.Equal:        comparison(importer.Equal),
		schema.NotEqual:     comparison(importer.NotEqual),
		schema.Less:         comparison(importer.Less),
		schema.LessEqual:    comparison(importer.LessEqual),
		schema.Greater:      comparison(importer.Greater),
		schema.GreaterEqual: comparison(importer.GreaterEqual),
		schema.LogicalAnd:   folded(math.Min),
		schema.LogicalNot:   {1, (*reader).not},
		schema.Select:       {3, (*reader).choose},
		schema.SelectV2:     {3, (*reader).choose},
	}}}
}
