package data

import (
	"fmt"
	"math/rand/v2"
	"strings"
)

// An Augmentation says how training samples are varied at random.
type Augmentation struct {
	// Flip mirrors half of the images from left to right.
	Flip bool
	// Shift moves an image along each side, or a series in time, by up to a
	// tenth of its length. The edge is repeated to fill the gap.
	Shift bool
}

// ParseAugmentation reads a list such as "flip,shift". The empty list and "none" mean none.
func ParseAugmentation(list string) (Augmentation, error) {
	var a Augmentation
	for word := range strings.SplitSeq(list, ",") {
		switch strings.ToLower(strings.TrimSpace(word)) {
		case "flip":
			a.Flip = true
		case "shift":
			a.Shift = true
		case "", "none":
		default:
			return Augmentation{}, fmt.Errorf("unknown augmentation %q; want flip or shift", word)
		}
	}
	return a, nil
}

// Apply varies one sample in place. The shape is (height, width, channels) for
// an image and (steps, channels) for a series. Other samples stay as they are.
func (a Augmentation) Apply(sample []float32, shape []int, rng *rand.Rand) {
	if len(shape) != 2 && len(shape) != 3 {
		return
	}
	sample = sample[:Field{Shape: shape}.Size()]
	if len(sample) == 0 {
		return
	}
	rowSize := len(sample) / shape[0]
	if a.Shift {
		shift(sample, rowSize, randomOffset(shape[0], rng))
	}
	if len(shape) == 2 {
		return
	}
	flipped := a.Flip && rng.IntN(2) == 1
	offset := 0
	if a.Shift {
		offset = randomOffset(shape[1], rng)
	}
	for start := 0; start < len(sample); start += rowSize {
		row := sample[start : start+rowSize]
		if flipped {
			mirror(row, shape[2])
		}
		shift(row, shape[2], offset)
	}
}

func randomOffset(side int, rng *rand.Rand) int {
	reach := (side + 5) / 10
	return rng.IntN(2*reach+1) - reach
}

// shift moves the items of s, each of the given size, by offset places. The
// item at the edge that they leave is repeated.
func shift(s []float32, size, offset int) {
	gap := offset * size
	switch {
	case gap > 0:
		copy(s[gap:], s)
		for i := size; i < gap; i++ {
			s[i] = s[i-size]
		}
	case gap < 0:
		copy(s, s[-gap:])
		for i := len(s) - size - 1; i >= len(s)+gap; i-- {
			s[i] = s[i+size]
		}
	}
}

// mirror reverses the order of the items of s, each of the given size.
func mirror(s []float32, size int) {
	for left, right := 0, len(s)-size; left < right; left, right = left+size, right-size {
		for c := range size {
			s[left+c], s[right+c] = s[right+c], s[left+c]
		}
	}
}
