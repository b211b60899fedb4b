package importer

import (
	"cmp"
	"math"

	"github.com/go-qat/qat/layers"
)

// Exporters spell SiLU, hard SiLU, Mish and GELU as a tensor times a gate of itself.
// As one activation they are one table, which rounds once.

// A formula says that a value is scale × function(source) + offset, plus any higher powers of the source.
type formula struct {
	source        layers.Tensor
	function      string // "" for none
	scale, offset float64
	square, cube  float64 // only without a function
}

// The gates that have no name in Keras.
const (
	erfGate  = "erf"      // erf(x/√2)
	tanhGate = "tanhGate" // the approximation of that
	mishGate = "mishGate" // tanh(softplus(x))
)

// gatedBy gives the activation that is x times a function of x.
var gatedBy = map[string]string{
	"sigmoid": "silu", "hard_sigmoid": "hard_silu", mishGate: "mish", erfGate: "gelu", tanhGate: "gelu",
}

func (x Value) asFormula() formula {
	return cmp.Or(x.formula, formula{source: x.tensor, scale: 1})
}

func (f formula) linear() bool { return f.function == "" && f.square == 0 && f.cube == 0 }

// scaled returns scale × f + offset.
func (f formula) scaled(scale, offset float64) formula {
	return formula{f.source, f.function, f.scale * scale, f.offset*scale + offset, f.square * scale, f.cube * scale}
}

// plus returns the sum of two polynomials of one source, or else the zero formula.
func (f formula) plus(g formula) formula {
	sum := formula{f.source, "", f.scale + g.scale, f.offset + g.offset, f.square + g.square, f.cube + g.cube}
	if f.source != g.source || f.function != "" || g.function != "" || sum.linear() {
		return formula{}
	}
	return sum
}

// times returns the product of two polynomials of one source, if it is at most cubic, or else the zero formula.
func (f formula) times(g formula) formula {
	var product [7]float64
	for i, p := range []float64{f.offset, f.scale, f.square, f.cube} {
		for j, q := range []float64{g.offset, g.scale, g.square, g.cube} {
			product[i+j] += p * q
		}
	}
	if f.source != g.source || f.function != "" || g.function != "" || [3]float64(product[4:]) != [3]float64{} {
		return formula{}
	}
	return formula{f.source, "", product[1], product[0], product[2], product[3]}
}

func (f formula) power(n int) formula {
	product := f
	for range n - 1 {
		product = product.times(f)
	}
	return product
}

// near reports whether a number from a file is a known one, rounded to float32 a few times.
func near(x, known float64) bool { return math.Abs(x/known-1) < 1e-6 }

// activated returns the formula of an activation of x.
func activated(name string, x Value) formula {
	const slope = math.Sqrt2 / math.SqrtPi
	f := x.asFormula()
	switch {
	case name != "tanh" || f.offset != 0 || f.square != 0:
	case f.function == "softplus" && f.scale == 1:
		return formula{source: f.source, function: mishGate, scale: 1}
	case f.function == "" && near(f.scale, slope) && near(f.cube, 0.044715*slope):
		return formula{source: f.source, function: tanhGate, scale: 1}
	}
	return formula{source: x.tensor, function: name, scale: 1}
}

// clamped returns the formula of x within limits, if that is a hard sigmoid.
func clamped(x Value, lo, hi float64) formula {
	f := x.asFormula()
	if f.linear() && lo == 0 && near(f.scale, hi/6) && near(f.offset, hi/2) {
		return formula{source: f.source, function: "hard_sigmoid", scale: hi}
	}
	return formula{}
}

// Erf applies the error function.
func (b *Builder) Erf(x Value) Value {
	y, f := b.pointwise(operation("Erf", nil), x), x.asFormula()
	if f.linear() && f.offset == 0 && near(f.scale, 1/math.Sqrt2) {
		y.formula = formula{source: f.source, function: erfGate, scale: 1}
	}
	return y
}

// gated returns the product of x and a gate as one activation, if it is one.
func (b *Builder) gated(x, gate Value) (y Value, ok bool) {
	plain, g := x.asFormula(), gate.asFormula()
	name, scale := gatedBy[g.function], plain.scale*g.scale
	if name == "gelu" {
		g.offset, scale = g.offset-g.scale, 2*scale
	}
	same := alike(x, gate) && plain.source == g.source
	if name == "" || !same || !plain.linear() || plain.offset != 0 || g.offset != 0 {
		return y, false
	}
	if g.function == tanhGate {
		return b.Scale(b.ApproximateGELU(x.heldBy(plain.source)), scale, 0), true
	}
	return b.Scale(b.pointwise(&layers.Activation{Activation: name}, x.heldBy(plain.source)), scale, 0), true
}
