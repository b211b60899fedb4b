package spectrum

import (
	"math"
	"math/bits"
)

// Radian is 1 in an angle, and HalfTurn is π.
const (
	Radian   = 1 << 16
	HalfTurn = 205887
)

// Arctangents has atan(i/128) times 2^16.
var Arctangents = tabulate(math.Atan)

// angle returns that of re + i×im, from −[HalfTurn] to HalfTurn. Neither part may be the least int32.
func angle(re, im int32) int32 {
	x, y := uint32(max(re, -re)), uint32(max(im, -im))
	short, long := min(x, y), max(x, y)
	if long == 0 {
		return 0
	}
	excess := max(bits.Len32(long)-16, 0)
	tangent := min(short>>excess<<16/(long>>excess), math.MaxUint16)
	a := interpolate(&Arctangents, int32(tangent)) >> 9
	if y > x {
		a = HalfTurn/2 - a
	}
	if re < 0 {
		a = HalfTurn - a
	}
	if im < 0 {
		return -a
	}
	return a
}

func floatAngle(re, im float32) float32 { return float32(math.Atan2(float64(im), float64(re))) }
