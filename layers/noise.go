package layers

import (
	"math"
	"math/rand/v2"

	"github.com/go-qat/qat/internal/graph"
)

func init() { register(&GaussianNoise{}, &GaussianDropout{}, &AlphaDropout{}) }

// noise applies n in training, unless the layer was called with training=False.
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
	return b.noise(x, graph.Jitter(func(r *rand.Rand) (gain, offset float32) {
		return 1, float32(l.Stddev * r.NormFloat64())
	}))
}

// GaussianDropout multiplies by normal noise around 1 in training.
type GaussianDropout struct {
	Base
	Rate float64 `keras:"rate"`
}

// Emit implements [Layer].
func (l *GaussianDropout) Emit(b *Builder, x *Value) *Value {
	deviation := math.Sqrt(b.odds(l.Rate))
	return b.noise(x, graph.Jitter(func(r *rand.Rand) (gain, offset float32) {
		return float32(1 + deviation*r.NormFloat64()), 0
	}))
}

// odds checks a rate, and returns rate ÷ (1 − rate).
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
