package quantizeml

import (
	"cmp"
	"fmt"
	"math"
	"math/bits"

	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/quantizers"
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
		return v, fmt.Errorf("want gelu, swish, hard_silu or leaky_relu of a per-tensor FixedPoint of up to 16 bits, got %q", r.Activation)
	}
	entry, scale := lookup(f, v.valueBits, v.frac[0], valueBits)
	out := value{shape: v.shape, frac: make([]int, v.channels()), scales: each(v.channels(), func(int) float32 { return scale }), valueBits: valueBits}
	in, t := r.tensor(v), out.holder()
	out.source = r.build.Add(r.Name, integer.NewTable(r.Activation, in.Type, func(code int32) int32 { return t.Saturate(entry(code - in.Zero)) }), t, in)
	return out, nil
}

// wideScaleBits is the width of the multiplier after a table that we write.
const wideScaleBits = 22

// table writes an activation. Ours round once and QuantizeML's twice, so it looks
// among wide tables, and rates near 1, for a pair with which every half goes as ours do.
func (w *writer) table(op *integer.Table) error {
	in, out := w.Inputs[0], w.Output
	name, alpha := cmp.Or(map[string]string{"silu": "swish"}[op.Function], op.Function), slope(op, in, out)
	f := function(name, alpha)
	if f == nil {
		return fmt.Errorf("QuantizeML has no layer that gives the same table of %s", cmp.Or(op.Function, "its function"))
	}
	for tableBits := 20; tableBits >= 12; tableBits-- {
		entry, scale := lookup(f, w.valueBits(w.names[in]), fracBits(in), tableBits)
		for nudge := -32; nudge < 1024; nudge++ {
			rate := 1 + float32(math.Ldexp(float64(nudge), -tableBits-3))
			if !gives(op, in, out, entry, scale*rate) {
				continue
			}
			w.notef("Akida's tables are too narrow to give the same codes")
			l, valueBits := w.add("QuantizedActivation", w.Name, object{"activation": name, "alpha": alpha}, w.names[in]), bits.Len32(uint32(out.Max-out.Zero))
			if l.Quant.TableBits = tableBits + 1; out.Min == out.Zero {
				l = w.add("QuantizedReLU", w.Name+"_relu", object{"max_value": nil}, l.Name)
				quantize(l, out, valueBits, false)
			} else {
				quantize(l, out, valueBits+1, true)
			}
			l.Quant.Output.ScaleBits, l.Quant.Output.BufferBits = wideScaleBits, tableBits+wideScaleBits+1
			l.weight("rescaling_rate").Values[0], w.names[out] = rate, l.Name
			return nil
		}
	}
	return fmt.Errorf("QuantizeML would round some value of its %s the other way", name)
}

// gives reports whether entries of some scale round to a table's codes.
func gives(op *integer.Table, in, out *integer.Tensor, entry func(int32) int64, scale float32) bool {
	_, m, err := value{shape: []int{1}, frac: []int{0}, scales: []float32{scale}}.format().ToFixedPoint(wideScaleBits)
	if err != nil {
		return false
	}
	r := rescale(m.Values[0], fracBits(out)-m.FracBits[0])
	r.Rounding = quantizers.Float32
	for code := in.Max; code >= in.Min; code-- {
		if out.Saturate(r.Apply(entry(code-in.Zero))) != op.Codes[code-math.MinInt8] {
			return false
		}
	}
	return true
}

// slope returns the middle of the slopes that give a table's codes below zero.
func slope(op *integer.Table, in, out *integer.Tensor) float32 {
	lo, hi := 0.0, 1.0
	for code := in.Min; code < in.Zero; code++ {
		x, y := float64(in.Dequantize(code)/out.Scale), op.Codes[code-math.MinInt8]
		if lo = max(lo, (float64(y-out.Zero)+0.5)/x); y > out.Min {
			hi = min(hi, (float64(y-out.Zero)-0.5)/x)
		}
	}
	return float32(lo+hi) / 2
}

// valueBits returns those of a written layer's result.
func (w *writer) valueBits(name string) (widest int) {
	switch l := w.layers[name]; {
	case l == nil: // it was refused
	case l.Class == "InputQuantizer":
		return l.Config["bitwidth"].(int) - 1
	case l.Quant.Output != nil:
		return quantizers.NewOutputQuantizer(l.Quant.Output.Bits, !l.Quant.Output.unsigned()).ValueBits()
	default:
		for _, input := range l.Inputs {
			widest = max(widest, w.valueBits(input))
		}
	}
	return widest
}
