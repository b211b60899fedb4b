package data

import (
	"cmp"
	"fmt"
	"math"
	"slices"
)

// images is a Source that decodes a file for each sample that is read.
type images struct {
	*table
	paths  []string
	labels []column // of the classes, if there are any

	masks  []string // the path of each image's mask, if there are any
	coding *maskCoding
	output Field // that the masks are for; it has no shape until that is known
}

// newImages completes s, which has its paths and any labels or masks.
func (o *opener) newImages(s images) (Source, error) {
	for _, path := range slices.Concat(s.paths, s.masks) {
		if hasExtension(path, foreignExtensions) {
			return nil, fmt.Errorf("%s: %w", path, errForeign)
		}
	}
	if o.imageShape == nil {
		first, err := readPicture(s.paths[0])
		if err != nil {
			return nil, err
		}
		if first.white > math.MaxUint8 {
			o.notef("%s has values from 0 to %d, which are brought to 0 to 255 and keep their fractions",
				s.paths[0], first.white)
		}
		var ok bool
		if o.imageShape, ok = imageShape(o.ImageShape, first.shape()); !ok {
			return nil, fmt.Errorf("want an image shape of height, width and 1, 3 or 4 channels, got %v", o.ImageShape)
		}
	}
	return s.withInput(Field{Name: "x", Shape: o.imageShape}), nil
}

// imageShape completes want from have, and reports whether images can take that shape. Channels come last in all three.
func imageShape(want, have []int) ([]int, bool) {
	shape := slices.Clone(have)
	if len(want) > len(shape) {
		return nil, false
	}
	for i, n := range want {
		shape[i] = cmp.Or(n, shape[i])
	}
	return shape, slices.Min(shape) > 0 && slices.Contains([]int{1, 3, 4}, shape[2])
}

// imageSizes returns the sizes of a field of three axes, or of two that has no axis of channels.
func imageSizes(f Field) (height, width, channels int) {
	switch {
	case len(f.Shape) == 2:
		return f.Shape[0], f.Shape[1], 1
	case f.ChannelsFirst:
		return f.Shape[1], f.Shape[2], f.Shape[0]
	}
	return f.Shape[0], f.Shape[1], f.Shape[2]
}

func (s images) resized(want Field) Source {
	if len(want.Shape) != 2 && len(want.Shape) != 3 {
		return s
	}
	height, width, channels := imageSizes(want)
	ownHeight, ownWidth, ownChannels := imageSizes(s.inputs[0])
	shape, ok := imageShape([]int{height, width, channels}, []int{ownHeight, ownWidth, ownChannels})
	if !ok {
		return s
	}
	f := Field{Name: "x", Shape: shape}
	if want.ChannelsFirst && len(want.Shape) == 3 {
		f.Shape, f.ChannelsFirst = []int{shape[2], shape[0], shape[1]}, true
	}
	return s.withInput(f)
}

func (s images) withInput(f Field) images {
	pixels := pictureColumn(f, "image", s.paths, func(p picture, dst []float32) { p.resize(dst, f) })
	targets := s.labels
	if s.masks != nil {
		height, width := maskSize(f, s.output)
		mask := Field{Name: "y", Shape: []int{height, width}}
		targets = []column{pictureColumn(mask, "mask", s.masks, func(p picture, dst []float32) {
			s.coding.resize(dst, p, height, width)
		})}
	}
	s.table = tableOf([]column{pixels}, targets)
	return s
}

// maskSize returns the height and width of an output, or of the input where the output has none.
func maskSize(input, output Field) (height, width int) {
	height, width, _ = imageSizes(input)
	// Two axes of other proportions than the input's are pixels and classes.
	if len(output.Shape) == 3 || len(output.Shape) == 2 && output.Shape[0]*width == output.Shape[1]*height {
		h, w, _ := imageSizes(output)
		return cmp.Or(h, height), cmp.Or(w, width)
	}
	return height, width
}

// pictureColumn returns a column that decodes its files, and has fill make a sample of each.
func pictureColumn(f Field, origin string, paths []string, fill func(p picture, dst []float32)) column {
	return fileColumn(f, origin, len(paths), func(row int, dst []float32) error {
		p, err := readPicture(paths[row])
		if err == nil {
			fill(p, dst)
		}
		return err
	})
}
