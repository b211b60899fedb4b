package quantizers

import (
	"fmt"
	"math"
	"math/bits"
)

const (
	// DefaultBufferBits is the width of a fixed-point layer's working integers.
	DefaultBufferBits = 32
	scaleBits         = 8 // of a channel's multiplier
)

// fixedPoint is QuantizeML's arithmetic: activations have a binary point and
// no offset, and shifts align them.
type fixedPoint struct {
	bufferBits int
}

func (fixedPoint) Name() string           { return "fixedpoint" }
func (fixedPoint) Exports() []string      { return []string{".onnx", ".c", ".npz", ".h5"} }
func (fixedPoint) MaxActivationBits() int { return 8 }

func (fixedPoint) Rules() Rules {
	return Rules{FullRange: true, BiasBits: 8, SignedBytes: true, InputsToEven: true}
}

func (fixedPoint) Runtimes(extension string) []string {
	if extension == ".h5" {
		return []string{"QuantizeML"}
	}
	return portable{}.Runtimes(extension)
}

// Format stores unsigned values in an int8 too, less 128. No format has more
// fractional bits than value bits.
func (fixedPoint) Format(step float32, below int32, bits int) Format {
	f := Format{Scale: stepOf(min(fracBits(step), bits-int(min(below, 1))))}
	if below == 0 {
		f.Zero, f.Min, f.Max = -128, -128, 1<<bits-129
	} else {
		f.Min, f.Max = -1<<(bits-1), 1<<(bits-1)-1
	}
	return f
}

func stepOf(fracBits int) float32 { return float32(math.Ldexp(1, -fracBits)) }

// fracBits returns the fractional bits whose step is nearest by ratio.
func fracBits(step float32) int {
	fraction, exponent := math.Frexp(float64(step))
	if fraction < math.Sqrt2/2 {
		exponent--
	}
	return -exponent
}

func (fixedPoint) Channel(in, out Format, step float64, largest int32) Channel {
	ratio := float64(in.Scale) / float64(out.Scale)
	r := NewRescale(max(ratio*max(step, minScale), 0x1p-31), scaleBits, HalfUp)
	// QuantizeML multiplies in float32. Where weights are fine enough to make up for
	// it, a shorter multiplier keeps every product that does not saturate exact.
	if exact := 24 - bits.Len64(uint64(out.Reach()-1)); largest > 7 && r.Shift > exact {
		r.Multiplier, r.Shift = int32(math.Round(math.Ldexp(r.Real(), exact))), exact
	}
	if r.Real() < ratio*minScale {
		r.Multiplier++
	}
	return Channel{1, float32(r.Real() / ratio), r}
}

func (t fixedPoint) Sum(a, b, out Format) (Sum, float32, error) {
	finest := max(fracBits(a.Scale), fracBits(b.Scale))
	shiftA, shiftB := finest-fracBits(a.Scale), finest-fracBits(b.Scale)
	if reach := math.Ldexp(float64(a.Reach()), shiftA) + math.Ldexp(float64(b.Reach()), shiftB); reach > math.Ldexp(1, t.bufferBits-1) {
		return Sum{}, 0, fmt.Errorf("operands aligned by shifts of %d and %d need %.0f bits, but the buffer has %d",
			shiftA, shiftB, math.Ceil(math.Log2(reach))+1, t.bufferBits)
	}
	return Sum{
		A:   Rescale{Multiplier: 1 << shiftA},
		B:   Rescale{Multiplier: 1 << shiftB},
		Out: NewRescale(math.Ldexp(1, fracBits(out.Scale)-finest), 1, HalfUp),
	}, out.Scale, nil
}

func (fixedPoint) Product(a, b, out Format) (Rescale, float32, error) {
	return NewRescale(float64(a.Scale)*float64(b.Scale)/float64(out.Scale), 1, HalfUp), out.Scale, nil
}
