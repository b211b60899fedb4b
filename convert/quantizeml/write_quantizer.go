package quantizeml

import (
	"fmt"
	"math"
	"math/bits"

	"github.com/go-qat/qat/integer"
)

func scalar(name string, v float32) *savedWeight {
	return &savedWeight{Name: name, Values: []float32{v}}
}

func fracBits(t *integer.Tensor) int { return -math.Ilogb(float64(t.Scale)) }

// rangeMax returns a range_max that from which QuantizeML derives t's binary point.
func rangeMax(t *integer.Tensor, valueBits int) *savedWeight {
	return scalar("range_max", float32(math.Ldexp(0.99, valueBits-fracBits(t))))
}

// quantize gives l an output quantizer of the given width, with t's binary point.
func quantize(l *savedLayer, t *integer.Tensor, bits int, signed bool) {
	l.Quant.Output = &quantizerConfig{Bits: bits, Signed: &signed, Axis: []byte(`"per-tensor"`), BufferBits: 32}
	if signed {
		bits--
	}
	l.Weights = append(l.Weights, rangeMax(t, bits), scalar("rescaling_rate", 1))
}

// finish ends a block at l with the ReLU, if any, and the quantizer that give t its limits.
func (w *writer) finish(l *savedLayer, t *integer.Tensor) error {
	lo, hi := int64(t.Min-t.Zero), int64(t.Max-t.Zero)
	valueBits := max(bits.Len64(uint64(hi)), fracBits(t), 1)
	width, signed := valueBits+1, true
	switch {
	case lo == 0:
		c := object{"max_value": nil}
		if hi != 1<<valueBits-1 {
			// Any width that holds the limit will do, and Akida has 4 and 8.
			c["max_value"], valueBits = float32(hi)*t.Scale, max(valueBits, 4)
			if valueBits > 4 {
				valueBits = max(valueBits, 7)
			}
		}
		l = w.add("QuantizedReLU", w.Name+"_relu", c, l.Name)
		width, signed = valueBits, valueBits == 7
		if signed {
			width++
		}
	case lo != -1<<valueBits || hi != -lo-1:
		return fmt.Errorf("QuantizeML cannot clamp to [%v, %v]", t.Dequantize(t.Min), t.Dequantize(t.Max))
	}
	quantize(l, t, width, signed)
	w.names[t] = l.Name
	return nil
}
