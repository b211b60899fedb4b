package floatmodel

import (
	"math"

	"github.com/go-qat/qat/internal/shapes"
	"github.com/go-qat/qat/layers"
)

var operators = map[string]func(*reader){
	"Conv": (*reader).conv, "ConvTranspose": (*reader).convTranspose, "Gemm": (*reader).gemm, "MatMul": (*reader).matMul,
	"BatchNormalization": (*reader).batchNorm, "Pad": (*reader).padNode, "Resize": (*reader).resize,
	"MaxPool": (*reader).maxPool, "AveragePool": (*reader).averagePool,
	"GlobalAveragePool": (*reader).globalPool, "GlobalMaxPool": (*reader).globalPool,
	"ReduceMean": (*reader).reduce, "ReduceMax": (*reader).reduce,

	"Add": (*reader).arithmetic, "Sub": (*reader).arithmetic, "Mul": (*reader).arithmetic, "Div": (*reader).arithmetic,
	"Relu": (*reader).relu, "Clip": (*reader).clip, "LeakyRelu": (*reader).leaky, "Elu": (*reader).elu,
	"HardSigmoid": (*reader).hardSigmoid, "Gelu": (*reader).gelu, "Softmax": (*reader).softmax, "LogSoftmax": (*reader).softmax,
	"Sigmoid": activation("sigmoid"), "Tanh": activation("tanh"), "HardSwish": activation("hard_silu"),
	"Softplus": activation("softplus"), "Erf": (*reader).erf, "PRelu": (*reader).prelu,
	"Mish": activation("mish"), "Exp": activation("exponential"),

	"Concat": (*reader).concat, "Flatten": (*reader).flatten, "Reshape": (*reader).reshape, "Transpose": (*reader).transpose,
	"Squeeze": (*reader).squeeze, "Unsqueeze": (*reader).unsqueeze, "Slice": (*reader).slice, "Split": (*reader).split,
	"Identity": (*reader).identity, "Dropout": (*reader).dropout, "Cast": (*reader).cast,
	"Constant": (*reader).constantNode, "Shape": (*reader).shape, "Gather": (*reader).gather, "ConstantOfShape": (*reader).filled,
}

func activation(name string) func(*reader) {
	return func(r *reader) { r.define(r.activate(name, r.tensor(0))) }
}

func (r *reader) activate(name string, x tensor) tensor {
	y := r.apply(&layers.Activation{Activation: name}, x)
	y.form = form{x.Tensor, name, 1, 0}
	return y
}

func (r *reader) prelu() {
	x, slopes := r.beside(r.tensor(0), r.numbers(1))
	l := &layers.PReLU{}
	for axis, n := range slopes.shape {
		if n == 1 {
			l.SharedAxes = append(l.SharedAxes, axis+1)
		}
	}
	r.weights[l] = [][]float32{slopes.values}
	r.define(r.apply(l, x))
}

func (r *reader) leaky() {
	r.define(r.apply(&layers.LeakyReLU{NegativeSlope: r.float("alpha", 0.01)}, r.tensor(0)))
}

func (r *reader) elu() {
	r.define(r.apply(&layers.ELU{Alpha: r.float("alpha", 1)}, r.tensor(0)))
}

func (r *reader) gelu() {
	if r.choice("approximate", "none", "tanh") == "tanh" {
		r.define(r.apply(operation("Gelu", map[string]any{"approximate": true}), r.tensor(0)))
		return
	}
	r.define(r.activate("gelu", r.tensor(0)))
}

func (r *reader) hardSigmoid() {
	switch x, alpha, beta := r.tensor(0), r.float("alpha", 0.2), r.float("beta", 0.5); {
	case alpha == 0.2 && beta == 0.5:
		r.define(r.activate(layers.HardSigmoidKeras2, x))
	case alpha == 1.0/6 && beta == 0.5:
		r.define(r.activate("hard_sigmoid", x))
	default:
		r.define(r.clamp(r.scaled(x, float64(alpha), float64(beta)), 0, 1))
	}
}

func (r *reader) relu() { r.define(r.clamp(r.tensor(0), 0, math.MaxFloat32)) }

func (r *reader) clip() {
	lo, hi := r.number("min", 1, -math.MaxFloat32), r.number("max", 2, math.MaxFloat32)
	r.define(r.clamp(r.tensor(0), max(min(lo, hi), -math.MaxFloat32), min(hi, math.MaxFloat32)))
}

// clamp limits x. The largest float32 stands for no limit.
func (r *reader) clamp(x tensor, lo, hi float32) tensor {
	var l layers.Layer
	switch {
	case lo == -math.MaxFloat32 && hi == math.MaxFloat32:
		return x
	case lo == -1 && hi == 1:
		l = &layers.Activation{Activation: "hard_tanh"}
	case lo == 0 && hi == math.MaxFloat32:
		l = &layers.ReLU{}
	case lo == 0 && hi > 0:
		l = &layers.ReLU{MaxValue: float64(hi)}
	default:
		l = operation("Clip", map[string]any{"x_min": float64(lo), "x_max": float64(hi)})
	}
	y := r.apply(l, x)
	y.positive = lo >= 0
	return y
}

func (r *reader) softmax() {
	if r.opset >= 13 {
		r.define(r.normalize(r.alongOne(r.tensor(0), r.int("axis", -1))))
		return
	}
	// Earlier opsets take all the axes from that one as one.
	x, axis := r.alongOne(r.tensor(0), r.int("axis", 1))
	if shapes.Size(x.shape[axis+1:]) == 1 {
		r.define(r.normalize(x, axis))
		return
	}
	flat := r.view(x, append(x.shape[:axis:axis], shapes.Size(x.shape[axis:])), x.unbatched)
	r.define(r.view(r.normalize(flat, axis), x.shape, x.unbatched))
}

func (r *reader) normalize(x tensor, axis int) tensor {
	switch stored := x.stored(axis); {
	case r.op == "Softmax":
		return r.apply(&layers.Softmax{Axis: layers.Axes{stored}}, x)
	case stored == len(x.shape):
		return r.activate("log_softmax", x)
	default:
		return r.apply(operation("LogSoftmax", map[string]any{"axis": float64(stored)}), x)
	}
}
