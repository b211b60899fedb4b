package kernel

import (
	"github.com/go-qat/qat/internal/parallel"
	"github.com/go-qat/qat/internal/shapes"
)

// A Geometry is the shape of a convolution over one image. A dense layer is a
// [Point] window on a column of pixels.
type Geometry struct {
	shapes.Window
	Height, Width, Channels int
	Filters, Groups         int
}

// Depthwise reports whether each of several channels has one filter to itself.
func (g Geometry) Depthwise() bool {
	return g.Groups > 1 && g.Groups == g.Channels && g.Groups == g.Filters
}

// products returns the number of matrix products that the groups need.
func (g Geometry) products() int {
	if g.Depthwise() {
		return 1
	}
	return g.Groups
}

// OutputSize returns the height and width of the result.
func (g Geometry) OutputSize() [2]int {
	out, _ := g.Output(g.Height, g.Width)
	return out
}

// Pixels returns the number of pixels in the result.
func (g Geometry) Pixels() int { return g.OutputSize()[0] * g.OutputSize()[1] }

// input returns the padded input, with elements of size bytes.
func (g Geometry) input(size int) frame {
	return frame{g.Height, g.Width, g.Channels * size, g.Pad}
}

// origins returns where each output pixel's window starts in padded images.
func (g Geometry) origins(f frame, images int) []int32 {
	out := g.OutputSize()
	origins := make([]int32, 0, images*out[0]*out[1])
	for image := range images {
		for y := range out[0] {
			for x := range out[1] {
				origins = append(origins, f.offset(image, y*g.Stride[0], x*g.Stride[1]))
			}
		}
	}
	return origins
}

// tap returns the offset of a window's tap from its origin.
func (g Geometry) tap(f frame, tap int) int32 {
	return f.offset(0, tap/g.Size[1]*g.Dilation[0], tap%g.Size[1]*g.Dilation[1])
}

// A frame is an image with a border, so that windows need no test for edges.
type frame struct {
	height, width int
	pixel         int // bytes
	pad           [2][2]int
}

// offset returns the place of a pixel, counted from the border's corner.
func (f frame) offset(image, y, x int) int32 {
	height, width := f.pad[0][0]+f.height+f.pad[0][1], f.pad[1][0]+f.width+f.pad[1][1]
	return int32(((image*height+y)*width + x) * f.pixel)
}

// surround returns the images in their frames, with Slack, and with the border
// filled by a repeated word.
func (f frame) surround(images []byte, fill uint32, s *parallel.Scratch) []byte {
	if f.pad == [2][2]int{} && cap(images)-len(images) >= parallel.Slack {
		return images
	}
	row := f.width * f.pixel
	count := len(images) / (f.height * row)
	framed := parallel.Borrow[byte](s, int(f.offset(count, 0, 0)))
	// No stretch of border is longer than that between two images.
	border := parallel.Borrow[uint32](s, int(f.offset(0, f.pad[0][0]+f.pad[0][1], f.pad[1][0]+f.pad[1][1]))/4+2)
	shapes.Fill(border, fill)
	end, stride := 0, int(f.offset(0, 1, 0))
	for image := range count {
		start := int(f.offset(image, f.pad[0][0], f.pad[1][0]))
		for range f.height {
			copy(framed[end:start], parallel.View[byte](border))
			end = start + copy(framed[start:], images[:row])
			images, start = images[row:], start+stride
		}
	}
	copy(framed[end:len(framed)+4], parallel.View[byte](border))
	return framed
}

func ceilDiv(n, by int) int { return (n + by - 1) / by }

// ramp32 returns the first n multiples of stride, from zero.
func ramp32(n, stride int) []int32 {
	offsets := make([]int32, n)
	for i := range offsets {
		offsets[i] = int32(i * stride)
	}
	return offsets
}

// wordStride returns the words between the rows of a packed matrix: whole cache
// lines, and an odd number of them in a wide one, to spread it over the cache.
func wordStride(columns int) int {
	lines := (columns + 15) / 16
	if lines > 4 {
		lines |= 1
	}
	return 16 * lines
}
