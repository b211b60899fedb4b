package layers

import (
	"slices"

	"github.com/go-qat/qat/internal/graph"
)

func init() { register(&Dropout{}, &SpatialDropout1D{}, &SpatialDropout2D{}) }

// Dropout zeroes a share Rate of its input in training.
type Dropout struct {
	Base
	Rate float64 `keras:"rate"`
	// NoiseShape is the shape of the random draw, the batch included, with 1 on
	// an axis that shares one and nil for the input's size.
	NoiseShape []*int `keras:"noise_shape"`
}

// Emit implements [Layer].
func (l *Dropout) Emit(b *Builder, x *Value) *Value {
	if l.NoiseShape == nil {
		return b.dropout(x, l.Rate, nil)
	}
	// The shapes are aligned at their ends, as in broadcasting.
	mask := slices.Repeat([]int{1}, len(x.Shape))
	leading := len(l.NoiseShape) - len(mask) // 1 if the batch has a size
	switch {
	case leading > 1:
		return b.Errorf("a noise_shape of %d axes does not fit shape %v", len(l.NoiseShape), x.Shape)
	case leading < 1 || l.NoiseShape[0] != nil && *l.NoiseShape[0] == 1:
		b.Notef("each sample of a batch gets a dropout mask of its own")
	}
	for i, n := range l.NoiseShape {
		switch axis := i - leading; {
		case axis < 0:
		case n == nil:
			mask[axis] = x.Shape[axis]
		default:
			mask[axis] = *n
		}
	}
	return b.dropout(x, l.Rate, mask)
}

func (b *Builder) dropout(x *Value, rate float64, mask []int) *Value {
	if rate == 0 || b.inference {
		return x
	}
	return b.apply(graph.Dropout{Rate: float32(rate), Mask: mask}, x)
}

// SpatialDropout1D zeroes whole channels of a sequence in training.
type SpatialDropout1D struct {
	Base
	Rate float64  `keras:"rate"`
	_    struct{} `keras:"noise_shape"`
}

// Emit implements [Layer].
func (l *SpatialDropout1D) Emit(b *Builder, x *Value) *Value {
	return b.dropout(x, l.Rate, []int{1, x.Channels()})
}

// SpatialDropout2D zeroes whole channels of an image in training.
type SpatialDropout2D struct {
	Base
	Rate       float64  `keras:"rate"`
	DataFormat string   `keras:"data_format,default=channels_last"`
	_          struct{} `keras:"noise_shape"`
}

// Emit implements [Layer].
func (l *SpatialDropout2D) Emit(b *Builder, x *Value) *Value {
	if l.DataFormat == "channels_first" {
		return b.dropout(x, l.Rate, []int{x.Shape[0], 1, 1})
	}
	return b.dropout(x, l.Rate, []int{1, 1, x.Channels()})
}
