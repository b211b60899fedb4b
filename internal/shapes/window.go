package shapes

import "fmt"

// A Window slides over the rows (axis 0) and columns (axis 1) of an image.
type Window struct {
	Size, Stride, Dilation [2]int
	Pad                    [2][2]int // before and after, on each axis
}

// Point is the window of a dense layer: one pixel at a time.
var Point = Window{Size: [2]int{1, 1}, Stride: [2]int{1, 1}, Dilation: [2]int{1, 1}}

// Span returns the number of pixels from the first tap to the last on an axis.
func (w Window) Span(axis int) int {
	return (w.Size[axis]-1)*w.Dilation[axis] + 1
}

// Taps returns the number of pixels that the window reads.
func (w Window) Taps() int {
	return w.Size[0] * w.Size[1]
}

// Same returns w with TensorFlow's "same" padding for an image of this size.
func (w Window) Same(height, width int) Window {
	for axis, n := range [2]int{height, width} {
		total := max((n-1)/max(w.Stride[axis], 1)*w.Stride[axis]+w.Span(axis)-n, 0)
		w.Pad[axis] = [2]int{total / 2, total - total/2}
	}
	return w
}

// Output returns the height and width of the result for an image of this size.
func (w Window) Output(height, width int) ([2]int, error) {
	var out [2]int
	for axis, n := range [2]int{height, width} {
		if min(w.Size[axis], w.Stride[axis], w.Dilation[axis]) < 1 || min(w.Pad[axis][0], w.Pad[axis][1]) < 0 {
			return out, fmt.Errorf("want a positive size, stride and dilation, got %v, %v and %v with padding %v",
				w.Size, w.Stride, w.Dilation, w.Pad)
		}
		if max(w.Size[axis], w.Stride[axis], w.Dilation[axis], w.Pad[axis][0], w.Pad[axis][1]) > MaxElements {
			return out, fmt.Errorf("want a window within %d pixels, got %+v", MaxElements, w)
		}
		padded := n + w.Pad[axis][0] + w.Pad[axis][1]
		if padded < w.Span(axis) {
			return out, fmt.Errorf("a window of %d×%d does not fit an input of %d×%d",
				w.Span(0), w.Span(1), height, width)
		}
		out[axis] = (padded-w.Span(axis))/w.Stride[axis] + 1
	}
	return out, nil
}

// Margin returns the number of elements that padding adds to an image, up to four
// times MaxElements.
func (w Window) Margin(height, width, channels int) int {
	padded := (height + w.Pad[0][0] + w.Pad[0][1]) * (width + w.Pad[1][0] + w.Pad[1][1])
	return min(padded-height*width, 4*MaxElements/channels) * channels
}

// Inside returns, for each output pixel, how many of its taps are not in the
// padding. The window must fit the image.
func (w Window) Inside(height, width int) []int32 {
	out, _ := w.Output(height, width)
	along := func(axis, n, at int) int {
		first, step := at*w.Stride[axis]-w.Pad[axis][0], w.Dilation[axis]
		before := func(end int) int { return min(max(end-first+step-1, 0)/step, w.Size[axis]) }
		return before(n) - before(0)
	}
	counts := make([]int32, out[0]*out[1])
	for pixel := range counts {
		counts[pixel] = int32(along(0, height, pixel/out[1]) * along(1, width, pixel%out[1]))
	}
	return counts
}

// Sources returns, for each output pixel and each of its taps, the input pixel
// that it reads, or -1 in the padding. The window must fit the image.
func (w Window) Sources(height, width int) []int32 {
	out, _ := w.Output(height, width)
	sources := make([]int32, 0, out[0]*out[1]*w.Taps())
	for pixel := range out[0] * out[1] {
		for tap := range w.Taps() {
			y := pixel/out[1]*w.Stride[0] + tap/w.Size[1]*w.Dilation[0] - w.Pad[0][0]
			x := pixel%out[1]*w.Stride[1] + tap%w.Size[1]*w.Dilation[1] - w.Pad[1][0]
			if y < 0 || y >= height || x < 0 || x >= width {
				sources = append(sources, -1)
			} else {
				sources = append(sources, int32(y*width+x))
			}
		}
	}
	return sources
}
