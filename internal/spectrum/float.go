package spectrum

import (
	"cmp"
	"math"

	"github.com/go-qat/qat/internal/kernel"
	"github.com/go-qat/qat/internal/parallel"
)

// A Float computes the features of a [Spec] in float32. It is safe for concurrent use.
type Float struct {
	*Spec
	transform *transform[float32, float32]
}

// Float prepares the features for an input of a valid shape. It reads the kernels now.
func (s *Spec) Float(in []int) *Float {
	t, scale := newTransform[float32, float32](s.Framing, in), float32(cmp.Or(s.Scale, 1))
	if !s.hasKernels() {
		halved := make([]float32, s.Length)
		kernel.Scale(halved, scale/2, s.Window)
		t.byFourier(halved, unitTwiddles(s.Size))
		return &Float{s, t}
	}
	t.inOrder(s.Bins())
	kernels := s.kernelRows()
	kernel.Scale(kernels, scale, kernels)
	product := kernel.NewProduct(t.rows, s.Length, lanes, kernel.Strides{RowA: s.Length, DepthA: 1, B: lanes, C: lanes})
	t.run = func(x block[float32], frames [lanes][]float32, scratch *parallel.Scratch) {
		samples := parallel.Borrow[float32](scratch, s.Length*lanes)
		for lane, frame := range frames {
			for i, v := range frame {
				samples[i*lanes+lane] = v
			}
		}
		product.Run(x, kernels, samples, false, scratch)
	}
	return &Float{s, t}
}

// Run sets y to the features of one signal.
func (f *Float) Run(y, signal []float32, s *parallel.Scratch) {
	defer s.Release(s.Mark())
	t, bins, n := f.transform, f.Bins(), len(y)/f.transform.count
	x, powers := parallel.Borrow[float32](s, t.rows*lanes), parallel.Borrow[float32](s, lanes*bins)
	levels := parallel.Borrow[float32](s, f.bands())
	for first := 0; first < t.count; first += lanes {
		frames := t.block(x, signal, first, s)
		switch f.Form {
		case Parts:
			t.parts(y[first*n:], x, frames)
			continue
		case Angle:
			t.angles(y[first*n:], x, frames, floatAngle)
			continue
		}
		square(powers, x, t.bins)
		for i := range frames {
			f.features(y[(first+i)*n:][:n], powers[i*bins:][:bins], levels)
		}
	}
	if f.Range > 0 {
		raise(y, float32(f.Range))
	}
}

// features sets those of one frame from its powers, which it overwrites.
func (f *Float) features(y, powers, levels []float32) {
	switch f.Exponent {
	case 2:
	case 1:
		for k, power := range powers {
			powers[k] = float32(math.Sqrt(float64(power)))
		}
	default:
		for k, power := range powers {
			powers[k] = float32(math.Exp(f.Exponent / 2 * math.Log(float64(power))))
		}
	}
	copy(levels, powers)
	for i, band := range f.Bands {
		var sum float32
		for k, power := range powers[band.First:][:len(band.Weights)] {
			sum += band.Weights[k] * power
		}
		levels[i] = sum
	}
	for i, level := range levels {
		energy := float64(level) + f.Epsilon
		if energy < f.Floor {
			energy = f.Floor
		}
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
