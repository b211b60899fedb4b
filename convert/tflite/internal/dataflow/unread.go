package dataflow

import (
	"errors"
	"fmt"
	"slices"

	"github.com/go-qat/qat/convert/tflite/internal/schema"
)

// A usage is what the readers use of one kind of node.
type usage struct {
	operands int // at most, without one that states the output's shape
	options  schema.OptionsKind
}

// usages has the operators that take more than one operand, or options with fields.
var usages = map[schema.Builtin]usage{
	schema.Conv2D:          {3, schema.ConvOptions},
	schema.DepthwiseConv2D: {3, schema.DepthwiseOptions},
	schema.TransposeConv:   {3, schema.TransposeConvOptions},
	schema.FullyConnected:  {3, schema.DenseOptions},
	schema.SequenceLSTM:    {24, schema.LSTMOptions},
	schema.BatchMatMul:     {2, schema.BatchMatMulOptions},
	schema.EmbeddingLookup: {2, 0},
	schema.Conv3D:          {3, schema.Conv3DOptions},
	schema.While:           {maxLength, schema.WhileOptions},
	schema.Custom:          {3, 0},

	schema.MaxPool2D:             {1, schema.PoolOptions},
	schema.AveragePool2D:         {1, schema.PoolOptions},
	schema.Mean:                  {2, schema.ReducerOptions},
	schema.Sum:                   {2, schema.ReducerOptions},
	schema.ReduceMax:             {2, schema.ReducerOptions},
	schema.ReduceMin:             {2, schema.ReducerOptions},
	schema.ReduceProd:            {2, schema.ReducerOptions},
	schema.CumSum:                {2, schema.CumSumOptions},
	schema.L2Normalization:       {1, schema.L2NormOptions},
	schema.ResizeBilinear:        {1, schema.BilinearOptions},
	schema.ResizeNearestNeighbor: {1, schema.NearestOptions},

	schema.Add:       {2, schema.AddOptions},
	schema.Sub:       {2, schema.SubOptions},
	schema.Mul:       {2, schema.MulOptions},
	schema.Div:       {2, schema.DivOptions},
	schema.Maximum:   {2, 0},
	schema.Minimum:   {2, 0},
	schema.Prelu:     {2, 0},
	schema.Softmax:   {1, schema.SoftmaxOptions},
	schema.LeakyRelu: {1, schema.LeakyOptions},
	schema.Cast:      {1, schema.CastOptions},
	schema.Gelu:      {1, schema.GeluOptions},
	schema.AddN:      {maxLength, 0},

	schema.SquaredDifference: {2, 0}, schema.Pow: {2, 0}, schema.FloorDiv: {2, 0}, schema.FloorMod: {2, 0},
	schema.Equal: {2, 0}, schema.NotEqual: {2, 0}, schema.Less: {2, 0}, schema.LessEqual: {2, 0},
	schema.Greater: {2, 0}, schema.GreaterEqual: {2, 0}, schema.Select: {3, 0}, schema.SelectV2: {3, 0},
	schema.Range: {3, 0}, schema.BroadcastTo: {2, 0}, schema.SpaceToBatch: {3, 0}, schema.BatchToSpace: {3, 0},
	schema.LogicalAnd: {2, 0}, schema.Shape: {1, schema.ShapeOptions},

	schema.Reshape:       {1, schema.ReshapeOptions},
	schema.Squeeze:       {1, schema.SqueezeOptions},
	schema.Pad:           {2, 0},
	schema.PadV2:         {3, 0},
	schema.MirrorPad:     {2, schema.MirrorOptions},
	schema.Transpose:     {2, 0},
	schema.Gather:        {2, schema.GatherOptions},
	schema.Concatenation: {maxLength, schema.ConcatOptions},
	schema.Pack:          {maxLength, schema.PackOptions},
	schema.Split:         {2, schema.SplitOptions},
	schema.SplitV:        {2, schema.SplitVOptions},
	schema.Unpack:        {1, schema.UnpackOptions},
	schema.SpaceToDepth:  {1, schema.SpaceToDepthOptions},
	schema.DepthToSpace:  {1, schema.DepthToSpaceOptions},
	schema.Slice:         {3, 0},
	schema.StridedSlice:  {4, schema.SliceOptions},
	schema.ReverseV2:     {2, 0},
}

