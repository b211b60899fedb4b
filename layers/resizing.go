package layers

import (
	"math"

	"github.com/go-qat/qat/internal/graph"
	"github.com/go-qat/qat/internal/shapes"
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
// is "nearest", the default, "bilinear", "bicubic", "lanczos3" or "lanczos5".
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
// another that [UpSampling2D] has.
type Resizing struct {
	Base
	Height            int      `keras:"height"`
	Width             int      `keras:"width"`
	Interpolation     string   `keras:"interpolation,default=bilinear"`
	CropToAspectRatio bool     `keras:"crop_to_aspect_ratio"`
	Antialias         bool     `keras:"antialias,omitzero"`
	DataFormat        string   `keras:"data_format,default=channels_last"`
	PadToAspectRatio  bool     `keras:"pad_to_aspect_ratio,omitzero"`
	FillValue         float64  `keras:"fill_value,omitzero"`
	_                 struct{} `keras:"fill_mode"`
}

// Emit implements [Layer].
func (l *Resizing) Emit(b *Builder, x *Value) *Value {
	return b.spatial(x, 2, l.DataFormat, func(x *Value) *Value {
		size := b.pair("height and width", &[]int{l.Height, l.Width}, 2)
		if l.CropToAspectRatio {
			x = b.centre(x, withAspect([2]int(x.Shape), size))
		}
		if height, width := x.Shape[0], x.Shape[1]; l.PadToAspectRatio && !l.CropToAspectRatio {
			if l.FillValue != 0 {
				return b.Errorf("want padding with zeros, got %v", l.FillValue)
			}
			rows, columns := max(width*size[0]/size[1]-height, 0)/2, max(height*size[1]/size[0]-width, 0)/2
			x = b.pad(x, [2][2]int{{rows, rows}, {columns, columns}})
		}
		if l.Antialias && l.Interpolation != "nearest" {
			return b.filter(x, size, l.Interpolation, true)
		}
		return b.resize(x, size, l.Interpolation)
	})
}

// withAspect returns the largest part of an image with the proportions of a size.
func withAspect(image, size [2]int) [2]int {
	return [2]int{min(image[0], max(image[1]*size[0]/size[1], 1)), min(image[1], max(image[0]*size[1]/size[0], 1))}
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
		return b.filter(x, size, interpolation, false)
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
	shape, wide, narrow := x.Shape, shapes.Point, shapes.Point
	for axis, f := range factor {
		x = b.take(x, axis, shape[axis]*f+f/2*2, func(i int) int { return min(max(i-f/2, 0)/f, shape[axis]-1) })
		wide.Size[axis], narrow.Size[axis] = f, 2-f%2
	}
	for _, w := range []graph.Window{wide, narrow} {
		if w != shapes.Point {
			x = b.apply(mean(w), x)
		}
	}
	return x
}

// interpolate gives one axis n positions, each a mix of its two neighbours.
func (b *Builder) interpolate(x *Value, axis, n int) *Value {
	last := float64(x.Shape[axis] - 1)
	position := func(i int) float64 { return min(max((float64(i)+0.5)*(last+1)/float64(n)-0.5, 0), last) }
	return b.mix(x, axis, n, 2, func(i, side int) (int, float64) {
		return min(int(position(i))+side, int(last)), math.Abs(float64(1-side) - (position(i) - math.Floor(position(i))))
	})
}

// mix gives one axis n positions, each the sum of so many taps: a position of x and its share.
func (b *Builder) mix(x *Value, axis, n, taps int, tap func(i, k int) (source int, share float64)) *Value {
	var terms []*Value
	for k := 0; k == 0 || k < taps && !b.Failed(); k++ {
		shares := make([]float64, n)
		neighbours := b.take(x, axis, n, func(i int) (source int) {
			source, shares[i] = tap(i, k)
			return source
		})
		terms = append(terms, b.along(neighbours, []int{axis}, func(x *Value) *Value { return b.rescale(x, shares, 0) }))
	}
	return b.merge(graph.Add{}, terms)
}

// A filter weighs a pixel by its distance, which is less than the radius.
type filter struct {
	radius float64
	weight func(distance float64) float64
}

var filters = map[string]filter{
	"bilinear": {1, func(d float64) float64 { return 1 - d }},
	"bicubic": {2, func(d float64) float64 { // Keys's, with a = −0.5
		if d < 1 {
			return (1.5*d-2.5)*d*d + 1
		}
		return ((2.5-0.5*d)*d-4)*d + 2
	}},
	"lanczos3": lanczos(3), "lanczos5": lanczos(5),
}

func lanczos(radius float64) filter {
	return filter{radius, func(d float64) float64 {
		d = math.Pi * max(d, 1e-9)
		return radius * math.Sin(d) * math.Sin(d/radius) / (d * d)
	}}
}

// filter resamples an image by the named filter, which against aliasing widens as
// the image shrinks. The weights of the pixels inside the image sum to 1.
func (b *Builder) filter(x *Value, size [2]int, name string, antialias bool) *Value {
	const maxTaps = 64
	f, ok := filters[name]
	if !ok {
		return b.Errorf(`want the interpolation "nearest", "bilinear", "bicubic", "lanczos3" or "lanczos5", got %q`, name)
	}
	for axis, n := range size {
		if b.Failed() || n == x.Shape[axis] || !b.afford(n) {
			continue
		}
		from, width := x.Shape[axis], 1.0
		if antialias {
			width = max(float64(from)/float64(n), 1)
		}
		taps := min(int(math.Ceil(2*f.radius*width)), from)
		if taps > maxTaps {
			return b.Errorf("want at most %d pixels under the filter, got %d", maxTaps, taps)
		}
		x = b.mix(x, axis, n, taps, func(i, k int) (int, float64) {
			centre := (float64(i)+0.5)*float64(from)/float64(n) - 0.5
			first, weights, total := min(max(int(math.Floor(centre-f.radius*width))+1, 0), from-taps), [maxTaps]float64{}, 0.0
			for j := range taps {
				if d := math.Abs(float64(first+j)-centre) / width; d < f.radius {
					weights[j] = f.weight(d)
				}
				total += weights[j]
			}
			return first + k, weights[k] / total
		})
	}
	return x
}
