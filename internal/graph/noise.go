package graph

import "math/rand/v2"

// A Noise is a random map that a [Dropout] applies to each sample in training:
// a [Jitter], a [Tone] or a [Warp]. Outside training it is the identity, so
// freezing drops it.
type Noise interface{ noise() }

// Jitter draws a gain and an offset for each element.
type Jitter func(*rand.Rand) (gain, offset float32)

// Tone draws a contrast and a brightness for each image. The contrast scales the
// distances from each channel's mean. The gradient passes straight through Range.
type Tone struct {
	Draw  func(*rand.Rand) (contrast, brightness float32)
	Range Clamp
}

// Warp draws an affine map for each image. The pixel of the result at (row,
// column), counted from the centre, is read from the source at map × (row, column, 1).
type Warp struct {
	Draw    func(*rand.Rand) [2][3]float64
	Nearest bool // or else bilinear
	// Edge maps a position to one in [0, n), or to −1 for Fill.
	Edge func(i, n int) int
	Fill float32
}

func (Jitter) noise() {}
func (Tone) noise()   {}
func (Warp) noise()   {}
