package data

import (
	"fmt"
	"math"
	"slices"
)

// Scaled returns s with every input multiplied by factor. Targets stay as they are.
func Scaled(s Source, factor float32) Source {
	if factor == 1 {
		return s
	}
	return scaled{s, []float32{factor}, []float32{negativeZero}}
}

// Normalized returns s with every input x replaced by x × scale + offset. Each
// list has one value, or one for each channel. Where channels come first, call [Match] before it.
func Normalized(s Source, scales, offsets []float32) (Source, error) {
	inputs, _ := s.Fields()
	for _, f := range inputs {
		for _, n := range []int{len(scales), len(offsets)} {
			if n != 1 && n != f.channels() {
				return nil, fmt.Errorf("input %s: want one scale and one offset, "+
					"or one for each of its %d channels, got %d and %d",
					f, f.channels(), len(scales), len(offsets))
			}
		}
	}
	n := max(len(scales), len(offsets))
	return scaled{s, slices.Repeat(scales, n/len(scales)), slices.Repeat(offsets, n/len(offsets))}, nil
}

// negativeZero is the offset that changes no bit of any value.
var negativeZero = float32(math.Copysign(0, -1))

type scaled struct {
	Source
	scales, offsets []float32 // of one length
}

func (s scaled) Fields() (inputs, targets []Field) {
	inputs, targets = s.Source.Fields()
	inputs = slices.Clone(inputs)
	for i := range inputs {
		inputs[i].FullScale *= s.gain()
	}
	return inputs, targets
}

// gain returns the factor of all values, or 0 if s does more than multiply by one positive number.
func (s scaled) gain() float32 {
	if slices.Min(s.scales) != slices.Max(s.scales) || slices.Min(s.offsets) != 0 || slices.Max(s.offsets) != 0 {
		return 0
	}
	return max(s.scales[0], 0)
}

func (s scaled) Read(indices []int, x, y [][]float32) error {
	if err := s.Source.Read(indices, x, y); err != nil {
		return err
	}
	inputs, _ := s.Source.Fields()
	n := len(s.scales)
	for i, f := range inputs {
		values := x[i][:len(indices)*f.Size()]
		if f.ChannelsFirst {
			size := f.Size() / n
			for plane := range len(indices) * n {
				scaleEvery(1, values[plane*size:][:size], s.scales[plane%n], s.offsets[plane%n])
			}
			continue
		}
		for c := range min(n, len(values)) {
			scaleEvery(n, values[c:], s.scales[c], s.offsets[c])
		}
	}
	return nil
}

// scaleEvery replaces every step-th value v by v × scale + offset.
func scaleEvery(step int, values []float32, scale, offset float32) {
	for i := 0; i < len(values); i += step {
		values[i] = float32(values[i]*scale) + offset // the conversion forbids a fused multiply-add
	}
}

func (s scaled) base() Source { return s.Source }

func (s scaled) over(base Source) Source { return scaled{base, s.scales, s.offsets} }
