package layers

import (
	"math"
	"math/rand/v2"
	"strings"

	"github.com/go-qat/qat/internal/graph"
)

func init() {
	register(&RandomFlip{}, &RandomRotation{}, &RandomTranslation{}, &RandomZoom{}, &RandomCrop{}, &RandomShear{})
}

// interval returns a function that draws uniformly between the two numbers of a factor,
// or between −f and f if it is one number.
func (b *Builder) interval(key string, factor Constant) func(*rand.Rand) float64 {
	_, ends, ok := flatten(factor)
	if !ok || len(ends) > 2 {
		b.Errorf("want one number or two as %s, got %s", key, brief(factor))
		return nil
	}
	lo, hi := float64(ends[0]), float64(ends[len(ends)-1])
	if len(ends) == 1 {
		lo = -hi
	}
	return func(r *rand.Rand) float64 { return lo + (hi-lo)*r.Float64() }
}

// fillModes holds, for each fill mode, where a position outside an image reads.
var fillModes = map[string]func(i, n int) int{
	"reflect": func(i, n int) int {
		i = (i%(2*n) + 2*n) % (2 * n)
		return min(i, 2*n-1-i)
	},
	"wrap":    func(i, n int) int { return (i%n + n) % n },
	"nearest": func(i, n int) int { return min(max(i, 0), n-1) },
	"constant": func(i, n int) int {
		if i < 0 || i >= n {
			return -1
		}
		return i
	},
}

// A resampling is how a warp reads an image.
type resampling struct {
	format, interpolation, fillMode string
	fill                            float64
}

// warp resamples each image in training, by the affine map that draw returns for its size.
func (b *Builder) warp(x *Value, s resampling, draw func(r *rand.Rand, height, width float64) [2][3]float64) *Value {
	if fillModes[s.fillMode] == nil || s.interpolation != "nearest" && s.interpolation != "bilinear" {
		return b.Errorf("the fill_mode %q with the interpolation %q is not supported", s.fillMode, s.interpolation)
	}
	return b.spatial(x, 2, s.format, func(x *Value) *Value {
		return b.noise(x, graph.Warp{
			Draw:    func(r *rand.Rand) [2][3]float64 { return draw(r, float64(x.Shape[0]), float64(x.Shape[1])) },
			Nearest: s.interpolation == "nearest", Edge: fillModes[s.fillMode], Fill: float32(s.fill),
		})
	})
}

// RandomFlip mirrors half of the images in training. Mode is "horizontal",
// "vertical" or, by default, "horizontal_and_vertical".
type RandomFlip struct {
	Base
	Mode       string `keras:"mode,default=horizontal_and_vertical"`
	DataFormat string `keras:"data_format,default=channels_last"`
}

// Emit implements [Layer].
func (l *RandomFlip) Emit(b *Builder, x *Value) *Value {
	flips := [2]bool{strings.HasSuffix(l.Mode, "vertical"), strings.HasPrefix(l.Mode, "horizontal")}
	if flips == [2]bool{} {
		return b.Errorf(`want the mode "horizontal", "vertical" or "horizontal_and_vertical", got %q`, l.Mode)
	}
	s := resampling{l.DataFormat, "nearest", "nearest", 0}
	return b.warp(x, s, func(r *rand.Rand, _, _ float64) (m [2][3]float64) {
		for axis, may := range flips {
			m[axis][axis] = 1 - 2*indicator(may && r.IntN(2) == 1)
		}
		return m
	})
}

// RandomRotation turns each image in training by up to Factor of a whole turn.
type RandomRotation struct {
	Base
	Factor        Constant `keras:"factor"`
	FillMode      string   `keras:"fill_mode,default=reflect"`
	FillValue     float64  `keras:"fill_value"`
	Interpolation string   `keras:"interpolation,default=bilinear"`
	DataFormat    string   `keras:"data_format,default=channels_last"`
	_             struct{} `keras:"value_range"`
}

// Emit implements [Layer].
func (l *RandomRotation) Emit(b *Builder, x *Value) *Value {
	turn := b.interval("factor", l.Factor)
	s := resampling{l.DataFormat, l.Interpolation, l.FillMode, l.FillValue}
	return b.warp(x, s, func(r *rand.Rand, _, _ float64) [2][3]float64 {
		sin, cos := math.Sincos(2 * math.Pi * turn(r))
		return [2][3]float64{{cos, sin}, {-sin, cos}}
	})
}

