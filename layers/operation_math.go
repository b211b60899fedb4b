package layers

import (
	"math"
	"slices"
	"strings"

	"github.com/go-qat/qat/internal/graph"
)

func init() {
	unary := func(name string, c curve) operator {
		return func(o operation, x *Value) *Value { return o.curve(name, c, x) }
	}
	logarithm := func(name string, f func(float64) float64, factor, offset float64) operator {
		c := curve{f, func(x, _ float64) float64 { return factor / (offset + x) }}
		return func(o operation, x *Value) *Value { return o.logarithm(c.function(name), factor, offset, x) }
	}
	all := map[string]operator{
		"Add":        arithmetic(graph.Add{}, addConstant),
		"Multiply":   arithmetic(graph.Mul{}, multiplyByConstant),
		"Subtract":   arithmetic(graph.Add{Subtract: true}, subtractConstant),
		"Maximum":    arithmetic(graph.Extremum{}, atLeast),
		"Minimum":    arithmetic(graph.Extremum{Minimum: true}, atMost),
		"Divide":     divide,
		"TrueDivide": divide,
		"Negative":   func(o operation, x *Value) *Value { return o.rescale(x, -1, 0) },
		"Clip":       func(o operation, x *Value) *Value { return o.clip(x, o.setting("x_min"), o.setting("x_max")) },
		"Absolute":   unary("abs", rectifier(-1, 0, math.Inf(1))),
		"Abs":        unary("abs", rectifier(-1, 0, math.Inf(1))),
		"Square":     unary("square", power(2)),
		"Sqrt":       unary("sqrt", power(0.5)),
		"Rsqrt":      unary("rsqrt", power(-0.5)),
		"Reciprocal": unary("reciprocal", power(-1)),
		"Erf":        unary("erf", curve{math.Erf, func(x, _ float64) float64 { return 2 / math.SqrtPi * math.Exp(-x*x) }}),
		"Log":        logarithm("log", math.Log, 1, 0),
		"Log1p":      logarithm("log1p", math.Log1p, 1, 1),
		"Log2":       logarithm("log2", math.Log2, math.Log2E, 0),
		"Log10":      logarithm("log10", math.Log10, math.Log10E, 0),
		"Sin":        unary("sin", curve{math.Sin, func(x, _ float64) float64 { return math.Cos(x) }}),
		"Cos":        unary("cos", curve{math.Cos, func(x, _ float64) float64 { return -math.Sin(x) }}),
		"Elu":        func(o operation, x *Value) *Value { return o.Call("", &ELU{Alpha: o.number("alpha", 1)}, x) },
		"LogSoftmax": func(o operation, x *Value) *Value {
			return o.along(x, []int{o.axis(x, int(o.number("axis", -1)))}, o.logSoftmax)
		},
		"Power": raise,
		"Hypot": hypot,
		"Cast": func(o operation, x *Value) *Value {
			dtype, _ := o.setting("dtype").(string)
			if !strings.Contains(dtype, "float") {
				return o.Errorf("want a cast to a float, got one to %q", dtype)
			}
			return x
		},
		"Softmax": func(o operation, x *Value) *Value {
			return o.Call("", &Softmax{Axis: Axes{int(o.number("axis", -1))}}, x)
		},
		"LeakyRelu": func(o operation, x *Value) *Value {
			return o.Call("", &LeakyReLU{NegativeSlope: o.number("negative_slope", 0.2)}, x)
		},
		"Gelu": func(o operation, x *Value) *Value {
			if o.setting("approximate") == false {
				return o.activate("gelu", x)
			}
			return o.curve("gelu_tanh", approximateGELU, x)
		},
	}
	for class, name := range map[string]string{
		"Relu": "relu", "Relu6": "relu6", "Sigmoid": "sigmoid", "Tanh": "tanh", "Silu": "silu", "Exp": "exponential",
		"Selu": "selu", "Softplus": "softplus", "HardSigmoid": "hard_sigmoid", "HardSilu": "hard_silu",
	} {
		all[class] = func(o operation, x *Value) *Value { return o.activate(name, x) }
	}
	registerOperators(all)
}

// A constantOperator emits an operation of a tensor and a constant.
type constantOperator func(o operation, x *Value, c Constant, constantFirst bool) *Value

// arithmetic makes an operator of two operands, of which one may be a constant.
func arithmetic(op graph.Op, withConstant constantOperator) operator {
	return func(o operation, _ *Value) *Value {
		first, second := o.Argument(0, "x1"), o.Argument(1, "x2")
		x, firstIsTensor := first.(*Value)
		y, secondIsTensor := second.(*Value)
		switch {
		case firstIsTensor && secondIsTensor:
			return o.apply(op, x, y)
		case firstIsTensor:
			return withConstant(o, o.stretch(x, second), second, false)
		case secondIsTensor:
			return withConstant(o, o.stretch(y, first), first, true)
		}
		return o.Errorf("want a tensor as an operand")
	}
}

