package quantizers

import (
	"fmt"
	"math"
	"slices"
)

// An InputScaling takes a sensor's values to a model's: times Scales, plus Offsets.
// Each list has one number, or one for each channel. The zero value changes nothing.
type InputScaling struct {
	Scales  []float32 `json:"scales,omitempty"`
	Offsets []float32 `json:"offsets,omitempty"`
	// ChannelsFirst says that the channels are a sample's first axis, and not its last.
	ChannelsFirst bool `json:"channels_first,omitempty"`
	// SampleRate, if not 0, is the rate in hertz at which the model takes sound. It overrides a front end's.
	SampleRate int `json:"sample_rate,omitempty"`
}

// IsZero reports whether s says nothing.
func (s InputScaling) IsZero() bool { return s.KeepsValues() && s.SampleRate == 0 }

// KeepsValues reports whether s changes no value.
func (s InputScaling) KeepsValues() bool {
	return !slices.ContainsFunc(s.Scales, func(scale float32) bool { return scale != 1 }) &&
		!slices.ContainsFunc(s.Offsets, func(offset float32) bool { return offset != 0 })
}

// Channels returns the number of channels that s tells apart.
func (s InputScaling) Channels() int { return max(len(s.Scales), len(s.Offsets), 1) }

// Channel returns the scale and the offset of channel c.
func (s InputScaling) Channel(c int) (scale, offset float32) {
	scale = 1
	if len(s.Scales) > 0 {
		scale = s.Scales[c%len(s.Scales)]
	}
	if len(s.Offsets) > 0 {
		offset = s.Offsets[c%len(s.Offsets)]
	}
	return scale, offset
}

// Apply returns what the model takes for a value of channel c.
func (s InputScaling) Apply(c int, value float32) float32 {
	scale, offset := s.Channel(c)
	return float32(value*scale) + offset // the conversion forbids a fused multiply-add
}

// Validate checks that the lists agree in length, and that the scales are positive and all is finite.
func (s InputScaling) Validate() error {
	if min(len(s.Scales), len(s.Offsets)) > 1 && len(s.Scales) != len(s.Offsets) {
		return fmt.Errorf("want as many input scales as offsets, got %d and %d", len(s.Scales), len(s.Offsets))
	}
	if s.SampleRate < 0 {
		return fmt.Errorf("want a positive sample rate, got %d", s.SampleRate)
	}
	for c := range s.Channels() {
		scale, offset := s.Channel(c)
		if !(scale > 0 && scale <= math.MaxFloat32 && math.Abs(float64(offset)) <= math.MaxFloat32) {
			return fmt.Errorf("want a positive input scale and a finite offset, got %v and %v", scale, offset)
		}
	}
	return nil
}
