package floatmodel

import (
	"math"
	"slices"

	"github.com/go-qat/qat/convert/internal/importer"
	"github.com/go-qat/qat/internal/shapes"
)

type value = importer.Value

// An operator reads the current node, and returns its first output.
type operator func(*reader) value

var operators = map[string]operator{
	"Conv":               (*reader).conv,
	"ConvTranspose":      (*reader).convTranspose,
	"Gemm":               (*reader).gemm,
	"MatMul":             func(r *reader) value { return r.MatMul(r.tensor(0), r.numbers(1)) },
	"BatchNormalization": (*reader).batchNorm,

	"MaxPool":           (*reader).maxPool,
	"AveragePool":       (*reader).averagePool,
	"GlobalAveragePool": globalPool(importer.Mean),
	"GlobalMaxPool":     globalPool(importer.Max),
	"ReduceMean":        reduction(importer.Mean),
	"ReduceMax":         reduction(importer.Max),

	"Add": arithmetic(importer.Add),
	"Sub": arithmetic(importer.Sub),
	"Mul": arithmetic(importer.Mul),
	"Div": arithmetic(importer.Div),

	"Relu":        func(r *reader) value { return r.Clamp(r.tensor(0), 0, math.MaxFloat32) },
	"LeakyRelu":   func(r *reader) value { return r.LeakyReLU(r.tensor(0), r.float("alpha", 0.01)) },
	"PRelu":       func(r *reader) value { return r.PReLU(r.tensor(0), r.numbers(1)) },
	"Elu":         func(r *reader) value { return r.ELU(r.tensor(0), r.float("alpha", 1)) },
	"Erf":         func(r *reader) value { return r.Erf(r.tensor(0)) },
	"Clip":        (*reader).clip,
	"HardSigmoid": (*reader).hardSigmoid,
	"Gelu":        (*reader).gelu,
	"Softmax":     softmax((*importer.Builder).Softmax),
	"LogSoftmax":  softmax((*importer.Builder).LogSoftmax),
	"Sigmoid":     activation("sigmoid"),
	"Tanh":        activation("tanh"),
	"HardSwish":   activation("hard_silu"),
	"Softplus":    activation("softplus"),
	"Mish":        activation("mish"),
	"Exp":         activation("exponential"),

	"Identity":  func(r *reader) value { return r.operand(0) },
	"Dropout":   (*reader).dropout,
	"Concat":    (*reader).concat,
	"Flatten":   (*reader).flatten,
	"Reshape":   (*reader).reshape,
	"Transpose": (*reader).transpose,
	"Squeeze":   (*reader).squeeze,
	"Unsqueeze": (*reader).unsqueeze,
	"Slice":     (*reader).slice,
	"Split":     (*reader).split,
	"Gather":    (*reader).gather,
	"Pad":       (*reader).pad,
	"Resize":    (*reader).resize,

	"Cast":            (*reader).cast,
	"Constant":        (*reader).constantNode,
	"ConstantOfShape": (*reader).constantOfShape,
	"Shape":           (*reader).shape,
}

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
	lo, hi := r.number("min", 1, -math.MaxFloat32), r.number("max", 2, math.MaxFloat32)
	return r.Clamp(r.tensor(0), max(min(lo, hi), -math.MaxFloat32), min(hi, math.MaxFloat32))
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
	x, w, c := r.tensor(0), r.numbers(1), r.numbers(2)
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

func (r *reader) batchNorm() value {
	r.irrelevant("is_test") // as the outputs tell
	statistics := slices.ContainsFunc(r.outputs[min(1, len(r.outputs)):], func(name string) bool { return name != "" })
	if r.flag("training_mode", 0) || statistics || !r.flag("spatial", 1) {
		r.Fail("want it in inference, with statistics for each channel")
	}
	return r.BatchNorm(r.tensor(0), 1, importer.Norm{
		Scale: r.numbers(1).Values, Offset: r.numbers(2).Values,
		Mean: r.numbers(3).Values, Variance: r.numbers(4).Values,
		Epsilon: r.float("epsilon", 1e-5), Momentum: r.float("momentum", 0.9),
	})
}

func (r *reader) dropout() value {
	r.irrelevant("seed", "is_test")
	ratio, training := r.number("ratio", 1, 0.5), slices.Contains(r.numbers(2).Values, 1)
	if training && ratio != 0 {
		r.Fail("want it in inference, got training_mode")
	}
	return r.operand(0)
}
