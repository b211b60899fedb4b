package layers

import (
	"slices"

	"github.com/go-qat/qat/internal/shapes"
)

func init() { register(&ZeroPadding3D{}, &Cropping3D{}, &UpSampling3D{}, &SpatialDropout3D{}) }

// volumeMargins returns the amounts before and after each axis of a volume.
func (b *Builder) volumeMargins(m Margins) (amounts [][2]int) {
	if !slices.Contains([]int{1, 3, 6}, len(m)) {
		b.Errorf("want margins for 3 axes, got %v", m)
		return nil
	}
	for axis := range 3 {
		own := m[axis*len(m)/3:][:max(len(m)/3, 1)]
		amounts = append(amounts, b.margins(own, 1)[1])
	}
	return amounts
}

// ZeroPadding3D surrounds a volume with zeros.
type ZeroPadding3D ZeroPadding2D

// Emit implements [Layer].
func (l *ZeroPadding3D) Emit(b *Builder, x *Value) *Value {
	return b.spatial(x, 3, l.DataFormat, func(x *Value) *Value {
		return b.move(shapes.Pad{Amounts: append(b.volumeMargins(l.Padding), [2]int{})}, x)
	})
}

// Cropping3D cuts the margins off a volume, by default one position on each side.
type Cropping3D struct {
	Base
	Cropping   Margins `keras:"cropping,default=1"`
	DataFormat string  `keras:"data_format,default=channels_last"`
}

// Emit implements [Layer].
func (l *Cropping3D) Emit(b *Builder, x *Value) *Value {
	return b.spatial(x, 3, l.DataFormat, func(x *Value) *Value { return b.cut(x, b.volumeMargins(l.Cropping)) })
}

// UpSampling3D repeats each position of a volume, by default twice along each axis.
type UpSampling3D struct {
	Base
	Size       []int  `keras:"size,default=2"`
	DataFormat string `keras:"data_format,default=channels_last"`
}

// Emit implements [Layer].
func (l *UpSampling3D) Emit(b *Builder, x *Value) *Value {
	return b.spatial(x, 3, l.DataFormat, func(x *Value) *Value {
		b.extents("size", &l.Size, 3)
		for axis := 0; axis < 3 && !b.Failed(); axis++ {
			x = b.take(x, axis, x.Shape[axis]*l.Size[axis], func(i int) int { return i / l.Size[axis] })
		}
		return x
	})
}

// SpatialDropout3D zeroes whole channels of a volume in training.
type SpatialDropout3D SpatialDropout2D

// Emit implements [Layer].
func (l *SpatialDropout3D) Emit(b *Builder, x *Value) *Value {
	if l.DataFormat == "channels_first" {
		return b.dropout(x, l.Rate, []int{x.Shape[0], 1, 1, 1})
	}
	return b.dropout(x, l.Rate, []int{1, 1, 1, x.Channels()})
}
