package importer

import (
	"math"
	"slices"

	"github.com/go-qat/qat/layers"
)

// Nearest resizes x by taking, on each axis after the first, the given positions.
// That is one layer where they are those that Keras would take.
func (b *Builder) Nearest(x Value, positions [][]int) Value {
	if size, ok := b.centred(x, positions); ok {
		_, pixels := splitChannels(b, x.shape)
		switch {
		case len(size) == 2:
			return b.resize(x, size, "nearest")
		case size[0]%pixels[0] == 0:
			y := b.apply(&layers.UpSampling1D{Size: size[0] / pixels[0]}, b.channelsLast(x))
			return y.shaped(joinChannels(b, b.channels(x), size))
		}
	}
	for axis, taken := range positions {
		x = b.Take(x, axis+1, taken)
	}
	return x
}

// centred returns the new size of an image, if the positions keep its channels and
// are those nearest to the centres of the new pixels.
func (b *Builder) centred(x Value, positions [][]int) (size []int, ok bool) {
	if !x.isImage() || len(positions) != len(x.shape) {
		return nil, false
	}
	var shape []int
	for axis, taken := range positions {
		for i, at := range taken {
			if at != (2*i+1)*x.shape[axis]/(2*len(taken)) {
				return nil, false
			}
		}
		shape = append(shape, len(taken))
	}
	channels, size := splitChannels(b, shape)
	return size, channels == b.channels(x)
}

// Interpolate resizes x by reading, on each axis after the first, between its
// elements. That is one layer where it is Keras's bilinear resizing.
func (b *Builder) Interpolate(x Value, axes []Sampling) Value {
	if x.unbatched || len(axes) != len(x.shape) {
		b.Fail("want a batch, and a rule for each other axis of shape %s", b.shapeText(x))
		return x
	}
	bilinear, shape := len(axes) == 3, slices.Clone(x.shape)
	for axis, s := range axes {
		bilinear, shape[axis] = bilinear && s.centred(x.shape[axis]), len(s.Positions)
	}
	if bilinear {
		channels, size := splitChannels(b, shape)
		if channels == b.channels(x) {
			return b.resize(x, size, "bilinear")
		}
	}
	for axis, s := range axes {
		n := x.shape[axis]
		taps := 4 * int(min(math.Ceil(max(s.Width, 1)), Farthest))
		if s.keeps(n) || !b.Spend(taps*(3*layerCost+len(s.Positions))) {
			continue
		}
		x = b.resample(x, axis, s)
	}
	return x
}

// resample reads one axis of x's shape as a sum of its neighbours, each times its shares.
func (b *Builder) resample(x Value, axis int, s Sampling) Value {
	sources, shares := s.Taps(x.shape[axis], s.Positions)
	shape := slices.Repeat([]int{1}, len(x.shape))
	shape[x.stored(axis)-1] = len(s.Positions)
	zeros := &Constant{Shape: shape, Values: make([]float32, len(s.Positions))}
	var terms []Value
	for k := range sources {
		scale := &Constant{Shape: shape}
		for _, share := range shares[k] {
			scale.Values = append(scale.Values, float32(share))
		}
		neighbours := b.layout(b.take(x, axis, sources[k]), x.last)
		terms = append(terms, b.rescaleStored(neighbours, scale, zeros))
	}
	return b.apply(&layers.Add{}, terms[0], terms[1:]...)
}

// A Sampling says where and how to read an axis. Its first element is at position 0.
type Sampling struct {
	Positions []float64
	layers.Interpolation
}

// keeps reports whether it leaves an axis of n elements as it is.
func (s Sampling) keeps(n int) bool {
	return slices.EqualFunc(s.Positions, Ramp(n), func(at float64, i int) bool { return at == float64(i) })
}

// centred reports whether it reads n elements linearly at the centres of the new ones, to float32's precision.
func (s Sampling) centred(n int) bool {
	inside := func(at float64) float64 { return min(max(at, 0), float64(n-1)) }
	for i, at := range s.Positions {
		centre := (float64(i)+0.5)*float64(n)/float64(len(s.Positions)) - 0.5
		if !(math.Abs(inside(at)-inside(centre)) <= 0x1p-21*float64(n)) {
			return false
		}
	}
	return s.Cubic == 0 && s.Width <= 1
}

func (b *Builder) resize(x Value, size []int, interpolation string) Value {
	channels, old := splitChannels(b, x.shape)
	var l layers.Layer = &layers.Resizing{Height: size[0], Width: size[1], Interpolation: interpolation}
	if size[0]%old[0] == 0 && size[1]%old[1] == 0 {
		l = &layers.UpSampling2D{Size: []int{size[0] / old[0], size[1] / old[1]}, Interpolation: interpolation}
	}
	return b.apply(l, b.channelsLast(x)).shaped(joinChannels(b, channels, size))
}