// RandomTranslation shifts each image in training by shares of its size.
type RandomTranslation struct {
	Base
	HeightFactor  Constant `keras:"height_factor"`
	WidthFactor   Constant `keras:"width_factor"`
	FillMode      string   `keras:"fill_mode,default=reflect"`
	FillValue     float64  `keras:"fill_value"`
	Interpolation string   `keras:"interpolation,default=bilinear"`
	DataFormat    string   `keras:"data_format,default=channels_last"`
}

// Emit implements [Layer].
func (l *RandomTranslation) Emit(b *Builder, x *Value) *Value {
	down, right := b.interval("height_factor", l.HeightFactor), b.interval("width_factor", l.WidthFactor)
	s := resampling{l.DataFormat, l.Interpolation, l.FillMode, l.FillValue}
	return b.warp(x, s, func(r *rand.Rand, height, width float64) [2][3]float64 {
		return [2][3]float64{{1, 0, -height * down(r)}, {0, 1, -width * right(r)}}
	})
}

// RandomZoom zooms out of each image in training, or in for a negative factor.
// Without a WidthFactor it keeps the proportions.
type RandomZoom RandomTranslation

// Emit implements [Layer].
func (l *RandomZoom) Emit(b *Builder, x *Value) *Value {
	var wider func(*rand.Rand) float64
	taller := b.interval("height_factor", l.HeightFactor)
	if l.WidthFactor != nil {
		wider = b.interval("width_factor", l.WidthFactor)
	}
	s := resampling{l.DataFormat, l.Interpolation, l.FillMode, l.FillValue}
	return b.warp(x, s, func(r *rand.Rand, _, _ float64) [2][3]float64 {
		zoom := 1 + taller(r)
		m := [2][3]float64{{zoom}, {0, zoom}}
		if wider != nil {
			m[1][1] = 1 + wider(r)
		}
		return m
	})
}

// RandomCrop takes a random window of each image in training. Outside training it
// leaves the image whole, as Keras has since 3.8. A tensor has only one shape here,
// so in training the window is enlarged to the image's size.
type RandomCrop struct {
	Base
	Height     int    `keras:"height"`
	Width      int    `keras:"width"`
	DataFormat string `keras:"data_format,default=channels_last"`
	// Resize gives the result the window's size, as earlier versions of Keras did.
	// Outside training, it is then the middle of the image, resized.
	Resize bool `keras:"resize,omitzero"`
}

// Resizing returns the layer that does what one with Resize does outside training.
func (l *RandomCrop) Resizing() *Resizing {
	return &Resizing{Height: l.Height, Width: l.Width, CropToAspectRatio: true, DataFormat: l.DataFormat}
}

// Emit implements [Layer].
func (l *RandomCrop) Emit(b *Builder, x *Value) *Value {
	window := b.pair("height and width", &[]int{l.Height, l.Width}, 2)
	s := resampling{l.DataFormat, "bilinear", "nearest", 0}
	x = b.warp(x, s, func(r *rand.Rand, height, width float64) [2][3]float64 {
		image := [2]int{int(height), int(width)}
		m, shown := [2][3]float64{{1}, {0, 1}}, image
		if l.Resize {
			shown = withAspect(image, window)
		}
		for axis := 0; axis < 2 && window[0] <= image[0] && window[1] <= image[1]; axis++ {
			room := image[axis] - window[axis]
			m[axis][axis] = float64(window[axis]) / float64(shown[axis])
			m[axis][2] = float64(r.IntN(room+1)) - float64(room)/2
		}
		return m
	})
	if l.Resize {
		return b.Call("", l.Resizing(), x)
	}
	return x
}

// RandomShear shears each image in training, either way, by up to its factors.
type RandomShear struct {
	Base
	XFactor       Constant `keras:"x_factor,default=0"`
	YFactor       Constant `keras:"y_factor,default=0"`
	FillMode      string   `keras:"fill_mode,default=reflect"`
	FillValue     float64  `keras:"fill_value"`
	Interpolation string   `keras:"interpolation,default=bilinear"`
	DataFormat    string   `keras:"data_format,default=channels_last"`
}

// Emit implements [Layer].
func (l *RandomShear) Emit(b *Builder, x *Value) *Value {
	across, down := b.interval("x_factor", l.XFactor), b.interval("y_factor", l.YFactor)
	s := resampling{l.DataFormat, l.Interpolation, l.FillMode, l.FillValue}
	return b.warp(x, s, func(r *rand.Rand, _, _ float64) [2][3]float64 {
		sign := float64(2*r.IntN(2) - 1)
		return [2][3]float64{{1, sign * down(r)}, {sign * across(r), 1}}
	})
}
