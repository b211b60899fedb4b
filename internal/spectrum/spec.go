package spectrum

import (
	"fmt"
	"math"

	"github.com/go-qat/qat/internal/kernel"
	"github.com/go-qat/qat/internal/parallel"
)

// A Form says what the features are.
type Form string

// The forms. All but Parts start from the energy of each band.
const (
	Parts     Form = "parts" // the real part of each bin, and then the imaginary ones
	Energy    Form = "energy"
	Root      Form = "root" // of the energy
	Logarithm Form = "log"
)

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

// A Float computes the features of a [Spec] in float32. It is safe for concurrent use.
type Float struct {
	*Spec
	channels, frames int
	fourier          fourier[float32]
	kernels          []float32 // both as one matrix, with the two parts of a bin side by side
	product          *kernel.Product
}

// Float prepares the features for an input of a valid shape. It reads the kernels now.
func (s *Spec) Float(in []int) *Float {
	f := &Float{Spec: s, channels: in[1], frames: s.Frames(in[0])}
	if !s.hasKernels() {
		f.fourier = fourier[float32]{s.Size, Radices(s.Size), unitTwiddles(s.Size)}
		return f
	}
	width := 2 * s.Bins()
	f.kernels = parallel.Make[float32](s.Length * width)
	for part, matrix := range s.Kernels {
		for i, w := range matrix {
			f.kernels[2*i+part] = w
		}
	}
	strides := kernel.Strides{RowA: s.Length, DepthA: 1, B: width, C: width}
	f.product = kernel.NewProduct(groupFrames, s.Length, width, strides)
	return f
}

func (s *Spec) hasKernels() bool { return s.Kernels[0] != nil || s.Kernels[1] != nil }

// groupFrames is how many frames are transformed at a time.
const groupFrames = 24

// Run sets y to the features of one signal.
func (f *Float) Run(y, x []float32, s *parallel.Scratch) {
	defer s.Release(s.Mark())
	rows, width := f.frames*f.channels, 2*f.Bins()
	frames, bins := parallel.Borrow[float32](s, groupFrames*f.Length), parallel.Borrow[float32](s, groupFrames*width)
	a, b := parallel.Borrow[float32](s, width), parallel.Borrow[float32](s, width)
	levels, n := parallel.Borrow[float32](s, f.bands()), len(y)/rows
	for first := 0; first < rows; first += groupFrames {
		count := min(groupFrames, rows-first)
		for i := range count {
			frame := frames[i*f.Length:][:f.Length]
			copy(frame, cut(f.Framing, frame, x, (first+i)/f.channels, (first+i)%f.channels, f.channels))
			if f.product == nil {
				kernel.Multiply(a[:f.Length], frame, f.Window)
				clear(a[f.Length:])
				kernel.Scale(bins[i*width:][:width], 0.5, f.fourier.transform(a, b))
			}
		}
		if f.product != nil {
			f.product.RunPart(count, f.Length, bins, frames, f.kernels, false, s)
		}
		for i := range count {
			f.features(y[(first+i)*n:][:n], bins[i*width:][:width], levels)
		}
	}
	if f.Range > 0 {
		raise(y, float32(f.Range))
	}
}

// features sets those of one frame from its bins, which it overwrites.
func (f *Float) features(y, bins, levels []float32) {
	n := f.Bins()
	if f.Form == Parts {
		for k := range n {
			y[k], y[n+k] = bins[2*k], bins[2*k+1]
		}
		return
	}
	for k := range n {
		power := bins[2*k]*bins[2*k] + bins[2*k+1]*bins[2*k+1]
		switch f.Exponent {
		case 2:
			bins[k] = power
		case 1:
			bins[k] = float32(math.Sqrt(float64(power)))
		default:
			bins[k] = float32(math.Pow(float64(power), f.Exponent/2))
		}
	}
	copy(levels, bins)
	for i, band := range f.Bands {
		levels[i] = kernel.Dot(band.Weights, bins[band.First:])
	}
	for i, level := range levels {
		energy := max(float64(level)+f.Epsilon, f.Floor)
		switch f.Form {
		case Root:
			energy = math.Sqrt(energy)
		case Logarithm:
			energy = f.Gain*math.Log(energy) + f.Offset
		}
		levels[i] = float32(energy)
	}
	copy(y, levels)
	for i := 0; i < len(y) && f.Cosines != nil; i++ {
		y[i] = kernel.Dot(levels, f.Cosines[i*len(levels):])
	}
}

// raise brings each value to within a depth of the greatest.
func raise(y []float32, depth float32) {
	peak := y[0]
	for _, v := range y {
		if v > peak {
			peak = v
		}
	}
	kernel.Ramp(y, y, 1, 0, peak-depth, peak)
}
