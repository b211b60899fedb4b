package floatmodel

import (
	"math"
	"slices"

	"github.com/go-qat/qat/internal/kernel"
	"github.com/go-qat/qat/layers"
)

var operators = map[string]func(*reader){
	"Conv": (*reader).conv, "ConvTranspose": (*reader).convTranspose, "Gemm": (*reader).dense, "MatMul": (*reader).dense,
	"BatchNormalization": (*reader).batchNorm, "Pad": (*reader).padNode, "Resize": (*reader).resize,
	"MaxPool": (*reader).pool, "AveragePool": (*reader).pool,
	"GlobalAveragePool": (*reader).globalPool, "GlobalMaxPool": (*reader).globalPool,
	"ReduceMean": (*reader).globalPool, "ReduceMax": (*reader).globalPool,

	"Add": (*reader).arithmetic, "Sub": (*reader).arithmetic, "Mul": (*reader).arithmetic, "Div": (*reader).arithmetic,
	"Relu": (*reader).clip, "Clip": (*reader).clip, "LeakyRelu": (*reader).leaky, "Elu": (*reader).elu,
	"HardSigmoid": (*reader).hardSigmoid, "Gelu": (*reader).gelu, "Softmax": (*reader).softmax, "LogSoftmax": (*reader).softmax,
	"Sigmoid": activation("sigmoid"), "Tanh": activation("tanh"), "HardSwish": activation("hard_silu"),
	"Softplus": activation("softplus"), "Erf": (*reader).erf, "PRelu": (*reader).prelu,
	"Mish": activation("mish"), "Exp": activation("exponential"),

	"Concat": (*reader).concat, "Flatten": (*reader).flatten, "Reshape": (*reader).reshape, "Transpose": (*reader).transpose,
	"Squeeze": (*reader).squeeze, "Unsqueeze": (*reader).unsqueeze, "Slice": (*reader).slice, "Split": (*reader).split,
	"Identity": (*reader).identity, "Dropout": (*reader).identity, "Cast": (*reader).cast,
	"Constant": (*reader).constantNode, "Shape": (*reader).shape, "Gather": (*reader).gather, "ConstantOfShape": (*reader).filled,
}

func activation(name string) func(*reader) {
	return func(r *reader) {
		x := r.tensor(0)
		y := r.apply(&layers.Activation{Activation: name}, x)
		y.form = form{x.Tensor, name, 1, 0}
		r.define(y)
	}
}

func (r *reader) prelu() {
	x, slopes := r.tensor(0), r.constant(1)
	l := &layers.PReLU{}
	if n := len(slopes.values); n != 1 && (n != x.shape[0] || len(slopes.shape) < len(x.shape) || slopes.shape[len(slopes.shape)-len(x.shape)] != n) {
		r.fail("want one slope, or one for each channel of shape %v, got shape %v", x.shape, slopes.shape)
	}
	for axis := range len(x.shape) - min(len(slopes.values)-1, 1) {
		l.SharedAxes = append(l.SharedAxes, axis+1)
	}
	r.weights[l] = [][]float32{slopes.values}
	r.define(r.apply(l, r.layout(x, true)))
}

// setting keeps a layer from taking 0 for its default.
func setting(v float32) float64 {
	if v == 0 {
		return layers.Zero
	}
	return float64(v)
}

func (r *reader) leaky() {
	r.define(r.apply(&layers.LeakyReLU{NegativeSlope: setting(r.float("alpha", 0.01))}, r.tensor(0)))
}

func (r *reader) elu() {
	r.define(r.apply(&layers.ELU{Alpha: setting(r.float("alpha", 1))}, r.tensor(0)))
}

func (r *reader) gelu() {
	if r.attribute("approximate").text(4) == "tanh" {
		r.fail("its tanh approximation is not supported")
	}
	activation("gelu")(r)
}

func (r *reader) hardSigmoid() {
	name := map[float32]string{0.2: layers.HardSigmoidKeras2, 1.0 / 6: "hard_sigmoid"}[r.float("alpha", 0.2)]
	if name == "" || r.float("beta", 0.5) != 0.5 {
		r.fail("want an alpha of 1/5 or 1/6 and a beta of 1/2")
	}
	activation(name)(r)
}

func (r *reader) clip() {
	infinity := float32(math.Inf(1))
	lo, hi := append(r.constant(1).values, r.float("min", -infinity))[0], append(r.constant(2).values, r.float("max", infinity))[0]
	l := &layers.ReLU{}
	switch {
	case r.node.text(4) == "Relu":
	case lo == -1 && hi == 1:
		activation("hard_tanh")(r)
		return
	case lo != 0 || !(hi > 0):
		r.fail("want limits from 0, or from -1 to 1, got %v and %v", lo, hi)
	case hi < math.MaxFloat32:
		l.MaxValue = float64(hi)
	}
	y := r.apply(l, r.tensor(0))
	y.positive = true
	r.define(y)
}

