package floatmodel

import (
	"slices"

	"github.com/go-qat/qat/convert/internal/importer"
	"github.com/go-qat/qat/convert/tflite/internal/dataflow"
	"github.com/go-qat/qat/convert/tflite/internal/schema"
)

// These operators mostly give constants, such as the shapes that TensorFlow derives from tensors.

func zero() value { return value{Constant: importer.Scalar(0)} }

// weights reads the plain form of float16 or sparse weights.
func (r *reader) weights(n *dataflow.Node) value { return value{Constant: r.constant(n.Inputs[0])} }

func (r *reader) shape(n *dataflow.Node) value {
	shape := n.Inputs[0].Shape
	return value{Constant: importer.Integers([]int{len(shape)}, shape)}
}

func (r *reader) fill(n *dataflow.Node) value {
	return r.Expand(r.operand(n.Inputs[0]), n.Outputs[0].Shape)
}

func (r *reader) zerosLike(n *dataflow.Node) value { return r.Expand(zero(), n.Inputs[0].Shape) }

func (r *reader) sequence(n *dataflow.Node) value {
	return r.Sequence(r.constant(n.Inputs[0]), r.constant(n.Inputs[1]), r.constant(n.Inputs[2]))
}

// folded returns the operator that applies a function to two constants.
func folded(f func(x, y float64) float64) operator {
	return operator{2, func(r *reader, n *dataflow.Node) value {
		return r.FoldPair(f, r.constant(n.Inputs[0]), r.constant(n.Inputs[1]))
	}}
}

func comparison(c importer.Comparison) operator {
	return operator{2, func(r *reader, n *dataflow.Node) value {
		return r.Compare(c, r.operand(n.Inputs[0]), r.operand(n.Inputs[1]))
	}}
}

func (r *reader) not(n *dataflow.Node) value {
	return r.Compare(importer.Equal, r.operand(n.Inputs[0]), zero())
}

func (r *reader) choose(n *dataflow.Node) value {
	condition, chosen := n.Inputs[0], n.Inputs[1]
	if n.Op == schema.Select && condition.Size() > 1 && !slices.Equal(condition.Shape, chosen.Shape) {
		r.Fail("want a condition of shape %v, got %v", chosen.Shape, condition.Shape)
	}
	return r.Select(r.operand(condition), r.operand(chosen), r.operand(n.Inputs[2]))
}
