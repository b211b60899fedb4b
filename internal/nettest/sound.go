package nettest

import (
	"fmt"
	"math"

	"gorgonia.org/tensor"

	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/spectrum"
	"github.com/go-qat/qat/quantizers"
)

// Sound returns a valid model of spectrograms that read one signal. Their transforms have the
// given sizes, and any eight in a row have every form.
func Sound(seed int, sizes ...int) *integer.Model {
	m := &integer.Model{Name: fmt.Sprint("sound", seed), Target: "micro"}
	b := &builder{Rand: source(seed, 3), typ: integer.Int16, model: m, trial: map[*integer.Tensor]tensor.Tensor{}}
	longest := 0
	for _, size := range sizes {
		longest = max(longest, size)
	}
	x := b.input([]int{longest + b.between(20, 40), 1 + seed%2}, quantizers.WideFormat(15))
	for i, size := range sizes {
		s, reach := b.spectrum(size, seed+i)
		f := quantizers.Format{Scale: float32(reach / math.MaxInt16), Min: math.MinInt16, Max: math.MaxInt16}
		b.typ = integer.Int16
		if b.oneIn(3) {
			b.typ, f = integer.Int8, quantizers.Format{Scale: float32(reach / 100), Zero: 20, Min: -120, Max: 127}
		}
		op := &integer.Spectrogram{Analysis: *s.Fixed(float64(x.Scale), float64(f.Scale))}
		m.Outputs = append(m.Outputs, b.append(op, must(op.Shape(x.Shape)), f, x))
	}
	return m
}

// spectrum draws features of one of several kinds, and returns about how far they reach.
func (b *builder) spectrum(size, kind int) (s *spectrum.Spec, reach float64) {
	length, bands := size-b.IntN(size/2), b.between(2, 12)
	s = &spectrum.Spec{
		Framing: spectrum.Framing{Length: length, Stride: b.between(size/2+4, size+9), Reflect: b.oneIn(2)},
		Size:    size, Window: b.reals(length), SampleRate: 8000,
		Form: spectrum.Logarithm, Bands: spectrum.Mel(bands, size, 8000, 0, 4000), Exponent: 2, Floor: 1e-9, Gain: 1,
	}
	if !b.oneIn(3) {
		s.Pad = [2]int{b.IntN(size), b.IntN(size)}
	}
	switch kind % 8 {
	case 0:
		s.Range = 2
	case 1:
		s.Exponent, s.Epsilon, s.Cosines = 1, 1e-3, spectrum.Cosines(b.between(1, bands), bands)
	case 2:
		s.Form, s.Exponent = spectrum.Energy, 1.3
		return s, float64(size)
	case 3:
		s.Form, s.Bands = spectrum.Root, nil
	case 4:
		s.Form, s.Bands = spectrum.Parts, nil
	case 5:
		s.Kernels = [2][]float32{b.reals(length * s.Bins()), b.reals(length * s.Bins())}
	case 7:
		s.Form, s.Bands = spectrum.Angle, nil
		return s, math.Pi
	}
	return s, 25
}

func (b *builder) reals(n int) []float32 {
	values := make([]float32, n)
	for i := range values {
		values[i] = 2*b.Float32() - 1
	}
	return values
}

// Recordings returns a batch for the input of a [Sound]: noise at full scale, the loudest
// that there can be, silence, and then ever quieter noise.
func Recordings(seed int, m *integer.Model, batch int) []tensor.Tensor {
	inputs, size := Inputs(seed, m, batch), m.Inputs[0].Size()
	codes := inputs[0].(*tensor.Dense).Int16s()
	for i := size; i < len(codes); i++ {
		switch sample := i / size; sample {
		case 1:
			codes[i] = math.MinInt16
		case 2:
			codes[i] = 0
		default:
			codes[i] >>= min(7*(sample-2), 14)
		}
	}
	return inputs
}
