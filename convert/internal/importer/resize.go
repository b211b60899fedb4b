package importer

import "github.com/go-qat/qat/layers"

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

// Bilinear resizes an image by interpolating at the centres of its new pixels.
func (b *Builder) Bilinear(x Value, height, width int) Value {
	if x.unbatched || len(x.shape) != 3 {
		b.Fail("want a batch of images, got shape %s", b.shapeText(x))
		return x
	}
	return b.resize(x, []int{height, width}, "bilinear")
}

func (b *Builder) resize(x Value, size []int, interpolation string) Value {
	channels, old := splitChannels(b, x.shape)
	var l layers.Layer = &layers.Resizing{Height: size[0], Width: size[1], Interpolation: interpolation}
	if size[0]%old[0] == 0 && size[1]%old[1] == 0 {
		l = &layers.UpSampling2D{Size: []int{size[0] / old[0], size[1] / old[1]}, Interpolation: interpolation}
	}
	return b.apply(l, b.channelsLast(x)).shaped(joinChannels(b, channels, size))
}
