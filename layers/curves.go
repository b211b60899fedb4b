package layers

import (
	"math"

	"github.com/go-qat/qat/internal/graph"
)

// A curve is a function of one element, and its slope at x, where y is f(x).
type curve struct {
	f     func(x float64) float64
	slope func(x, y float64) float64
}

// leaky returns the function that multiplies negative values by a slope.
func leaky(name string, slope float64) graph.Function {
	f := rectifier(slope, 0, math.Inf(1)).function(name)
	f.Formula = graph.Leaky{Slope: float32(slope)}
	return f
}

// exponentialUnit returns an ELU.
func exponentialUnit(name string, alpha, scale float64) graph.Function {
	f := elu(alpha, scale).function(name)
	f.Formula = graph.Exponential{Scale: float32(scale), Depth: float32(scale * alpha)}
	return f
}

// activationFunction returns the named activation, unless that is a clamp or a softmax.
func activationFunction(name string) (graph.Function, bool) {
	switch name {
	case "leaky_relu":
		return leaky(name, 0.2), true
	case "elu", "celu":
		return exponentialUnit(name, 1, 1), true
	case "selu":
		return exponentialUnit(name, seluAlpha, seluScale), true
	}
	c, ok := curves[name]
	return c.function(name), ok
}

const seluAlpha, seluScale = 1.6732632423543772, 1.0507009873554805

func (b *Builder) curve(name string, c curve, x *Value) *Value {
	return b.apply(c.function(name), x)
}

func (c curve) function(name string) graph.Function {
	return graph.Function{
		Name: name, Formula: graph.Builtin(name),
		F:     func(x float32) float32 { return float32(c.f(float64(x))) },
		Slope: func(x, y float32) float32 { return float32(c.slope(float64(x), float64(y))) },
	}
}

// curves holds those activations that have no setting.
var curves = map[string]curve{
	"sigmoid":         {sigmoid, func(_, y float64) float64 { return y * (1 - y) }},
	"tanh":            {math.Tanh, func(_, y float64) float64 { return 1 - y*y }},
	"exponential":     {math.Exp, func(_, y float64) float64 { return y }},
	"softplus":        {softplus, func(x, _ float64) float64 { return sigmoid(x) }},
	"hard_sigmoid":    ramp(1.0 / 6),
	HardSigmoidKeras2: ramp(0.2),
	"sparse_sigmoid":  ramp(0.5),
	"hard_silu":       gated(ramp(1.0 / 6)),
	"silu":            gated(curve{sigmoid, func(_, y float64) float64 { return y * (1 - y) }}),
	"gelu": gated(curve{
		func(x float64) float64 { return math.Erfc(-x/math.Sqrt2) / 2 },
		func(x, _ float64) float64 { return math.Exp(-x*x/2) / (math.Sqrt2 * math.SqrtPi) },
	}),
	"mish": gated(curve{
		func(x float64) float64 { return math.Tanh(softplus(x)) },
		func(x, y float64) float64 { return (1 - y*y) * sigmoid(x) },
	}),
	"softsign": {
		func(x float64) float64 { return x / (1 + math.Abs(x)) },
		func(x, _ float64) float64 { return 1 / ((1 + math.Abs(x)) * (1 + math.Abs(x))) },
	},
	"log_sigmoid": {
		func(x float64) float64 { return -softplus(-x) },
		func(x, _ float64) float64 { return sigmoid(-x) },
	},
	"tanh_shrink": {
		func(x float64) float64 { return x - math.Tanh(x) },
		func(x, y float64) float64 { return (x - y) * (x - y) },
	},
	"hard_shrink": {
		func(x float64) float64 { return x * indicator(math.Abs(x) > 0.5) },
		func(x, _ float64) float64 { return indicator(math.Abs(x) > 0.5) },
	},
	"soft_shrink": {
		func(x float64) float64 { return x - min(max(x, -0.5), 0.5) },
		func(x, _ float64) float64 { return indicator(math.Abs(x) > 0.5) },
	},
	"squareplus": {
		func(x float64) float64 { return (x + math.Hypot(x, 2)) / 2 },
		func(x, y float64) float64 { return y / math.Hypot(x, 2) },
	},
	"sparse_plus": {
		func(x float64) float64 { return max(x-1, 0) + math.Pow(ramp(0.5).f(x), 2) },
		func(x, _ float64) float64 { return ramp(0.5).f(x) },
	},
}

func sigmoid(x float64) float64  { return 1 / (1 + math.Exp(-x)) }
func softplus(x float64) float64 { return max(x, 0) + math.Log1p(math.Exp(-math.Abs(x))) }

func indicator(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}

// ramp rises through (0, 0.5) from 0 to 1.
func ramp(slope float64) curve {
	return curve{
		func(x float64) float64 { return min(max(slope*x+0.5, 0), 1) },
		func(_, y float64) float64 { return slope * indicator(y > 0 && y < 1) },
	}
}

// gated multiplies x by gate(x).
func gated(gate curve) curve {
	return curve{
		func(x float64) float64 { return x * gate.f(x) },
		func(x, _ float64) float64 {
			open := gate.f(x)
			return open + x*gate.slope(x, open)
		},
	}
}

func elu(alpha, scale float64) curve {
	return curve{
		func(x float64) float64 {
			if x > 0 {
				return scale * x
			}
			return scale * alpha * math.Expm1(x)
		},
		func(x, y float64) float64 {
			if x > 0 {
				return scale
			}
			return y + scale*alpha
		},
	}
}

func rectifier(slope, threshold, top float64) curve {
	return curve{
		func(x float64) float64 {
			if x > threshold {
				return min(x, top)
			}
			return slope * (x - threshold)
		},
		func(x, _ float64) float64 {
			if x > threshold {
				return indicator(x < top)
			}
			return slope
		},
	}
}
