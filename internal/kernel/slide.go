package kernel

import (
	"slices"
	"unsafe"

	"github.com/go-qat/qat/internal/parallel"
)

// A slide is the kernels of a depthwise 3×3 convolution in float32. Unlike a tile it leaves out the
// taps that lie in the padding, so images need no frame. For each channel c, pixel p of the result
// and tap t of its window:
//
//	forward:  y[p][c] = Σ_t x[p + t][c] × weights[t][c]
//	gradient: weights[t][c] += Σ_p x[p + t][c] × y[p][c]
type slide struct {
	lanes             int              // which must divide the channels
	forward, gradient func(args *byte) // of a slideArgs
}

// slideArgs is laid out for the assembly. Distances are in bytes.
type slideArgs struct {
	x, zeros, y, weights unsafe.Pointer
	weightStride         int
	rows                 *int32 // for each row of y, where its three rows of x begin, or -1 for zeros
	rowCount             int
	pixel, step          int // from one pixel of x to the next, and from one window to the next
	// A row has a window that begins left before it unless that is 0, then inner whole ones,
	// and then one that ends after it unless right is 0.
	left, inner, right int
}

// A slider runs a slide on the images of one geometry.
type slider struct {
	slide
	args  slideArgs
	rows  []int32
	width int // of a row of the result, in elements
}

// newSlider returns nil unless the path has a slide for the convolution.
func newSlider(g Geometry, images int) *slider {
	fits := slices.IndexFunc(active.slides, func(s slide) bool { return g.Channels%s.lanes == 0 })
	if fits < 0 || !g.Depthwise() || g.Size != [2]int{3, 3} || g.Dilation[1] != 1 {
		return nil
	}
	out, pixel := g.OutputSize(), 4*g.Channels
	left := g.Pad[1][0]
	right := max((out[1]-1)*g.Stride[1]+3-left-g.Width, 0)
	if left < 0 || left > 1 || right > 1 || out[1] <= left+right {
		return nil
	}
	s := &slider{slide: active.slides[fits], width: out[1] * g.Channels}
	s.args = slideArgs{
		zeros: unsafe.Pointer(&parallel.Make[float32](g.Width * g.Channels)[0]),
		pixel: pixel, step: pixel * g.Stride[1],
		left: left * pixel, inner: out[1] - left - right, right: right,
	}
	for i := range images * out[0] * 3 {
		image, row := i/3/out[0], i/3%out[0]*g.Stride[0]+i%3*g.Dilation[0]-g.Pad[0][0]
		s.rows = append(s.rows, int32((image*g.Height+row)*g.Width*pixel))
		if row < 0 || row >= g.Height {
			s.rows[i] = -1
		}
	}
	return s
}

// run calls one of the slide's kernels. The weights of each tap follow the first's at a stride.
func (s *slider) run(kernel func(*byte), y, x []float32, weights *uint32, stride int, scratch *parallel.Scratch) {
	args := &stateOf(scratch).slide
	*args = s.args
	args.x, args.y = unsafe.Pointer(&x[0]), unsafe.Pointer(&y[0])
	args.weights, args.weightStride = unsafe.Pointer(weights), 4*stride
	args.rows, args.rowCount = &s.rows[0], len(s.rows[:3*len(y)/s.width])/3
	kernel((*byte)(unsafe.Pointer(args)))
	*args = slideArgs{} // lets go of the operands
}

// transposed returns the convolution that takes the gradient of g's result to that of its
// input, with the taps in reverse order. Both strides must be 1.
func (g Geometry) transposed() Geometry {
	out := g.OutputSize()
	g.Height, g.Width = out[0], out[1]
	for axis, pad := range g.Pad {
		g.Pad[axis] = [2]int{g.Span(axis) - 1 - pad[0], g.Span(axis) - 1 - pad[1]}
	}
	return g
}
