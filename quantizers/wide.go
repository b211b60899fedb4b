package quantizers

import "math"

// Wide is the arithmetic inside the layers that work in int16 on every target:
// recurrent cells, attention and products of matrices. Its formats have a binary
// point and its multipliers 15 bits, on which TFLite's runtimes all agree.
var Wide Target = wide{}

type wide struct{ micro }

// WideFormat returns the int16 format with the given fractional bits.
func WideFormat(bits int) Format {
	return Format{Scale: float32(math.Ldexp(1, -bits)), Min: math.MinInt16, Max: math.MaxInt16}
}

// WideBits returns the most fractional bits with which an int16 reaches a magnitude.
func WideBits(reach float64) int { return 15 - int(math.Ceil(math.Log2(reach))) }

func (w wide) Channel(in, out Format, step float64, largest int32) Channel {
	return w.micro.Channel(in, out, NewRescale(step, 15, HalfUp).Real(), largest)
}
