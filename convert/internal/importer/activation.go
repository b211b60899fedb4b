package importer

import (
	"cmp"
	"math"

	"github.com/go-qat/qat/layers"
)

// Activation applies the function that Keras has under a name.
func (b *Builder) Activation(name string, x Value) Value {
	y := b.apply(&layers.Activation{Activation: name}, x)
	y.formula = formula{x.tensor, name, 1, 0}
	return y
}

// LeakyReLU multiplies the negative elements of x by a slope.
func (b *Builder) LeakyReLU(x Value, slope float32) Value {
	return b.apply(&layers.LeakyReLU{NegativeSlope: slope}, x)
}

// PReLU is LeakyReLU with slopes that broadcast to x, and are trained.
func (b *Builder) PReLU(x Value, slopes *Constant) Value {
	x, slopes = b.beside(x, slopes)
	l := &layers.PReLU{}
	for axis, n := range slopes.Shape {
		if n == 1 {
			l.SharedAxes = append(l.SharedAxes, axis+1)
		}
	}
	b.weights[l] = [][]float32{slopes.Values}
	return b.apply(l, x)
}

// ELU replaces the negative elements of x by alpha × (exp(x) − 1).
func (b *Builder) ELU(x Value, alpha float32) Value { return b.apply(&layers.ELU{Alpha: alpha}, x) }

// ApproximateGELU applies the form of GELU that uses tanh.
func (b *Builder) ApproximateGELU(x Value) Value {
	return b.apply(operation("Gelu", map[string]any{"approximate": true}), x)
}

// HardSigmoid limits alpha × x + beta to the range from 0 to 1.
func (b *Builder) HardSigmoid(x Value, alpha, beta float32) Value {
	switch {
	case alpha == 0.2 && beta == 0.5:
		return b.Activation(layers.HardSigmoidKeras2, x)
	case alpha == 1.0/6 && beta == 0.5:
		return b.Activation("hard_sigmoid", x)
	}
	return b.Clamp(b.Scale(x, float64(alpha), float64(beta)), 0, 1)
}

// Clamp limits x. The largest float32 stands for no limit.
func (b *Builder) Clamp(x Value, lo, hi float32) Value {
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
	y := b.apply(l, x)
	y.positive = lo >= 0
	return y
}

// Softmax makes the elements along an axis probabilities.
func (b *Builder) Softmax(x Value, axis int) Value {
	x, axis = b.alongOne(x, axis)
	return b.apply(&layers.Softmax{Axis: layers.Axes{x.stored(axis)}}, x)
}

// LogSoftmax returns the logarithm of [Builder.Softmax].
func (b *Builder) LogSoftmax(x Value, axis int) Value {
	x, axis = b.alongOne(x, axis)
	if x.stored(axis) == len(x.shape) {
		return b.Activation("log_softmax", x)
	}
	return b.apply(operation("LogSoftmax", map[string]any{"axis": float64(x.stored(axis))}), x)
}

// Exporters spell SiLU, hard SiLU and GELU as a tensor times a gate of itself.
// As one activation they are one table, which rounds once.

// A formula says that a value is scale × function(source) + offset.
type formula struct {
	source        layers.Tensor
	function      string // "" for none
	scale, offset float64
}

// erf stands for erf(x/√2). No layer has it, so only a GELU may use it up.
const erf = "erf"

// gatedBy gives the activation that is x times a function of x.
var gatedBy = map[string]string{"sigmoid": "silu", "hard_sigmoid": "hard_silu", erf: "gelu"}

func (x Value) asFormula() formula {
	return cmp.Or(x.formula, formula{source: x.tensor, scale: 1})
}

// Scale returns scale × x + offset.
func (b *Builder) Scale(x Value, scale, offset float64) Value {
	f := x.asFormula()
	f.scale, f.offset = f.scale*scale, f.offset*scale+offset
	if f == (formula{source: f.source, scale: 1}) {
		return x.heldBy(f.source)
	}
	y := b.apply(&layers.Rescaling{Scale: []float64{scale}, Offset: []float64{offset}}, x)
	y.formula = f
	return y
}

// Erf applies the error function, which must be part of a GELU.
func (b *Builder) Erf(x Value) Value {
	f := x.asFormula()
	if f.function != "" || f.offset != 0 || math.Abs(f.scale*math.Sqrt2-1) > 1e-6 {
		b.Fail("want it as part of a GELU")
	}
	y := b.Activation(erf, x)
	y.formula.source = f.source
	return y
}

// gated returns the product of x and a gate as one activation, if it is one.
func (b *Builder) gated(x, gate Value) (y Value, ok bool) {
	plain, g := x.asFormula(), gate.asFormula()
	name, scale := gatedBy[g.function], plain.scale*g.scale
	if g.function == erf {
		g.offset, scale = g.offset-g.scale, 2*scale
	}
	same := plain.source == g.source && x.last == gate.last
	if name == "" || !same || plain.function != "" || plain.offset != 0 || g.offset != 0 {
		return y, false
	}
	return b.Scale(b.apply(&layers.Activation{Activation: name}, x.heldBy(plain.source)), scale, 0), true
}