func (r *reader) softmax() {
	x, byDefault := r.tensor(0), -1
	if r.opset < 13 {
		byDefault = 1
	}
	axis := r.axis(r.int("axis", byDefault), len(x.shape))
	if r.opset < 13 && kernel.Size(x.shape[axis+1:]) > 1 || r.node.text(4) == "LogSoftmax" && x.stored(axis) != len(x.shape) {
		r.fail("cannot normalize shape %v along axis %d", x.shape, axis+1)
	}
	if r.node.text(4) == "LogSoftmax" {
		activation("log_softmax")(r)
		return
	}
	r.define(r.apply(&layers.Softmax{Axis: layers.Axes{x.stored(axis)}}, x))
}

func (r *reader) dense() {
	x, w, bias := r.tensor(0), r.constant(1), r.constant(2).values
	if len(w.shape) != 2 || r.int("transA", 0) != 0 || r.float("alpha", 1) != 1 || r.float("beta", 1) != 1 {
		r.fail("want a product with a matrix, without transA, alpha or beta")
		return
	}
	if r.int("transB", 0) == 1 {
		w = &constant{shape: []int{w.shape[1], w.shape[0]}, values: transposed(w, 1, 0)}
	}
	last, values := len(x.shape)-1, w.values
	if w.shape[0] != x.shape[last] {
		r.fail("a matrix of shape %v does not fit shape %v", w.shape, x.shape)
		return
	}
	if x.image != nil {
		channels := x.image.shape[0]
		values = transposed(&constant{shape: []int{channels, w.shape[0] / channels, w.shape[1]}, values: values}, 1, 0, 2)
		x.Tensor = r.arrange(&layers.Flatten{}, *x.image).Tensor
	}
	l := &layers.Dense{Units: w.shape[1], NoBias: bias == nil}
	r.weights[l] = [][]float32{values, bias}
	r.define(r.apply(l, r.first(x)).shaped(append(x.shape[:last:last], l.Units)))
}

func (r *reader) batchNorm() {
	l := &layers.BatchNormalization{Epsilon: setting(r.float("epsilon", 1e-5)), Momentum: setting(r.float("momentum", 0.9))}
	for i := range 4 {
		r.weights[l] = append(r.weights[l], r.constant(1+i).values)
	}
	r.define(r.apply(l, r.layout(r.tensor(0), true)))
}

func (r *reader) arithmetic() {
	op := r.node.text(4)
	switch {
	case !r.isTensor(0) && !r.isTensor(1):
		r.calculate(op)
		return
	case !r.isTensor(0) || !r.isTensor(1):
		r.affine(op)
		return
	}
	a, b := r.tensor(0), r.tensor(1)
	if op == "Mul" && (r.gate(a, b) || r.gate(b, a)) {
		return
	}
	l := map[string]layers.Layer{"Add": &layers.Add{}, "Sub": &layers.Subtract{}, "Mul": &layers.Multiply{}}[op]
	shape, err := kernel.Broadcast(a.shape, b.shape)
	if l == nil || err != nil {
		r.fail("cannot combine tensors of shapes %v and %v", a.shape, b.shape)
		return
	}
	last := a.last || b.last
	r.define(r.apply(l, r.layout(a, last), r.layout(b, last)).shaped(shape))
}

// affine reads arithmetic with a number, or with one for each position on an axis.
func (r *reader) affine(op string) {
	at := 0
	if !r.isTensor(0) {
		at = 1
	}
	x, c := r.tensor(at), r.constant(1-at)
	if n := len(c.values); n != 1 {
		axis := slices.Index(c.shape, n) + len(x.shape) - len(c.shape)
		if !slices.Contains(c.shape, n) || axis != 0 && axis != len(x.shape)-1 || x.shape[axis] != n {
			r.fail("want a number, or one for each channel of shape %v, got shape %v", x.shape, c.shape)
			return
		}
		x = r.layout(x, axis == 0)
	}
	scale, offset := make([]float64, len(c.values)), make([]float64, len(c.values))
	for i, v := range c.values {
		switch v := float64(v); {
		case op == "Add":
			scale[i], offset[i] = 1, v
		case op == "Sub":
			scale[i], offset[i] = float64(1-2*at), v*float64(2*at-1)
		case op == "Mul":
			scale[i] = v
		case at == 0:
			scale[i] = 1 / v
		default:
			r.fail("cannot divide by a tensor")
		}
	}
	if len(scale) == 1 {
		r.define(r.scaled(x, scale[0], offset[0]))
	} else {
		r.define(r.apply(&layers.Rescaling{Scale: scale, Offset: offset}, x))
	}
}
