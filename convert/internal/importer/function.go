package importer

import (
	"math"

	"github.com/go-qat/qat/layers"
)

// A Function is one of a single element. Its name is its class in keras.ops.
type Function string

// The functions. Only constants can be rounded.
const (
	Abs   Function = "Absolute"
	Log   Function = "Log"
	Sin   Function = "Sin"
	Cos   Function = "Cos"
	Exp   Function = "Exp"
	Floor Function = "Floor"
	Ceil  Function = "Ceil"
	Round Function = "Round"
)

var functions = map[Function]func(float64) float64{
	Abs: math.Abs, Log: math.Log, Sin: math.Sin, Cos: math.Cos, Exp: math.Exp,
	Floor: math.Floor, Ceil: math.Ceil, Round: math.RoundToEven,
}

// Function applies f to each element of x, which may be a constant.
func (b *Builder) Function(f Function, x Value) Value {
	switch {
	case x.Constant != nil:
		return b.foldFunction(functions[f], x.Constant)
	case f == Exp:
		return b.Activation("exponential", x)
	case f == Floor || f == Ceil || f == Round:
		b.Fail("cannot round a tensor to whole numbers")
		return x
	}
	y := b.pointwise(operation(string(f), nil), x)
	y.positive = f == Abs
	return y
}

func (b *Builder) foldFunction(f func(float64) float64, c *Constant) Value {
	return Value{Constant: b.FoldNumbers(func(v []float32) float32 { return float32(f(float64(v[0]))) }, c)}
}

// Pow raises x to a power. Beside a tensor, the other operand is one number.
func (b *Builder) Pow(x, y Value) Value {
	exponent := y.Constant
	if y.Computed() {
		if !x.Constant.uniform() || !(x.Constant.Values[0] > 0) {
			b.Fail("want one number as the exponent, or a positive one as the base")
			return y
		}
		return b.Function(Exp, b.Scale(b.stretched(y, x.Constant.Shape), math.Log(float64(x.Constant.Values[0])), 0))
	}
	if x.Constant != nil {
		power := func(v []float32) float32 { return float32(math.Pow(float64(v[1]), float64(v[0]))) }
		return Value{Constant: b.FoldNumbers(power, exponent, x.Constant)}
	}
	if !exponent.uniform() {
		b.Fail("want one number as the exponent, got shape %v", exponent.Shape)
		return x
	}
	return b.Power(b.stretched(x, exponent.Shape), float64(exponent.Values[0]))
}

// The magnitude of a complex number is spelled with squares, which even 16 bits cannot hold.
type (
	// A sumOfSquares is p² + q².
	sumOfSquares struct{ p, q Value }
	// A rootOf is √x.
	rootOf struct{ x Value }
)

// Power raises x, which may be a constant, to a power.
func (b *Builder) Power(x Value, exponent float64) Value {
	if x.Constant != nil {
		return b.foldFunction(func(v float64) float64 { return math.Pow(v, exponent) }, x.Constant)
	}
	if exponent == 1 {
		return x
	}
	if legs, ok := x.fact.(sumOfSquares); ok && exponent == 0.5 {
		y := b.pair(operation("Hypot", nil), legs.p, legs.q)
		y.positive, y.fact = true, rootOf{x}
		return y
	}
	return b.powerOf(x, exponent, func() Value {
		class := map[float64]string{2: "Square", 0.5: "Sqrt", -0.5: "Rsqrt"}[exponent]
		if class != "" {
			y := b.pointwise(operation(class, nil), x)
			y.formula = formula{source: x.tensor, function: class, scale: 1}
			return y
		}
		y := b.pointwise(operation("Power", nil), x)
		call, _ := b.viewOf(y).base.Source()
		call.Args = []any{layers.InputIndex(0), exponent}
		return y
	})
}

// powerOf returns a power of x, with what is known of it. Compute adds its layer, if it needs one.
func (b *Builder) powerOf(x Value, exponent float64, compute func() Value) Value {
	if root, ok := x.fact.(rootOf); ok && exponent == 2 {
		return root.x
	}
	f := x.asFormula()
	if exponent == 2 && f.function == "Sqrt" && f.scale == 1 && f.offset == 0 {
		return x.heldBy(f.source) // as in the power of a spectrum
	}
	y := compute()
	y.positive = exponent == 2 || exponent == 0.5
	if exponent == 2 || exponent == 3 {
		y.formula = f.power(int(exponent))
	}
	y.fact = factOfPower(x, exponent)
	return y
}
