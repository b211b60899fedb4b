package floatmodel

import (
	"math"
	"slices"

	"github.com/go-qat/qat/convert/internal/importer"
	"github.com/go-qat/qat/convert/onnx/internal/wire"
	"github.com/go-qat/qat/internal/shapes"
)

func activation(name string) operator {
	return func(r *reader) value { return r.Activation(name, r.tensor(0)) }
}

func arithmetic(op importer.Binary) operator {
	return func(r *reader) value {
		r.irrelevant("broadcast") // without an axis, the first opsets' is NumPy's
		return r.Combine(op, r.operand(0), r.operand(1))
	}
}

func (r *reader) gelu() value {
	if r.choice("approximate", "none", "tanh") == "tanh" {
		return r.ApproximateGELU(r.tensor(0))
	}
	return r.Activation("gelu", r.tensor(0))
}

func (r *reader) hardSigmoid() value {
	return r.HardSigmoid(r.tensor(0), r.float("alpha", 0.2), r.float("beta", 0.5))
}

func (r *reader) clip() value {
	if r.values[r.name(1)].Computed() || r.values[r.name(2)].Computed() {
		x := r.operand(0)
		for i, op := range []importer.Binary{importer.Maximum, importer.Minimum} {
			if r.name(1+i) != "" {
				x = r.Combine(op, x, r.operand(1+i))
			}
		}
		return x
	}
	lo, hi := r.number("min", 1, -math.MaxFloat32), r.number("max", 2, math.MaxFloat32)
	return r.Clamp(r.operand(0), max(min(lo, hi), -math.MaxFloat32), min(hi, math.MaxFloat32))
}

func softmax(apply func(b *importer.Builder, x value, axis int) value) operator {
	return func(r *reader) value {
		x := r.tensor(0)
		if r.opset >= 13 {
			return apply(r.Builder, x, r.int("axis", -1))
		}
		// Earlier opsets take all the axes from that one as one.
		shape := r.Shape(x)
		axes := r.Axes([]int{r.int("axis", 1)}, len(shape))
		if r.Err() != nil {
			return x
		}
		axis := axes[0]
		if shapes.Size(shape[axis+1:]) == 1 || axis == 0 && r.Batch != 1 {
			return apply(r.Builder, x, axis)
		}
		flat := r.Reshape(x, append(shape[:axis:axis], shapes.Size(shape[axis:])))
		return r.Reshape(apply(r.Builder, flat, axis), shape)
	}
}

func (r *reader) gemm() value {
	r.irrelevant("broadcast")
	x, w, c := r.tensor(0), r.numbers(1), new(importer.Constant)
	adds := r.values[r.name(2)].Computed()
	if !adds {
		c = r.numbers(2)
	}
	transposed := r.flag("transA", 0)
	if transposed && r.Rank(x) != 2 || len(w.Shape) != 2 || len(c.Shape) > 2 {
		return r.refused("want matrices, got shapes %s, %v and %v", importer.Text(r.Shape(x)), w.Shape, c.Shape)
	}
	if transposed {
		x = r.Transpose(x, []int{1, 0})
	}
	if r.flag("transB", 0) {
		w = r.Reorder(w, 1, 0)
	}
	alpha, beta, units := r.float("alpha", 1), r.float("beta", 1), w.Shape[1]
	w = w.Map(func(v float32) float32 { return alpha * v })
	if adds {
		return r.Combine(importer.Add, r.Dense(x, w, nil), r.Scale(r.tensor(2), float64(beta), 0))
	}
	if c.Values == nil {
		return r.Dense(x, w, nil)
	}
	shape := importer.Raise(c.Shape, 2)
	if shape[0] != 1 || shape[1] != 1 && shape[1] != units {
		return r.refused("want the same %d biases for each row, got shape %v", units, c.Shape)
	}
	r.Spend(units)
	return r.Dense(x, w, c.Map(func(v float32) float32 { return beta * v }).Broadcast([]int{1, units}))
}

func (r *reader) dropout() value {
	r.irrelevant("seed", "is_test")
	ratio, training := r.number("ratio", 1, 0.5), slices.Contains(r.numbers(2).Values, 1)
	if training && ratio != 0 {
		r.Fail("want it in inference, got training_mode")
	}
	return r.operand(0)
}

func function(f importer.Function) operator {
	return func(r *reader) value { return r.Function(f, r.operand(0)) }
}

func variadic(op importer.Binary) operator {
	return func(r *reader) value {
		y := r.operand(0)
		for i := 1; i < len(r.inputs) && r.Err() == nil; i++ {
			y = r.Result(r.Combine(op, y, r.operand(i)))
		}
		return y
	}
}

func comparison(c importer.Comparison) operator {
	return func(r *reader) value {
		r.setType(wire.Bool)
		return r.Compare(c, r.operand(0), r.operand(1))
	}
}

func (r *reader) not() value {
	return r.Compare(importer.Equal, r.operand(0), value{Constant: importer.Scalar(0)})
}

func (r *reader) where() value {
	r.setType(r.types[r.name(1)])
	return r.Select(r.operand(0), r.operand(1), r.operand(2))
}

func (r *reader) selu() value {
	const alpha, gamma = 1.6732632, 1.050701
	a, g := r.float("alpha", alpha), r.float("gamma", gamma)
	if a == alpha && g == gamma {
		return r.Activation("selu", r.tensor(0))
	}
	return r.Scale(r.ELU(r.tensor(0), a), float64(g), 0)
}

func (r *reader) einsum() value {
	return r.Einsum(r.attribute("equation", wire.KindString).Text(wire.AttributeString), r.operand(0), r.operand(1))
}
