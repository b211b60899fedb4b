package data

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
)

// An Augmentation says how training samples are varied at random.
type Augmentation struct {
	// Flip mirrors half of the images from left to right.
	Flip bool
	// Shift moves an image along each side, or a series in time, by up to a
	// tenth of its length. The edge is repeated to fill the gap; in sound, silence fills it.
	Shift bool
	// Gain makes sound louder or softer by up to 6 dB.
	Gain bool
	// Noise, if not nil, is mixed into four of five samples of sound, at 5 to 30 dB below their level.
	Noise *Noise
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
		case "gain":
			a.Gain = true
		case "", "none":
		default:
			return Augmentation{}, fmt.Errorf("unknown augmentation %q; want flip, shift or gain", word)
		}
	}
	return a, nil
}

// Apply varies one sample in place. The shape is (height, width, channels) for
// an image and (steps, channels) for a series. Other samples stay as they are.
func (a Augmentation) Apply(sample []float32, shape []int, rng *rand.Rand) {
	f := Field{Shape: shape}
	a.Draw(f.Grid(), rng).Apply(sample, f)
}

// Grid returns the height and width of an image, or the steps of a series or of sound.
// It is nil for any other field.
func (f Field) Grid() []int {
	switch {
	case f.SampleRate > 0 && len(f.Shape) > 0:
		return []int{slices.Max(f.Shape)}
	case len(f.Shape) != 2 && len(f.Shape) != 3 || f.Size() == 0:
		return nil
	case f.ChannelsFirst:
		return f.Shape[1:]
	}
	return f.Shape[:len(f.Shape)-1]
}

// A Motion is one draw of an augmentation. It moves an image and its masks alike.
type Motion struct {
	grid    []int
	offsets [2]int // in cells of the grid
	flipped bool
}

// Draw returns a motion that shifts by whole cells of a grid, as [Field.Grid] gives it.
func (a Augmentation) Draw(grid []int, rng *rand.Rand) Motion {
	m := Motion{grid: grid}
	for axis, side := range grid {
		m.flipped = axis == 1 && a.Flip && rng.IntN(2) == 1
		reach := (side + 5) / 10
		if a.Shift {
			m.offsets[axis] = rng.IntN(2*reach+1) - reach
		}
	}
	return m
}

// Apply moves one sample of a field in place. The sides of the field's grid must be
// multiples of those that the motion was drawn for.
func (m Motion) Apply(sample []float32, f Field) {
	grid := f.Grid()
	if grid == nil {
		return
	}
	if f.SampleRate > 0 {
		shiftSound(sample, f, m.offsets[0]*grid[0]/m.grid[0])
		return
	}
	pixels := Field{Shape: grid}.Size()
	channels := f.Size() / pixels // that lie together
	if f.ChannelsFirst {
		channels = 1
	}
	for plane := range slices.Chunk(sample[:f.Size()], pixels*channels) {
		rowSize := len(plane) / grid[0]
		shift(plane, rowSize, m.offsets[0]*grid[0]/m.grid[0])
		if len(grid) == 1 {
			continue
		}
		for row := range slices.Chunk(plane, rowSize) {
			if m.flipped {
				mirror(row, channels)
			}
			shift(row, channels, m.offsets[1]*grid[1]/m.grid[1])
		}
	}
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
