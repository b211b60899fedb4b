package spectrum

import (
	"cmp"
	"fmt"
	"math"
)

// Quantizable reports what keeps the features from having an integer form.
func (s *Spec) Quantizable() error {
	if s.Exponent > 2 {
		return fmt.Errorf("want magnitudes raised to at most 2, which 64 bits hold, got an exponent of %v", s.Exponent)
	}
	return nil
}

// Fixed returns the features in integers, for samples and results whose codes lie so far apart.
// Kernels that are still a window times a transform become that, which is far cheaper.
func (s *Spec) Fixed(inStep, outStep float64) *Fixed {
	f := &Fixed{Framing: s.Framing, SampleRate: s.SampleRate, Size: s.Size, Form: s.Form}
	unit := inStep * cmp.Or(s.Scale, 1) * s.setTransform(f) // of a bin
	f.Exponent = max(octaves(s.Exponent/2), 1)
	switch s.Form {
	case Parts:
		f.setMultiplier(unit / outStep)
		return f
	case Angle:
		f.setMultiplier(1.0 / Radian / outStep)
		return f
	}

	// From here on it is the logarithm of an energy's unit that counts.
	exponent := float64(f.Exponent) / Octave
	logUnit := 2*exponent*math.Log2(unit) - (1-exponent)*Pivot/Octave + math.Log2(s.setBands(f))
	f.Epsilon = int64(min(math.Round(s.Epsilon/math.Exp2(logUnit)), 1<<62))
	f.Floor = octaves(math.Log2(max(s.Floor, s.Epsilon)) - logUnit)
	switch s.Form {
	case Energy:
		f.Offset = octaves(logUnit - math.Log2(outStep))
	case Root:
		f.Offset = octaves(logUnit - 2*math.Log2(outStep))
	case Logarithm:
		perOctave := s.Gain * math.Ln2
		f.Offset, f.Range = octaves(logUnit+s.Offset/perOctave), octaves(s.Range/perOctave)
		const loudest = 61 * Octave
		if f.Range >= loudest-f.Floor {
			f.Range = 0 // nothing can lie so far below
		}
		step := perOctave / Octave
		if s.Cosines != nil {
			var cosineUnit float64
			f.Cosines, cosineUnit = normalized(s.Cosines)
			step *= cosineUnit * (1 << CosineShift)
		}
		f.setMultiplier(step / outStep)
	}
	return f
}

// octaves returns a logarithm as a [Fixed] holds it.
func octaves(v float64) int32 { return int32(min(max(math.Round(v*Octave), silence), -silence)) }

func (f *Fixed) setMultiplier(m float64) {
	_, exponent := math.Frexp(m)
	f.Shift = min(max(30-exponent, 0), 62)
	f.Multiplier = int32(min(math.Round(math.Ldexp(m, f.Shift)), math.MaxInt32))
}

// normalized returns codes whose largest magnitude is [One], and their step.
func normalized(values []float32) (codes []int16, step float64) {
	step = 0x1p-100
	for _, v := range values {
		step = max(step, math.Abs(float64(v))/One)
	}
	for _, v := range values {
		codes = append(codes, int16(math.Round(float64(v)/step)))
	}
	return codes, step
}

// setTransform sets the window or the kernels, and returns a bin's step for samples whose step is 1.
func (s *Spec) setTransform(f *Fixed) (step float64) {
	window := s.Window
	if s.hasKernels() {
		window = s.windowOfKernels()
	}
	if window != nil {
		f.Window, step = normalized(window)
		gain := 2 * math.Pow(One/0x1p16, float64(multiplications(s.Size)))
		return math.Ldexp(step/gain, f.Headroom())
	}
	f.Kernels, step = normalized(s.kernelRows())
	return math.Ldexp(step, f.Headroom())
}

// setBands sets the bands, and returns what an energy's step is in those of a power.
func (s *Spec) setBands(f *Fixed) float64 {
	if s.Bands == nil {
		return 1
	}
	var weights []float32
	for _, band := range s.Bands {
		f.Firsts, f.Counts = append(f.Firsts, int16(band.First)), append(f.Counts, int16(len(band.Weights)))
		weights = append(weights, band.Weights...)
	}
	if len(weights) == 0 {
		return 1
	}
	codes, step := normalized(weights)
	f.Weights = codes
	return step * (1 << 15)
}
