package layers

import (
	"math/rand/v2"

	"github.com/go-qat/qat/internal/graph"
)

func init() { register(&RandomContrast{}, &RandomBrightness{}) }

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
	_, ends, _ := flatten(factor)
	if len(ends) == 2 {
		factor = []float32{-ends[0], ends[1]}
	}
	change := b.interval("factor", factor)
	return (*RandomBrightness)(l).tone(b, x, func(r *rand.Rand) (float32, float32) { return float32(1 + change(r)), 0 })
}
