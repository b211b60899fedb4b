package layers

import (
	"encoding/json"
	"errors"
	"slices"

	"github.com/go-qat/qat/internal/shapes"
)

func init() { register(&ZeroPadding1D{}, &ZeroPadding2D{}, &Cropping1D{}, &Cropping2D{}) }

// Margins is the amounts before and after each axis: {left, right} for a
// sequence and {top, bottom, left, right} for an image. One number stands for
// all, two for an image's rows and columns, and three for the axes of a volume.
type Margins []int

// MarshalJSON implements [json.Marshaler].
func (m Margins) MarshalJSON() ([]byte, error) {
	if len(m) >= 4 {
		return json.Marshal(slices.Collect(slices.Chunk([]int(m), 2)))
	}
	return Axes(m).MarshalJSON()
}

// UnmarshalJSON implements [json.Unmarshaler].
func (m *Margins) UnmarshalJSON(text []byte) error {
	var pairs [][2]int
	if json.Unmarshal(text, &pairs) == nil && len(pairs) >= 2 {
		*m = nil
		for _, pair := range pairs {
			*m = append(*m, pair[:]...)
		}
		return nil
	}
	var ok bool
	if *m, ok = integers(parse(string(text))); !ok {
		return errors.New("want whole numbers")
	}
	return nil
}

// margins returns the amounts for an image's rows and columns.
func (b *Builder) margins(m Margins, rank int) [2][2]int {
	switch {
	case len(m) == 0 || slices.Min(m) < 0 || slices.Max(m) > maxExtent:
	case rank == 1 && len(m) <= 2:
		return [2][2]int{{}, {m[0], m[len(m)-1]}}
	case len(m) <= 2:
		return [2][2]int{{m[0], m[0]}, {m[len(m)-1], m[len(m)-1]}}
	case rank == 2 && len(m) == 4:
		return [2][2]int{{m[0], m[1]}, {m[2], m[3]}}
	}
	b.Errorf("want margins from 0 to %d for %d axes, got %v", maxExtent, rank, m)
	return [2][2]int{}
}

// ZeroPadding2D surrounds an image with zeros, by default one on each side.
type ZeroPadding2D struct {
	Base
	Padding    Margins `keras:"padding,default=1"`
	DataFormat string  `keras:"data_format,default=channels_last"`
}

// ZeroPadding1D puts zeros before and after a sequence.
type ZeroPadding1D ZeroPadding2D

// Emit implements [Layer].
func (l *ZeroPadding2D) Emit(b *Builder, x *Value) *Value { return l.emit(b, x, 2) }

// Emit implements [Layer].
func (l *ZeroPadding1D) Emit(b *Builder, x *Value) *Value { return (*ZeroPadding2D)(l).emit(b, x, 1) }

func (l *ZeroPadding2D) emit(b *Builder, x *Value, rank int) *Value {
	return b.spatial(x, rank, l.DataFormat, func(x *Value) *Value { return b.pad(x, b.margins(l.Padding, rank)) })
}

func (b *Builder) pad(image *Value, m [2][2]int) *Value {
	if m == [2][2]int{} {
		return image
	}
	return b.move(shapes.Pad{Amounts: [][2]int{m[0], m[1], {}}}, image)
}

// Cropping2D cuts the margins off an image.
type Cropping2D struct {
	Base
	Cropping   Margins `keras:"cropping,default=0"`
	DataFormat string  `keras:"data_format,default=channels_last"`
}

// Cropping1D cuts the ends off a sequence, by default one step each.
type Cropping1D struct {
	Base
	Cropping Margins `keras:"cropping,default=1"`
}

// Emit implements [Layer].
func (l *Cropping2D) Emit(b *Builder, x *Value) *Value {
	return b.spatial(x, 2, l.DataFormat, func(x *Value) *Value { return b.crop(x, b.margins(l.Cropping, 2)) })
}

// Emit implements [Layer].
func (l *Cropping1D) Emit(b *Builder, x *Value) *Value {
	return b.spatial(x, 1, "channels_last", func(x *Value) *Value { return b.crop(x, b.margins(l.Cropping, 1)) })
}

func (b *Builder) crop(image *Value, m [2][2]int) *Value { return b.cut(image, m[:]) }

// cut takes margins off the first axes.
func (b *Builder) cut(image *Value, m [][2]int) *Value {
	shape := image.Shape
	for axis, cut := range m {
		if cut[0]+cut[1] >= shape[axis] {
			return b.Errorf("cropping %v leaves nothing of a size of %d", cut, shape[axis])
		}
		image = b.slice(image, axis, cut[0], shape[axis]-cut[0]-cut[1], 1)
	}
	return image
}
