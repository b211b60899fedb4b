package quantizeml

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/go-qat/qat/integer"
)

func sigmoid(x float32) float32 { return float32(1 / (1 + math.Exp(-float64(x)))) }

// function returns one of the activations that QuantizeML tabulates, or nil.
func function(name string, alpha float32) func(x float32) float32 {
	return map[string]func(x float32) float32{
		"gelu":       func(x float32) float32 { return x / 2 * float32(1+math.Erf(float64(x)/math.Sqrt2)) },
		"swish":      func(x float32) float32 { return x * sigmoid(x) },
		"hard_silu":  func(x float32) float32 { return float32(x*min(max(x+3, 0), 6)) / 6 },
		"leaky_relu": func(x float32) float32 { return max(x, 0) + min(x, 0)*alpha },
	}[name]
}

// lookup returns QuantizeML's table of f for a FixedPoint input, and the scale of
// its entries, which have tableBits beside their sign.
func lookup(f func(float32) float32, valueBits, frac, tableBits int) (entry func(value int32) int64, scale float32) {
	limit, peak := int32(1)<<valueBits, float32(0)
	at := func(value int32) float32 { return f(float32(math.Ldexp(float64(value), -frac))) }
	for value := -limit; value < limit; value++ {
		peak = max(peak, at(value), -at(value))
	}
	scale = peak / float32(int(1)<<tableBits-1)
	return func(value int32) int64 { return int64(math.RoundToEven(float64(at(value) / scale))) }, scale
}

// activation looks up a function in a table of its own scale.
func (r *reader) activation(v value) (value, error) {
	f, valueBits := function(r.Activation, r.Alpha), cmp.Or(r.Quant.TableBits, 14)-1
	if f == nil || v.scales != nil || !uniform(v.frac) || v.valueBits > 15 || valueBits < 1 || valueBits > 23 {
		const want = "gelu, swish, hard_silu or leaky_relu of a per-tensor FixedPoint of up to 16 bits"
		return v, fmt.Errorf("want %s, got %q", want, r.Activation)
	}
	entry, scale := lookup(f, v.valueBits, v.frac[0], valueBits)
	n := v.channels()
	out := value{shape: v.shape, frac: make([]int, n), scales: slices.Repeat([]float32{scale}, n), valueBits: valueBits}
	in, t := r.tensor(v), out.newTensor()
	table := integer.NewTable(r.Activation, in.Type, func(code int32) int32 { return t.Saturate(entry(code - in.Zero)) })
	out.source = r.build.Add(r.Name, table, t, in)
	return out, nil
}
