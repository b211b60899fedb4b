package spectrum

import (
	"math"

	"github.com/go-qat/qat/internal/kernel"
	"github.com/go-qat/qat/internal/parallel"
)

// Kernel returns the real (part 0) or the imaginary part of a window times a transform, as samples × bins.
func Kernel(window []float32, size, part int) (matrix []float32) {
	turns := unitTwiddles(size)
	for t, w := range window {
		for k := range size/2 + 1 {
			matrix = append(matrix, w*turns[t*k%size*2+part]*float32(1-2*part))
		}
	}
	return matrix
}

func (s *Spec) hasKernels() bool { return s.Kernels[0] != nil || s.Kernels[1] != nil }

// kernelRows returns the kernels as those of a [Fixed] are laid out.
func (s *Spec) kernelRows() []float32 {
	rows := parallel.Make[float32](2 * s.Bins() * s.Length)
	for part, matrix := range s.Kernels {
		for i, w := range matrix {
			rows[(i%s.Bins()*2+part)*s.Length+i/s.Bins()] = w
		}
	}
	return rows
}

// windowOfKernels returns the window that the kernels were made from, or nil if they have been trained since.
func (s *Spec) windowOfKernels() []float32 {
	if s.Length > s.Size {
		return nil
	}
	turns, window := unitTwiddles(s.Size), make([]float32, s.Length)
	each := func(t int, visit func(weight, basis float64)) {
		for part, matrix := range s.Kernels {
			for k := 0; k < s.Bins() && matrix != nil; k++ {
				visit(float64(matrix[t*s.Bins()+k]), float64(turns[t*k%s.Size*2+part])*float64(1-2*part))
			}
		}
	}
	var worst, peak float64
	for t := range window {
		var product, squares float64
		each(t, func(weight, basis float64) { product, squares = product+weight*basis, squares+basis*basis })
		fitted := product / max(squares, 1e-3) // a row of sines can be all zeros
		each(t, func(weight, basis float64) { worst = max(worst, math.Abs(weight-fitted*basis)) })
		window[t], peak = float32(fitted), max(peak, math.Abs(fitted))
	}
	// Keras works out its angles, of up to π × Length, in float32.
	if !(worst <= peak*float64(s.Length)*0x1p-20) {
		return nil
	}
	return window
}

// exactDepth is how many products of two signed bytes a float32 sums exactly.
const exactDepth = 1 << 10

// bytesOf returns two signed bytes, or 128, such that v = 256×high + low.
func bytesOf(v int16) (high, low float32) { return float32((int32(v) + 128) >> 8), float32(int8(v)) }

// byKernels has each frame multiplied by the kernels. Taken apart into bytes, they are
// one product of float32, which is several times as fast as one of 64-bit integers.
func (f *Fixed) byKernels(t *transform[int16, int32]) {
	t.inOrder(f.Bins())
	const width = 2 * lanes
	length, shift, matrix := f.Length, f.Headroom(), parallel.Make[float32](2*len(f.Kernels))
	for i, w := range f.Kernels {
		matrix[i+i/length*length], matrix[i+i/length*length+length] = bytesOf(w)
	}
	product := kernel.NewProduct(2*t.rows, exactDepth, width, kernel.Strides{RowA: length, DepthA: 1, B: width, C: width})
	t.run = func(x block[int32], frames [lanes][]int16, s *parallel.Scratch) {
		samples, partial := parallel.Borrow[float32](s, length*width), parallel.Borrow[float32](s, 2*t.rows*width)
		for lane, frame := range frames {
			for i, v := range frame {
				samples[i*width+lane], samples[i*width+lanes+lane] = bytesOf(v)
			}
		}
		sums := parallel.Borrow[int64](s, len(x))
		clear(sums)
		for done := 0; done < length; done += exactDepth {
			product.RunPart(2*t.rows, min(length-done, exactDepth), partial, matrix[done:], samples[done*width:], false, s)
			for i := range sums {
				p := partial[i/lanes*2*width+i%lanes:]
				sums[i] += int64(p[0])<<16 + (int64(p[lanes])+int64(p[width]))<<8 + int64(p[width+lanes])
			}
		}
		for i, sum := range sums {
			x[i] = int32(sum >> shift)
		}
	}
}
