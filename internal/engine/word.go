package engine

import "github.com/go-qat/qat/internal/kernel"

// A wordType says what 32 bits of a product's inputs hold. Weights are signed, and as wide as the inputs.
type wordType int

const (
	int16Word  wordType = iota // two int16
	uint8Word                  // four unsigned bytes
	int8Word                   // four signed bytes, for processors that multiply only like signs
	narrowWord                 // four unsigned bytes, summed in two halves of 16 bits that must not overflow
	wordTypes
)

// size returns the bytes of one element.
func (w wordType) size() int { return 1 + flag(w == int16Word) }

// elements returns how many products one word sums.
func (w wordType) elements() int { return 4 >> flag(w == int16Word) }

// bytes returns the word of bytes in which the inputs of this one are stored.
func (w wordType) bytes() wordType {
	if w == int8Word {
		return int8Word
	}
	return uint8Word
}

// limits returns the range of an input element.
func (w wordType) limits() interval {
	return [wordTypes]interval{uint8Word: {0, 255}, int8Word: {-128, 127}, int16Word: {-1 << 15, 1<<15 - 1}}[w]
}

// multiplyAdd adds the product of the word at a and each word of b to sums.
func (w wordType) multiplyAdd(sums []int32, a []byte, b []uint32) {
	[...]kernel.Word{int16Word: kernel.Int16, uint8Word: kernel.Uint8}[w].MultiplyAdd(sums, a, b)
}
