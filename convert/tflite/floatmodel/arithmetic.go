package floatmodel

import (
	"math"

	"github.com/go-qat/qat/convert/internal/importer"
	"github.com/go-qat/qat/convert/tflite/internal/dataflow"
)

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
			if reduced && (axis > 0 || in.Shape[0] > 1 || n.Outputs[0].Loose()) {
				axes = append(axes, axis)
			}
		}
		return r.Reduce(op, r.operand(in), axes, len(n.Outputs[0].Shape) == len(in.Shape))
	}}
}

func (r *reader) runningSum(n *dataflow.Node) value {
	x := r.tensor(n.Inputs[0])
	axis, err := n.Arguments(1, 1)
	if !r.OK(err) {
		return x
	}
	return r.RunningSum(x, axis[0], n.Exclusive, n.Reverse)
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

func (r *reader) negate(n *dataflow.Node) value { return r.Scale(r.operand(n.Inputs[0]), -1, 0) }

func (r *reader) softmax(n *dataflow.Node) value {
	x := r.tensor(n.Inputs[0])
	if n.Beta != 1 {
		x = r.Scale(x, float64(n.Beta), 0)
	}
	return r.Softmax(x, -1)
}

func function(f importer.Function) operator {
	return operator{1, func(r *reader, n *dataflow.Node) value { return r.Function(f, r.operand(n.Inputs[0])) }}
}

func power(exponent float64) operator {
	return operator{1, func(r *reader, n *dataflow.Node) value { return r.Power(r.operand(n.Inputs[0]), exponent) }}
}

func (r *reader) pow(n *dataflow.Node) value {
	return r.Pow(r.operand(n.Inputs[0]), r.operand(n.Inputs[1]))
}

func (r *reader) squaredDifference(n *dataflow.Node) value {
	return r.Power(r.Combine(importer.Sub, r.operand(n.Inputs[0]), r.operand(n.Inputs[1])), 2)
}

func (r *reader) sum(n *dataflow.Node) value {
	y := r.operand(n.Inputs[0])
	for _, v := range n.Inputs[1:] {
		y = r.Result(r.Combine(importer.Add, y, r.operand(v)))
	}
	return y
}

func (r *reader) gelu(n *dataflow.Node) value {
	if n.Approximate {
		return r.ApproximateGELU(r.tensor(n.Inputs[0]))
	}
	return r.Activation("gelu", r.tensor(n.Inputs[0]))
}

func (r *reader) unitLength(n *dataflow.Node) value {
	const shortest = 1e-6 // to which the runtime raises a length
	x := r.tensor(n.Inputs[0])
	length := r.Power(r.Reduce(importer.Sum, r.Power(x, 2), []int{-1}, true), 0.5)
	return r.Combine(importer.Div, x, r.Clamp(length, shortest, math.MaxFloat32))
}

func (r *reader) product(n *dataflow.Node) value {
	p, q := r.operand(n.Inputs[0]), r.operand(n.Inputs[1])
	if n.TransposeFirst {
		p = r.Swap(p)
	}
	if n.TransposeSecond {
		q = r.Swap(q)
	}
	return r.Product(p, q)
}