// Unread returns an error if the node says something that a reader of its
// operator would pass over: an operand, an output or an option too many, or an
// operand that contradicts the stored shape by which the readers go. The node has
// the operands that its operator needs.
func (n *Node) Unread() error {
	u := usages[n.Op]
	most := min(max(u.operands, 1), len(n.Inputs))
	extra := slices.IndexFunc(n.Inputs[most:], func(v *Value) bool { return v != nil })
	cuts := n.Op == schema.Split || n.Op == schema.SplitV || n.Op == schema.Unpack
	switch {
	case extra >= 0:
		return fmt.Errorf("its operand %q is not supported", n.Inputs[most+extra].Name)
	case len(n.Outputs) > 1 && !cuts && n.Op != schema.While:
		return fmt.Errorf("want 1 output, got %d", len(n.Outputs))
	case n.Options.Kind != u.options && n.HasFields():
		return fmt.Errorf("want options of type %d, got those of another operator, of type %d", u.options, n.Options.Kind)
	case n.UnknownField != 0:
		return fmt.Errorf("field %d of its options is not supported", n.UnknownField)
	case n.Shuffled:
		return errors.New("cannot read shuffled weights")
	case n.BatchDims != 0:
		return fmt.Errorf("want batch_dims of 0, got %d", n.BatchDims)
	case n.Op == schema.DepthwiseConv2D && n.DepthMultiplier != 0 &&
		n.Inputs[0].Channels()*int(n.DepthMultiplier) != n.Outputs[0].Channels():
		return fmt.Errorf("a depth multiplier of %d does not take shape %v to %v",
			n.DepthMultiplier, n.Inputs[0].Shape, n.Outputs[0].Shape)
	}
	return n.checkShape()
}

// Channels returns the length of the last axis.
func (v *Value) Channels() int { return v.Sample()[len(v.Sample())-1] }

// checkShape compares the stored shape of the output with what the node states.
func (n *Node) checkShape() error {
	x, y := n.Inputs[0].Shape, n.Outputs[0].Shape
	stated := n.stated.Integers()
	var stored []int // what it would state for that shape; −1 stands for any size
	switch n.Op {
	case schema.Reshape:
		stored = y
		if stated == nil && len(n.Shape) > 0 && !n.computed {
			stated = widen[int32](schema.Bytes(n.Shape))
		}
	case schema.TransposeConv, schema.Fill:
		stored = y
	case schema.ResizeBilinear, schema.ResizeNearestNeighbor:
		stored = y[min(1, len(y)):min(3, len(y))]
	case schema.Tile:
		for axis := range min(len(x), len(y)) {
			if y[axis]%x[axis] == 0 {
				stored = append(stored, y[axis]/x[axis])
			}
		}
	case schema.Slice:
		stored, stated = y, n.Input(2).Integers()
		if stated == nil {
			return n.checkFixed()
		}
	case schema.SplitV:
		_, _, cuts, err := n.Cuts()
		if err != nil {
			return err
		}
		for _, cut := range cuts {
			stored = append(stored, len(cut))
		}
		if len(stated) == len(stored)+1 { // the node comes without an empty rest
			stored = append(stored, 0)
		}
	default:
		return nil
	}
	if n.computed && n.Op != schema.Reshape { // whose size would show a placeholder
		return n.checkFixed()
	}
	if stated != nil && !slices.EqualFunc(stated, stored, func(a int64, b int) bool { return a == -1 || a == int64(b) }) {
		return fmt.Errorf("it states the sizes %v, but its output is stored with shape %v",
			stated[:min(len(stated), 2*maxRank)], y)
	}
	return nil
}

// checkFixed returns an error if an output's stored shape is only a placeholder.
func (n *Node) checkFixed() error {
	for _, v := range n.Outputs {
		if v.open {
			return fmt.Errorf("the shape of %q is only known at run time: "+
				"convert the model with fixed sizes and a batch size of 1", v.Name)
		}
	}
	return nil
}
