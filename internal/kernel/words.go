package kernel

import (
	"github.com/go-qat/qat/internal/parallel"
)

// A Word says what 32 bits of a matrix product's operands hold.
type Word int

// The words. The integer ones multiply unsigned inputs by signed weights.
const (
	Float32  Word = iota
	BFloat16      // two
	Int16         // two
	Uint8         // four
	Int8          // four, each input less 128, for processors that multiply only like signs
	// ScaledInt16 has two floats, which are scaled to the most bits that their sums have room
	// for. It serves gradients and Winograd's components. The weights must be whole numbers of 16 bits.
	ScaledInt16

	// In a depthwise product each column, and so each lane of a vector, has an input of its own.
	laneFloat32
	laneUint8

	words
)

// IntegerWord returns the fastest word for products of 8-bit codes.
func IntegerWord() Word { return fastest(Uint8, fastest(Int8, Int16)) }

// GradientWord returns the fastest word with 8 significant bits or more.
func GradientWord() Word { return fastest(BFloat16, Float32) }

// CodeGradientWord is [GradientWord] for a product whose weights are codes.
func CodeGradientWord() Word { return fastest(BFloat16, fastest(ScaledInt16, Float32)) }

// HasTiles reports whether the path in use multiplies the word with vectors.
func (w Word) HasTiles() bool { return active.tiles[w] != nil }

func fastest(choice, otherwise Word) Word {
	if choice.HasTiles() {
		return choice
	}
	return otherwise
}

// size returns the bytes of one input element.
func (w Word) size() int { return [...]int{4, 2, 2, 1, 1, 2, 4, 1}[w] }

// elements returns how many products one word sums.
func (w Word) elements() int { return [...]int{1, 2, 2, 4, 4, 2, 1, 1}[w] }

func (w Word) lanewise() bool { return w == laneFloat32 || w == laneUint8 }
func (w Word) integer() bool  { return w == Int16 || w == Uint8 || w == Int8 || w == laneUint8 }

// encode returns x as the word's input elements, which for an integer word
// are x×inverse + zero, rounded; those must lie in 0 to 255, or fit a ScaledInt16.
func (w Word) encode(x []float32, inverse, zero float32, s *parallel.Scratch) []byte {
	if w.size() == 4 {
		return parallel.View[byte](x)
	}
	raw := parallel.Borrow[byte](s, len(x)*w.size())
	// The last word may reach past the end. What it finds there meets a zero weight, but must not be NaN.
	clear(raw[len(raw):][:4])
	n := swept(len(x))
	code := func(i int) int32 { return int32(x[i]*inverse + zero + 0.5) }
	switch w {
	case BFloat16:
		ToBFloat16(parallel.View[BHalf](raw), x)
	case Int16, ScaledInt16:
		halves := parallel.View[int16](raw)
		if n > 0 {
			active.encodeInt16(halves[:n], x, inverse, zero)
		}
		for i := n; i < len(x); i++ {
			halves[i] = roundInt16(x[i]*inverse + zero)
		}
	case Int8:
		if n > 0 {
			active.encodeInt8(parallel.View[int8](raw[:n]), x, inverse, zero-128)
		}
		for i := n; i < len(x); i++ {
			raw[i] = uint8(code(i) - 128)
		}
	default:
		if n > 0 {
			active.encodeUint8(raw[:n], x, inverse, zero)
		}
		for i := n; i < len(x); i++ {
			raw[i] = uint8(code(i))
		}
	}
	return raw
}

// offset returns the codes plus 128, as an integer word's input elements.
func (w Word) offset(codes []int8, s *parallel.Scratch) []byte {
	if w == Int8 {
		return parallel.View[byte](codes)
	}
	raw := parallel.Borrow[byte](s, len(codes)*w.size())
	n := swept(len(codes)) &^ 63
	if w == Int16 {
		halves := parallel.View[int16](raw)
		if n > 0 {
			active.offsetInt16(halves[:n], codes)
		}
		for i := n; i < len(codes); i++ {
			halves[i] = int16(codes[i]) + 128
		}
		return raw
	}
	if n > 0 {
		active.offsetUint8(raw[:n], codes)
	}
	for i := n; i < len(codes); i++ {
		raw[i] = uint8(codes[i]) + 128
	}
	return raw
}

// insert adds x to a row of weight words as their element number k. The row
// starts out as zeros; integer words need whole numbers.
func (w Word) insert(row []uint32, x []float32, k int) {
	width := uint32(32 / w.elements())
	shift, mask := uint32(k)*width, uint32(1<<width-1)
	switch {
	case w == BFloat16:
		for i, v := range x {
			row[i] |= uint32(bfloat16(v)) << shift
		}
	case w.integer() || w == ScaledInt16:
		n := swept(len(x))
		if n > 0 {
			active.insert(first(row, n), first(x, n), mask, shift)
		}
		for i := n; i < len(x); i++ {
			row[i] |= uint32(int32(x[i])) & mask << shift
		}
	default:
		copy(parallel.View[float32](row), x)
	}
}
