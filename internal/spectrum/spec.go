package spectrum

import (
	"fmt"
	"math"
)

// A Form says what the features are.
type Form string

// The forms.
const (
	Parts     Form = "parts" // the real part of each bin, and then the imaginary ones
	Angle     Form = "angle" // of each bin, in radians
	Energy    Form = "energy"
	Root      Form = "root" // of the energy
	Logarithm Form = "log"
)

// OfEnergy reports whether the features start from the energy of each band, and not from the bins' two parts.
func (f Form) OfEnergy() bool { return f != Parts && f != Angle }

// A Band weighs the bins from First on.
type Band struct {
	First   int
	Weights []float32
}

// A Spec describes features in real numbers. With X the transform of a frame, a band has
//
//	energy = max(Σ weight × |X|^Exponent + Epsilon, Floor)
//
// and its logarithm is Gain × ln(energy) + Offset.
type Spec struct {
	Framing
	// SampleRate is that which the features are meant for, or 0.
	SampleRate int
	// Scale, if not 0, multiplies the samples.
	Scale float64
	// Size is that of the transform, which is even. A frame is multiplied by Window, and filled up with zeros.
	Size   int
	Window []float32
	// Kernels, if either is not nil, stand in for the window and the transform. They are
	// matrices of samples × bins, for the real and the imaginary parts.
	Kernels [2][]float32

	Form Form
	// Bands is nil if each bin is one.
	Bands                    []Band
	Exponent, Epsilon, Floor float64
	Gain, Offset             float64
	// Range, if not 0, is how far a logarithm may lie below the greatest of all frames.
	Range float64
	// Cosines, if not nil, is a matrix of features × bands, which multiplies the logarithms.
	Cosines []float32
}

// Logarithm returns the features factor × ln(max(gain×v + offset, least)), where v is those of s.
// That has the form Energy, or Root with a band for each bin.
func (s *Spec) Logarithm(factor, gain, offset, least float64) *Spec {
	log := *s
	if s.Form == Root {
		log.Exponent, log.Floor = s.Exponent/2, math.Sqrt(s.Floor)
	}
	log.Form, log.Gain, log.Offset = Logarithm, factor, factor*math.Log(gain)
	log.Epsilon, log.Floor = s.Epsilon+offset/gain, max(log.Floor+offset/gain, least/gain)
	return &log
}

// Bins returns the number of bins of the transform.
func (s *Spec) Bins() int { return s.Size/2 + 1 }

func (s *Spec) bands() int {
	if s.Bands == nil {
		return s.Bins()
	}
	return len(s.Bands)
}

// features returns how many each frame of each channel has.
func features(form Form, bands, cosines int) int {
	switch {
	case form == Parts:
		return 2 * bands
	case cosines > 0:
		return cosines / bands
	}
	return bands
}

// Shape returns that of the result.
func (s *Spec) Shape(in []int) ([]int, error) {
	if err := checkSize(s.Size); err != nil {
		return nil, err
	}
	return s.shape(in, features(s.Form, s.bands(), len(s.Cosines)))
}

func checkSize(size int) error {
	if size < 2 || size > MaxSize || size%2 != 0 {
		return fmt.Errorf("want a transform of an even size from 2 to %d, got %d", MaxSize, size)
	}
	return nil
}
