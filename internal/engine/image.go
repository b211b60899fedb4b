package engine

import (
	"github.com/go-qat/qat/internal/parallel"
	"github.com/go-qat/qat/internal/shapes"
)

// An Image is a tensor of codes in a [Pipeline]'s memory.
type Image struct {
	Height, Width, Channels int
	// Zero is the code that pads the image. No other lies outside Min and Max.
	Zero, Min, Max int32
	Wide           bool // the codes are int16, and not int8

	Frame
	placed   bool // it has memory
	borrowed bool // that memory goes back to the pipeline's pool
	at, room int  // the offset of that memory, and its size
	idleFrom int  // the dispatch from which no other image uses that memory
	made     int  // the dispatch from which this image is complete
	dependencies

	lift int32 // an element in memory is a code plus lift
	size int   // the bytes of an element
	// The bytes to the next pixel of a phase, to the next phase, and to the next row.
	pitch, phase, stride int
}

// A Frame is the arrangement in which an op would like to find its input.
type Frame struct {
	pad [2][2]int // the border, before and after on each axis
	// split, if not 0, is the number of phases of a row. Phase i holds the columns i,
	// i+split, i+2×split and so on, so a window with that stride reads adjacent memory.
	split int
}

// JoinFrames returns a frame that suits the readers of them all: with the widest
// border on each side, and split only if all are split alike.
func JoinFrames(frames ...Frame) (joined Frame) {
	for i, f := range frames {
		for axis, pad := range f.pad {
			joined.pad[axis] = [2]int{max(joined.pad[axis][0], pad[0]), max(joined.pad[axis][1], pad[1])}
		}
		if i == 0 {
			joined.split = f.split
		} else if f.split != joined.split {
			joined.split = 0
		}
	}
	return joined
}

// At returns the image as an ordinary tensor at an offset in the reserved
// memory. It must have whole cache lines to itself.
func (m Image) At(offset int) Image {
	m.Frame, m.placed, m.at, m.lift = Frame{}, true, offset, 0
	return m.arranged(m.Channels, m.codeSize())
}

// codeSize returns the bytes of one code.
func (m Image) codeSize() int { return 1 + flag(m.Wide) }

// perPixel returns the elements from one pixel to the next, which may be more than its channels.
func (m Image) perPixel() int { return m.pitch / m.size }

// asBytes returns a wide image as one with twice the channels, of a byte each.
func (m Image) asBytes() Image {
	if m.Wide {
		m.Channels, m.size, m.Wide = 2*m.Channels, 1, false
	}
	return m
}

// arranged returns m with the strides for pixels of that many elements, of size bytes each.
func (m Image) arranged(elements, size int) Image {
	phases := max(m.split, 1)
	m.size, m.pitch = size, elements*size
	m.phase = ceilDiv(m.pad[1][0]+m.Width+m.pad[1][1], phases) * m.pitch
	if m.Frame != (Frame{}) {
		m.phase = roundUp(m.phase, parallel.CacheLine)
	}
	m.stride = phases * m.phase
	return m
}

func (m Image) bytes() int { return (m.pad[0][0] + m.Height + m.pad[0][1]) * m.stride }

// offset returns the place of a pixel, which may be in the border.
func (m Image) offset(y, x int) int {
	y, x = y+m.pad[0][0], x+m.pad[1][0]
	if m.split == 0 {
		return m.at + y*m.stride + x*m.pitch
	}
	return m.at + y*m.stride + x%m.split*m.phase + x/m.split*m.pitch
}

// has reports whether the image is in a frame that is as good as f.
func (m Image) has(f Frame) bool { return JoinFrames(m.Frame, f) == m.Frame && m.split == f.split }

func (m Image) bordered() bool { return m.pad != [2][2]int{} }

// suits reports whether m's memory can hold the other image, with its border in place.
func (m Image) suits(other Image) bool {
	if !m.bordered() && !other.bordered() {
		return m.room >= other.bytes()
	}
	return m.Frame == other.Frame && m.Height == other.Height && m.Width == other.Width &&
		m.pitch == other.pitch && m.size == other.size && m.Zero+m.lift == other.Zero+other.lift
}

// span returns the least and the greatest code, the padding's included.
func (m Image) span() (lo, hi int32) { return min(m.Min, m.Zero), max(m.Max, m.Zero) }

// elements returns the range of what the image's memory holds.
func (m Image) elements() interval {
	lo, hi := m.span()
	return interval{lo + m.lift, hi + m.lift}
}

// tap returns the offset of the pixel that a tap of the window reads for the result at row i and column j.
func (m Image) tap(w shapes.Window, i, j, tap int) int {
	y := i*w.Stride[0] + tap/w.Size[1]*w.Dilation[0] - w.Pad[0][0]
	x := j*w.Stride[1] + tap%w.Size[1]*w.Dilation[1] - w.Pad[1][0]
	return m.offset(y, x)
}