func addConstant(o operation, x *Value, c Constant, _ bool) *Value        { return o.rescale(x, 1, c) }
func multiplyByConstant(o operation, x *Value, c Constant, _ bool) *Value { return o.rescale(x, c, 0) }
func atLeast(o operation, x *Value, c Constant, _ bool) *Value            { return o.clip(x, c, infinity) }
func atMost(o operation, x *Value, c Constant, _ bool) *Value             { return o.clip(x, -infinity, c) }

func subtractConstant(o operation, x *Value, c Constant, constantFirst bool) *Value {
	if constantFirst {
		return o.rescale(x, -1, c)
	}
	return o.rescale(x, 1, mapConstant(c, func(c float64) float64 { return -c }))
}

func divide(o operation, _ *Value) *Value {
	first, second := o.Argument(0, "x1"), o.Argument(1, "x2")
	if y, ok := second.(*Value); ok {
		second = o.curve("reciprocal", power(-1), y)
	} else {
		second = mapConstant(second, power(-1).f)
	}
	o.args = []any{first, second}
	return operators["Multiply"](o, nil)
}

// mapConstant applies f to each number of a constant from a file.
func mapConstant(c Constant, f func(float64) float64) Constant {
	if list, ok := c.([]any); ok {
		mapped := make([]any, len(list))
		for i, item := range list {
			mapped[i] = mapConstant(item, f)
		}
		return mapped
	}
	if shape, values, ok := flatten(c); ok && shape == nil {
		return f(float64(values[0]))
	}
	return nil
}

func (o operation) clip(x *Value, lo, hi Constant) *Value {
	_, bottom, _ := flatten(lo)
	_, top, _ := flatten(hi)
	if len(bottom) == 0 || len(top) == 0 || slices.Min(bottom) > slices.Max(top) {
		return o.Errorf("want numbers as each limit, the lower first")
	}
	// The widest limits are a clamp, which fuses into the layer before and narrows its range.
	widest := graph.Clamp{Min: slices.Min(bottom), Max: slices.Max(top)}
	x = o.apply(widest, x)
	if slices.Max(bottom) != widest.Min {
		x = o.apply(graph.Extremum{}, x, o.operand(lo, x))
	}
	if slices.Min(top) != widest.Max {
		x = o.apply(graph.Extremum{Minimum: true}, x, o.operand(hi, x))
	}
	return x
}

// raise raises a tensor to one number, or a positive number to a tensor.
func raise(o operation, x *Value) *Value {
	_, base, _ := flatten(o.Argument(0, "x1"))
	_, exponent, _ := flatten(o.Argument(1, "x2"))
	switch {
	case len(exponent) == 1:
		return o.curve("power", power(float64(exponent[0])), x)
	case len(base) == 1 && base[0] > 0:
		return o.activate("exponential", o.rescale(x, math.Log(float64(base[0])), 0))
	}
	return o.Errorf("want one number as the exponent, or one positive number as the base")
}

// hypot returns √(x² + y²) as max(|x|, |y|) × √(1 + r²), where r is the lesser over the greater and comes from
// their logarithms. Squares would need twice the bits: in 16, they lose all that is 45 dB below the peak.
func hypot(o operation, _ *Value) *Value {
	x, y := o.tensor(0, "x1"), o.tensor(1, "x2")
	if x == nil || y == nil {
		return o.Errorf("want two tensors")
	}
	const tiny = 1e-9 // keeps a logarithm finite, and bounds the error
	abs := rectifier(-1, 0, math.Inf(1))
	log := curve{
		func(v float64) float64 { return math.Log(math.Abs(v) + tiny) },
		func(v, _ float64) float64 { return 1 / (v + math.Copysign(tiny, v)) },
	}
	secant := curve{
		func(d float64) float64 { return math.Sqrt(1 + math.Exp(-2*math.Abs(d))) },
		func(d, s float64) float64 { return math.Copysign(s-1/s, -d) },
	}
	greater := o.apply(graph.Extremum{}, o.curve("abs", abs, x), o.curve("abs", abs, y))
	logRatio := o.apply(graph.Add{Subtract: true}, o.curve("log_abs", log, x), o.curve("log_abs", log, y))
	return o.apply(graph.Mul{}, greater, o.curve("secant", secant, logRatio))
}

func power(exponent float64) curve {
	return curve{
		func(x float64) float64 { return math.Pow(x, exponent) },
		func(x, _ float64) float64 { return exponent * math.Pow(x, exponent-1) },
	}
}

// approximateGELU is the default of keras.ops.gelu, though not of the activation.
var approximateGELU = gated(curve{
	func(x float64) float64 { return sigmoid(2 * math.Sqrt2 / math.SqrtPi * (x + 0.044715*x*x*x)) },
	func(x, y float64) float64 { return y * (1 - y) * 2 * math.Sqrt2 / math.SqrtPi * (1 + 3*0.044715*x*x) },
})
