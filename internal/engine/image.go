package engine

import (
	"github.com/go-qat/qat/internal/parallel"
	"github.com/go-qat/qat/internal/shapes"
)

// An Image is a tensor of int8 codes in a [Pipeline]'s memory.
type Image struct {
	Height, Width, Channels int
	// Zero is the code that pads the image. No other lies outside Min and Max.
	Zero, Min, Max int32

	Frame
	placed, borrowed bool // it has memory; that goes back to the pipeline's pool
	at, room         int  // where that memory is, and its size
	// The stages from which no other image uses that memory, and from which this one is complete.
	idleFrom, made int
	dependencies

	// An element is a code plus lift, in so many bytes.
	lift int32
	size int
	// The bytes to the next pixel of a phase, to the next phase, and to the next row.
	pitch, phase, stride int
}

// A Frame is the arrangement in which an op would like to find its input.
type Frame struct {
	pad [2][2]int
	// split, if not 0, is a number of phases: a row holds every so many columns
	// together, so that a window with that stride moves through adjacent memory.
	split int
}

// Join returns a frame that suits the readers of both.
func (f Frame) Join(g Frame) Frame {
	for axis, pad := range g.pad {
		f.pad[axis] = [2]int{max(f.pad[axis][0], pad[0]), max(f.pad[axis][1], pad[1])}
	}
	if f.split != g.split {
		f.split = 0
	}
	return f
}

// At returns the image as an ordinary tensor at an offset in the reserved
// memory. It must have whole cache lines to itself.
func (m Image) At(offset int) Image {
	m.Frame, m.placed, m.at, m.lift = Frame{}, true, offset, 0
	return m.arranged(m.Channels, 1)
}

// arranged returns m with so many elements of this size in each pixel.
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
func (m Image) has(f Frame) bool { return m.Join(f) == m.Frame && m.split == f.split }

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

// A address is where a microkernel works once: offsets in memory, and a third that some need.
type address struct{ src, dst, third int }

// addresses returns those of the pixels in rows top to bottom of an image so wide.
func addresses(top, bottom, width int, at func(y, x int) address) []address {
	all := make([]address, 0, (bottom-top)*width)
	for y := top; y < bottom; y++ {
		for x := range width {
			all = append(all, at(y, x))
		}
	}
	return all
}

// A run is so many adjacent elements from a address, each a unit further on.
type run struct {
	address
	n    int
	unit address
}

func (r run) element(i int) address {
	return address{r.src + i*r.unit.src, r.dst + i*r.unit.dst, r.third + i*r.unit.third}
}

// runs joins those pixels of n elements that follow each other in memory.
func runs(pixels []address, n int, unit address) (all []run) {
	for _, s := range pixels {
		if last := len(all) - 1; last >= 0 && all[last].element(all[last].n) == s {
			all[last].n += n
		} else {
			all = append(all, run{s, n, unit})
		}
	}
	return all
}

// cover returns addresses for a microkernel that takes so many elements at a time. The
// last in a run overlaps the one before, or overruns if there is none.
func cover(all []run, width int) (covering []address) {
	for _, r := range all {
		for i := 0; i < r.n; i += width {
			covering = append(covering, r.element(max(min(i, r.n-width), 0)))
		}
	}
	return covering
}

// tap returns the offset of the pixel that a tap of the window reads for the result at row i and column j.
func (m Image) tap(w shapes.Window, i, j, tap int) int {
	y := i*w.Stride[0] + tap/w.Size[1]*w.Dilation[0] - w.Pad[0][0]
	x := j*w.Stride[1] + tap%w.Size[1]*w.Dilation[1] - w.Pad[1][0]
	return m.offset(y, x)
}
