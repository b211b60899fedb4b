package spectrum

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"math/bits"
	"slices"
)

// A Fixed is features of int16 samples in integer arithmetic, as docs/npz.md spells it out.
//
// A frame's bins have 32 bits and the energies 64, which hold the quietest and the loudest sound alike.
// Each frame depends on its own samples alone, unless there is a Range.
type Fixed struct {
	Framing
	SampleRate int

	// Size and Window are as in a [Spec]. If there is no Window, Kernels has a row
	// of Length for the real and then the imaginary part of each bin.
	Size            int
	Window, Kernels []int16

	Form Form
	// Band b weighs Counts[b] bins from Firsts[b] on, by the next of Weights. Without any, each bin is a band.
	Firsts, Counts, Weights []int16
	// Exponent is that of a bin's power, in units of 1 / [Octave], and at most 1.
	Exponent int32
	// Epsilon is added to each energy. Its logarithm is then raised to Floor, and gains Offset.
	Epsilon       int64
	Floor, Offset int32
	// Range, if not 0, is how far a logarithm may lie below the greatest of all frames.
	Range   int32
	Cosines []int16
	// Multiplier / 2^Shift takes a part, an angle or a logarithm to a code, with halves rounded up.
	Multiplier int32
	Shift      int
}

// Bins returns the number of bins of the transform.
func (f *Fixed) Bins() int { return f.Size/2 + 1 }

// Bands returns the number of energies of a frame.
func (f *Fixed) Bands() int { return cmp.Or(len(f.Counts), f.Bins()) }

// Features returns how many each frame of each channel has.
func (f *Fixed) Features() int { return features(f.Form, f.Bands(), len(f.Cosines)) }

// Framewise reports whether the features of any frame of a signal are those of its samples alone.
func (f *Fixed) Framewise() bool { return f.Range == 0 && f.Pad == [2]int{} }

// Headroom returns the bits that a product of a sample and the window loses, or a sum of a
// kernel's products, so that no value of the transform passes 2^30 by more than rounding.
func (f *Fixed) Headroom() int {
	if len(f.Window) == 0 {
		return bits.Len(uint(f.Length - 1))
	}
	// A transform gains twice its size, and each multiplication halves.
	return bits.Len(uint(f.Size-1)) + 1 - multiplications(f.Size)
}

// CosineShift is the bits that a sum of logarithms times Cosines loses.
const CosineShift = 23

// Shape checks the fields, and returns the shape of the result.
func (f *Fixed) Shape(in []int) ([]int, error) {
	if err := checkSize(f.Size); err != nil {
		return nil, err
	}
	if err := cmp.Or(f.checkTransform(), f.checkBands(), f.checkForm()); err != nil {
		return nil, err
	}
	return f.shape(in, f.Features())
}

func (f *Fixed) checkTransform() error {
	windowed := len(f.Window) == f.Length && f.Length <= f.Size && len(f.Kernels) == 0
	if !windowed && (len(f.Window) > 0 || len(f.Kernels) != 2*f.Bins()*f.Length) {
		return fmt.Errorf("want a window or kernels for frames of %d samples and a size of %d, got %d and %d values",
			f.Length, f.Size, len(f.Window), len(f.Kernels))
	}
	if slices.Contains(f.Window, math.MinInt16) || slices.Contains(f.Kernels, math.MinInt16) {
		return fmt.Errorf("want a window and kernels within ±%d", One)
	}
	return nil
}

func (f *Fixed) checkBands() error {
	if len(f.Firsts) != len(f.Counts) || len(f.Counts) > MaxSize {
		return fmt.Errorf("want a first bin for each of at most %d bands, got %d for %d",
			MaxSize, len(f.Firsts), len(f.Counts))
	}
	total := 0
	for b, count := range f.Counts {
		if min(f.Firsts[b], count) < 0 || int(f.Firsts[b])+int(count) > f.Bins() {
			return fmt.Errorf("band %d: want some of %d bins, got %d from %d on", b, f.Bins(), count, f.Firsts[b])
		}
		total += int(count)
	}
	if total != len(f.Weights) || total > 0 && slices.Min(f.Weights) < 0 {
		return fmt.Errorf("want %d weights, none of them negative, got %d", total, len(f.Weights))
	}
	return nil
}

func (f *Fixed) checkForm() error {
	switch {
	case !slices.Contains([]Form{Parts, Angle, Energy, Root, Logarithm}, f.Form):
		return fmt.Errorf("want the form parts, angle, energy, root or log, got %q", f.Form)
	case !f.Form.OfEnergy() && len(f.Counts) > 0:
		return fmt.Errorf("want no bands with the form %s", f.Form)
	case (f.Range != 0 || len(f.Cosines) > 0) && f.Form != Logarithm, f.Range != 0 && len(f.Cosines) > 0:
		return errors.New("want at most one of a range and cosines, and only with the form log")
	case len(f.Cosines)%f.Bands() != 0:
		return fmt.Errorf("want rows of %d cosines, got %d in all", f.Bands(), len(f.Cosines))
	case f.Exponent < 1 || f.Exponent > Octave:
		return fmt.Errorf("want an exponent from 1 to %d, got %d", Octave, f.Exponent)
	case min(f.Floor, f.Offset) < silence || max(f.Floor, f.Offset, f.Range) > -silence || f.Range < 0:
		return fmt.Errorf("want a floor, an offset and a range within ±%d, got %d, %d and %d",
			-silence, f.Floor, f.Offset, f.Range)
	case f.Epsilon < 0 || f.Multiplier < 0 || f.Shift < 0 || f.Shift > 62 || f.SampleRate < 0:
		return errors.New("want no negative epsilon, multiplier or sample rate, and a shift from 0 to 62")
	}
	return nil
}
