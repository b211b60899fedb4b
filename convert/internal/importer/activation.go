package importer

import (
	"math"

	"github.com/go-qat/qat/layers"
)

// Activation applies to each element the function that Keras has under a name.
func (b *Builder) Activation(name string, x Value) Value {
	y := b.pointwise(&layers.Activation{Activation: name}, x)
	y.formula = activated(name, x)
	return y
}

// LeakyReLU multiplies the negative elements of x by a slope.
func (b *Builder) LeakyReLU(x Value, slope float32) Value {
	return b.pointwise(&layers.LeakyReLU{NegativeSlope: slope}, x)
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
func (b *Builder) ELU(x Value, alpha float32) Value { return b.pointwise(&layers.ELU{Alpha: alpha}, x) }

// ApproximateGELU applies the form of GELU that uses tanh.
func (b *Builder) ApproximateGELU(x Value) Value {
	return b.pointwise(operation("Gelu", map[string]any{"approximate": true}), x)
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

// Clamp limits x, which may be a constant. The largest float32 stands for no limit.
func (b *Builder) Clamp(x Value, lo, hi float32) Value {
	var l layers.Layer
	switch {
	case lo == -math.MaxFloat32 && hi == math.MaxFloat32:
		return x
	case x.Constant != nil:
		return b.foldFunction(func(v float64) float64 { return min(max(v, float64(lo)), float64(hi)) }, x.Constant)
	case lo == -1 && hi == 1:
		l = &layers.Activation{Activation: "hard_tanh"}
	case lo == 0 && hi == math.MaxFloat32:
		l = &layers.ReLU{}
	case lo == 0 && hi > 0:
		l = &layers.ReLU{MaxValue: float64(hi)}
	default:
		l = operation("Clip", map[string]any{"x_min": float64(lo), "x_max": float64(hi)})
	}
	y := b.pointwise(l, x)
	y.positive, y.formula = lo >= 0, clamped(x, float64(lo), float64(hi))
	if hi == math.MaxFloat32 {
		y.fact = factOfFloor(x, float64(lo))
	}
	return y
}

// Softmax makes the elements along an axis probabilities.
func (b *Builder) Softmax(x Value, axis int) Value {
	x, axis = b.alongOne(x, axis)
	s, scores := b.scoringOf(x)
	scores = scores && !s.softmax && axis == len(x.shape)-1
	if scores {
		x = b.first(x)
	} else if x.stored(axis) == len(x.shape) && b.keepsRows(x) {
		return b.pointwise(&layers.Softmax{}, x)
	}
	y := b.apply(&layers.Softmax{Axis: layers.Axes{x.stored(axis)}}, x)
	if scores {
		s.softmax = true
		b.note(y, s)
	}
	return y
}

// LogSoftmax returns the logarithm of [Builder.Softmax].
func (b *Builder) LogSoftmax(x Value, axis int) Value {
	x, axis = b.alongOne(x, axis)
	if x.stored(axis) == len(x.shape) {
		return b.apply(&layers.Activation{Activation: "log_softmax"}, x)
	}
	return b.apply(operation("LogSoftmax", map[string]any{"axis": float64(x.stored(axis))}), x)
}

// FakeQuantize rounds x to a multiple of a step, from lo to hi times it. Quantizing the model starts from that grid.
func (b *Builder) FakeQuantize(x Value, step float32, lo, hi int) Value {
	return b.pointwise(&layers.FakeQuant{Step: float64(step), Min: lo, Max: hi}, x)
}
