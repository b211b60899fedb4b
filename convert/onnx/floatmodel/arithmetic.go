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

func (r *reader) runningSum() value {
	return r.RunningSum(r.tensor(0), int(r.number("axis", 1, 0)), r.flag("exclusive", 0), r.flag("reverse", 0))
}

func (r *reader) gemm() value {
	r.irrelevant("broadcast")
	matrix := func(i int, flag string) value {
		x, transposed := r.operand(i), r.flag(flag, 0)
		if r.Rank(x) != 2 && (transposed || i > 0) {
			return r.refused("want matrices, got shape %s", importer.Text(r.Shape(x)))
		}
		if transposed {
			return r.Swap(x)
		}
		return x
	}
	x, w, c := matrix(0, "transA"), matrix(1, "transB"), value{Constant: new(importer.Constant)}
	alpha, beta := float64(r.float("alpha", 1)), float64(r.float("beta", 1))
	if r.name(2) != "" {
		c = r.Scale(r.operand(2), beta, 0)
	}
	if r.Err() != nil {
		return importer.Placeholder()
	}
	if w.Constant != nil && alpha != 1 {
		w, alpha = r.Scale(w, alpha, 0), 1
	}
	// Usually it is one dense layer, whose bias is a row.
	units, row := r.Shape(w)[1], importer.Raise(r.Shape(c), 2)
	isRow := len(row) == 2 && row[0] == 1 && (row[1] == 1 || row[1] == units)
	if x.Computed() && w.Constant != nil && c.Constant != nil && isRow {
		if r.name(2) == "" || !r.Spend(units) {
			return r.Dense(x, w.Constant, nil)
		}
		return r.Dense(x, w.Constant, c.Constant.Broadcast([]int{1, units}))
	}
	y := r.Scale(r.Result(r.Product(x, w)), alpha, 0)
	if r.name(2) == "" {
		return y
	}
	return r.Combine(importer.Add, y, c)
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
