package quantizers

import (
	"math"
	"slices"
)

// micro is TFLite Micro's own arithmetic, with free multipliers.
type micro struct{}

func (micro) Name() string           { return "micro" }
func (micro) MaxActivationBits() int { return 16 }
func (micro) Rules() Rules           { return Rules{WideTensors: true, ByteConstants: true} }

// ethosU is the same arithmetic, in a .tflite file of the forms that Arm's NPUs run.
type ethosU struct{ micro }

func (ethosU) Name() string { return "ethos-u" }

func (micro) Format(step float32, below int32, bits int) Format {
	return affineFormat(step, below, bits)
}

func (micro) Channel(in, out Format, step float64, _ int32) Channel {
	scale := float32(step)
	r := multiplier(in.Scale, scale, out.Scale)
	if anyWide(in, out) {
		r = r.Narrow()
	}
	return Channel{1, scale, r}
}

func (micro) Sum(a, b, out Format) (Sum, float32, error) {
	if anyWide(a, b, out) {
		if !anyWide(a) || !anyWide(b) {
			// The kernels cannot multiply an aligned sum by 1 or more, which the coarse step of a byte may ask for.
			out.Scale = max(out.Scale, max(a.Scale, b.Scale)/(1<<14-1))
		}
		return NewSum(a.Scale, b.Scale, out.Scale, 15), out.Scale, nil
	}
	return NewSum(a.Scale, b.Scale, out.Scale, 20), out.Scale, nil
}

func (micro) Product(a, b, out Format) (Rescale, float32, error) {
	return multiplier(a.Scale, b.Scale, out.Scale), out.Scale, nil
}

// anyWide reports whether a layer with these operands and this result works in int16.
func anyWide(formats ...Format) bool {
	return slices.ContainsFunc(formats, func(f Format) bool { return f.Bits() > 8 })
}

// multiplier returns the rescale that TFLite derives for a product of tensors
// with the scales a and b.
func multiplier(a, b, out float32) Rescale {
	return NewRescale(float64(a)*float64(b)/float64(out), 31, Double)
}

// Narrow cuts a 31-bit multiplier to the 15 bits that TFLite Micro uses on the
// 64-bit accumulators of 16-bit activations.
func (r Rescale) Narrow() Rescale {
	return Rescale{int32(min((int64(r.Multiplier)+1<<15)>>16, math.MaxInt16)), max(r.Shift-16, 0), HalfUp}
}
