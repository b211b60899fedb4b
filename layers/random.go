package layers

import (
	"math"
	"math/rand/v2"
	"strings"

	"github.com/go-qat/qat/internal/graph"
)

func init() {
	register(&GaussianNoise{}, &GaussianDropout{}, &AlphaDropout{}, &RandomFlip{}, &RandomRotation{},
		&RandomTranslation{}, &RandomZoom{}, &RandomContrast{}, &RandomBrightness{})
}

func (b *Builder) noise(x *Value, n graph.Noise) *Value {
	if b.inference {
		return x
	}
	return b.apply(graph.Dropout{Noise: n}, x)
}

// GaussianNoise adds normal noise in training.
type GaussianNoise struct {
	Base
	Stddev float64 `keras:"stddev"`
}

// Emit implements [Layer].
func (l *GaussianNoise) Emit(b *Builder, x *Value) *Value {
	return b.noise(x, graph.Jitter(func(r *rand.Rand) (float32, float32) { return 1, float32(l.Stddev * r.NormFloat64()) }))
}

// GaussianDropout multiplies by normal noise around 1 in training.
type GaussianDropout struct {
	Base
	Rate float64 `keras:"rate"`
}

// Emit implements [Layer].
func (l *GaussianDropout) Emit(b *Builder, x *Value) *Value {
	deviation := math.Sqrt(b.odds(l.Rate))
	return b.noise(x, graph.Jitter(func(r *rand.Rand) (float32, float32) { return float32(1 + deviation*r.NormFloat64()), 0 }))
}

func (b *Builder) odds(rate float64) float64 {
	if rate < 0 || rate >= 1 {
		b.Errorf("want a rate from 0 to below 1, got %v", rate)
	}
	return rate / (1 - rate)
}

// AlphaDropout is dropout that keeps the mean and the variance after a SELU.
type AlphaDropout GaussianDropout

// Emit implements [Layer].
func (l *AlphaDropout) Emit(b *Builder, x *Value) *Value {
	floor := -seluAlpha * seluScale
	gain := math.Sqrt((1 + b.odds(l.Rate)) / (1 + l.Rate*floor*floor))
	offset := -gain * floor * l.Rate
	return b.noise(x, graph.Jitter(func(r *rand.Rand) (float32, float32) {
		if r.Float64() < l.Rate {
			return 0, float32(gain*floor + offset)
		}
		return float32(gain), float32(offset)
	}))
}

// interval returns a draw between two numbers, or between −f and f for one.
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

// edges holds, for each fill mode, where a position outside an image reads.
var edges = map[string]func(i, n int) int{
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

// warp moves pixels by the map that draw returns for an image's size.
func (b *Builder) warp(x *Value, s resampling, draw func(r *rand.Rand, height, width float64) [2][3]float64) *Value {
	if edges[s.fillMode] == nil || s.interpolation != "nearest" && s.interpolation != "bilinear" {
		return b.Errorf("the fill_mode %q with the interpolation %q is not supported", s.fillMode, s.interpolation)
	}
	return b.spatial(x, 2, s.format, func(x *Value) *Value {
		return b.noise(x, graph.Warp{
			Draw:    func(r *rand.Rand) [2][3]float64 { return draw(r, float64(x.Shape[0]), float64(x.Shape[1])) },
			Nearest: s.interpolation == "nearest", Edge: edges[s.fillMode], Fill: float32(s.fill),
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
	return b.warp(x, resampling{l.DataFormat, "nearest", "nearest", 0}, func(r *rand.Rand, _, _ float64) (m [2][3]float64) {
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
	return b.warp(x, resampling{l.DataFormat, l.Interpolation, l.FillMode, l.FillValue}, func(r *rand.Rand, _, _ float64) [2][3]float64 {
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
	return b.warp(x, resampling{l.DataFormat, l.Interpolation, l.FillMode, l.FillValue}, func(r *rand.Rand, height, width float64) [2][3]float64 {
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
	return b.warp(x, resampling{l.DataFormat, l.Interpolation, l.FillMode, l.FillValue}, func(r *rand.Rand, _, _ float64) [2][3]float64 {
		zoom := 1 + taller(r)
		m := [2][3]float64{{zoom}, {0, zoom}}
		if wider != nil {
			m[1][1] = 1 + wider(r)
		}
		return m
	})
}

// RandomBrightness adds up to Factor of ValueRange, by default 0 to 255, to each
// image in training.
type RandomBrightness struct {
	Base
	Factor     Constant   `keras:"factor"`
	ValueRange [2]float32 `keras:"value_range,default=[0,255]"`
	DataFormat string     `keras:"data_format,default=channels_last"`
}

// Emit implements [Layer].
func (l *RandomBrightness) Emit(b *Builder, x *Value) *Value {
	share := b.interval("factor", l.Factor)
	return l.tone(b, x, func(r *rand.Rand) (float32, float32) {
		return 1, float32(share(r)) * (l.ValueRange[1] - l.ValueRange[0])
	})
}

func (l *RandomBrightness) tone(b *Builder, x *Value, draw func(*rand.Rand) (float32, float32)) *Value {
	return b.spatial(x, 2, l.DataFormat, func(x *Value) *Value {
		return b.noise(x, graph.Tone{Draw: draw, Range: graph.Clamp{Min: l.ValueRange[0], Max: l.ValueRange[1]}})
	})
}

// RandomContrast scales each image's contrast in training by 1 − Factor to 1 +
// Factor. Two numbers are the one below and the one above.
type RandomContrast RandomBrightness

// Emit implements [Layer].
func (l *RandomContrast) Emit(b *Builder, x *Value) *Value {
	factor := l.Factor
	if _, ends, _ := flatten(factor); len(ends) == 2 {
		factor = []float32{-ends[0], ends[1]}
	}
	change := b.interval("factor", factor)
	return (*RandomBrightness)(l).tone(b, x, func(r *rand.Rand) (float32, float32) { return float32(1 + change(r)), 0 })
}
