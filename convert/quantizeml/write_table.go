package quantizeml

import (
	"cmp"
	"fmt"
	"math"
	"math/bits"

	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/quantizers"
)

// wideScaleBits is the width of the multiplier after a table that we write.
const wideScaleBits = 22

// table writes an activation. Our tables round once and QuantizeML's twice, so it
// searches for a table width and a rescaling rate near 1 that give the same codes.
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
			if !matchesTable(op, in, out, entry, scale*rate) {
				continue
			}
			w.notef("Akida's tables are too narrow to give the same codes")
			l := w.add("QuantizedActivation", w.Name, object{"activation": name, "alpha": alpha}, w.names[in])
			valueBits := bits.Len32(uint32(out.Max - out.Zero))
			l.Quant.TableBits = tableBits + 1
			if out.Min == out.Zero {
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

// matchesTable reports whether entries of some scale round to a table's codes.
func matchesTable(op *integer.Table, in, out *integer.Tensor, entry func(int32) int64, scale float32) bool {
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
		lo = max(lo, (float64(y-out.Zero)+0.5)/x)
		if y > out.Min {
			hi = min(hi, (float64(y-out.Zero)-0.5)/x)
		}
	}
	return float32(lo+hi) / 2
}

// valueBits returns the value bits of a written layer's result.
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
