package layers

import (
	"math"

	"github.com/go-qat/qat/internal/graph"
	"github.com/go-qat/qat/internal/kernel"
)

func init() { register(&UpSampling1D{}, &UpSampling2D{}, &Resizing{}, &CenterCrop{}) }

// UpSampling1D repeats each step of a sequence Size times, by default twice.
type UpSampling1D struct {
	Base
	Size int `keras:"size,default=2"`
}

// Emit implements [Layer].
func (l *UpSampling1D) Emit(b *Builder, x *Value) *Value {
	return b.spatial(x, 1, "channels_last", func(x *Value) *Value {
		return b.resize(x, [2]int{1, x.Shape[1] * b.pair("size", &[]int{l.Size}, 1)[1]}, "nearest")
	})
}

// UpSampling2D enlarges an image by whole factors, by default 2. Interpolation
// is "nearest", the default, or "bilinear".
type UpSampling2D struct {
	Base
	Size          []int  `keras:"size,default=2"`
	DataFormat    string `keras:"data_format,default=channels_last"`
	Interpolation string `keras:"interpolation,default=nearest"`
}

// Emit implements [Layer].
func (l *UpSampling2D) Emit(b *Builder, x *Value) *Value {
	return b.spatial(x, 2, l.DataFormat, func(x *Value) *Value {
		factor := b.pair("size", &l.Size, 2)
		return b.resize(x, [2]int{x.Shape[0] * factor[0], x.Shape[1] * factor[1]}, l.Interpolation)
	})
}

// Resizing gives an image a size. Interpolation is "bilinear", the default, or
// "nearest".
type Resizing struct {
	Base
	Height            int      `keras:"height"`
	Width             int      `keras:"width"`
	Interpolation     string   `keras:"interpolation,default=bilinear"`
	CropToAspectRatio bool     `keras:"crop_to_aspect_ratio"`
	DataFormat        string   `keras:"data_format,default=channels_last"`
	_                 struct{} `keras:"pad_to_aspect_ratio,only=false"`
	_                 struct{} `keras:"antialias,only=false"`
	_                 struct{} `keras:"fill_mode"`
	_                 struct{} `keras:"fill_value"`
}

// Emit implements [Layer].
func (l *Resizing) Emit(b *Builder, x *Value) *Value {
	return b.spatial(x, 2, l.DataFormat, func(x *Value) *Value {
		size := b.pair("height and width", &[]int{l.Height, l.Width}, 2)
		if height, width := x.Shape[0], x.Shape[1]; l.CropToAspectRatio {
			x = b.centre(x, [2]int{min(height, max(width*size[0]/size[1], 1)), min(width, max(height*size[1]/size[0], 1))})
		}
		return b.resize(x, size, l.Interpolation)
	})
}

// CenterCrop takes the middle of an image. One that is too small is enlarged.
type CenterCrop struct {
	Base
	Height     int    `keras:"height"`
	Width      int    `keras:"width"`
	DataFormat string `keras:"data_format,default=channels_last"`
}

// Emit implements [Layer].
func (l *CenterCrop) Emit(b *Builder, x *Value) *Value {
	return b.spatial(x, 2, l.DataFormat, func(x *Value) *Value {
		if l.Height > x.Shape[0] || l.Width > x.Shape[1] {
			return b.Call("", &Resizing{Height: l.Height, Width: l.Width, CropToAspectRatio: true}, x)
		}
		return b.centre(x, b.pair("height and width", &[]int{l.Height, l.Width}, 2))
	})
}

func (b *Builder) centre(image *Value, size [2]int) *Value {
	shape := image.Shape
	for axis, n := range size {
		image = b.slice(image, axis, (shape[axis]-n)/2, n, 1)
	}
	return image
}

// resize samples an image at the centres of the new pixels.
func (b *Builder) resize(x *Value, size [2]int, interpolation string) *Value {
	switch {
	case interpolation != "nearest" && interpolation != "bilinear":
		return b.Errorf(`want the interpolation "nearest" or "bilinear", got %q`, interpolation)
	case b.Failed():
		return x
	}
	shape := x.Shape
	if interpolation == "bilinear" && size[0]%shape[0] == 0 && size[1]%shape[1] == 0 {
		return b.enlarge(x, [2]int{size[0] / shape[0], size[1] / shape[1]})
	}
	for axis, n := range size {
		if interpolation == "nearest" {
			x = b.take(x, axis, n, func(i int) int { return (2*i + 1) * shape[axis] / (2 * n) })
		} else if n != shape[axis] && b.afford(n) {
			x = b.interpolate(x, axis, n)
		}
	}
	return x
}

// enlarge interpolates by whole factors. That is repeating each pixel and taking
// a moving mean as wide as the factor, which a second of width 2 centres if the
// factor is even.
func (b *Builder) enlarge(x *Value, factor [2]int) *Value {
	shape, wide, narrow := x.Shape, kernel.Point, kernel.Point
	for axis, f := range factor {
		x = b.take(x, axis, shape[axis]*f+f/2*2, func(i int) int { return min(max(i-f/2, 0)/f, shape[axis]-1) })
		wide.Size[axis], narrow.Size[axis] = f, 2-f%2
	}
	for _, w := range []graph.Window{wide, narrow} {
		if w != kernel.Point {
			x = b.apply(mean(w), x)
		}
	}
	return x
}

// interpolate gives one axis n positions, each a mix of its two neighbours.
func (b *Builder) interpolate(x *Value, axis, n int) *Value {
	last := float64(x.Shape[axis] - 1)
	position := func(i int) float64 { return min(max((float64(i)+0.5)*(last+1)/float64(n)-0.5, 0), last) }
	var sides [2]*Value
	for side := range sides {
		shares := make([]float64, n)
		for i := range shares {
			shares[i] = math.Abs(float64(1-side) - (position(i) - math.Floor(position(i))))
		}
		neighbours := b.take(x, axis, n, func(i int) int { return min(int(position(i))+side, int(last)) })
		sides[side] = b.along(neighbours, []int{axis}, func(x *Value) *Value { return b.rescale(x, shares, 0) })
	}
	return b.apply(graph.Add{}, sides[0], sides[1])
}
