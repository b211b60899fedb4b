package wav

import (
	"encoding/binary"
	"math"
)

// The encodings of samples, as a file numbers them.
const (
	pcm        = 1
	float      = 3
	aLaw       = 6
	muLaw      = 7
	extensible = 0xfffe // the true one follows
)

// decoder returns the function that reads a sample of size bytes, or nil if there is none.
func decoder(encoding uint16, size int, order binary.ByteOrder) func([]byte) float32 {
	switch {
	case encoding == pcm && size == 1:
		return func(b []byte) float32 { return (float32(b[0]) - 128) / (1 << 7) }
	case encoding == pcm && size == 2:
		return func(b []byte) float32 { return float32(int16(order.Uint16(b))) / (1 << 15) }
	case encoding == pcm && size == 3 && order == binary.BigEndian:
		return func(b []byte) float32 { return pcm24(b[0], b[1], b[2]) }
	case encoding == pcm && size == 3:
		return func(b []byte) float32 { return pcm24(b[2], b[1], b[0]) }
	case encoding == pcm && size == 4:
		return func(b []byte) float32 { return float32(int32(order.Uint32(b))) / (1 << 31) }
	case encoding == float && size == 4:
		return func(b []byte) float32 { return math.Float32frombits(order.Uint32(b)) }
	case encoding == float && size == 8:
		return func(b []byte) float32 { return float32(math.Float64frombits(order.Uint64(b))) }
	case encoding == aLaw && size == 1:
		return expandALaw
	case encoding == muLaw && size == 1:
		return expandMuLaw
	}
	return nil
}

func pcm24(high, middle, low byte) float32 {
	return float32(int(int8(high))<<16|int(middle)<<8|int(low)) / (1 << 23)
}

// G.711's two laws store a sign, 3 bits of exponent and 4 of mantissa, with some bits inverted.
func splitG711(code byte) (sign float32, exponent, mantissa int) {
	return float32(1 - 2*int(code>>7)), int(code >> 4 & 7), int(code & 15)
}

func expandALaw(b []byte) float32 {
	sign, exponent, mantissa := splitG711(b[0] ^ 0xd5)
	magnitude := 2*mantissa + 1
	if exponent > 0 {
		magnitude = (magnitude + 32) << (exponent - 1)
	}
	return sign * float32(magnitude) / (1 << 12)
}

func expandMuLaw(b []byte) float32 {
	sign, exponent, mantissa := splitG711(^b[0])
	return sign * float32((2*mantissa+33)<<exponent-33) / (1 << 13)
}
