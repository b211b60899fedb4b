package engine

import (
	"math"
	"runtime"

	"github.com/go-qat/qat/internal/parallel"
)

// A Pipeline is the calls that compute images from each other, with every offset
// and constant worked out beforehand. Once built, it is safe for concurrent
// use, each user with a [Runner] of their own.
type Pipeline struct {
	*kernelSet
	dispatches []dispatch
	settled    int // the number of dispatches up to the last that writes to the reserved memory

	threads int
	// For each granularity: the least time that a part must take, and the sum
	// over the dispatches of their longest part's. Times count vector instructions.
	minPartTime, times [granularities]int

	size      int           // of the memory that it runs in
	bordered  []Image       // those whose borders are filled once, in new memory
	pool      []Image       // those whose memory is free, in the order of their release
	scratches map[int]Image // by part

	slab   []byte // the room for more constants
	packed int    // bytes of constants so far
	tables map[string][]int32
}

// An Op computes an image from others.
type Op interface {
	// Frame returns the frame that spares the op a copy of its input.
	Frame() Frame
	// emit appends the op's dispatches, and returns where they leave the result that y describes.
	emit(p *Pipeline, y Image, x []Image) Image
}

// NewPipeline returns an empty pipeline. The first reserved bytes of its memory
// are the caller's. The number of weights is a hint, for packing them in one piece.
func NewPipeline(reserved, weights int) *Pipeline {
	return &Pipeline{
		kernelSet:   active(),
		threads:     runtime.GOMAXPROCS(0),
		minPartTime: [granularities]int{1 << 9, 1 << 12, 1 << 15, math.MaxInt},
		size:        roundUp(reserved, parallel.CacheLine),
		scratches:   map[int]Image{},
		slab:        parallel.Make[byte](weights + weights/2),
		tables:      map[string][]int32{},
	}
}

// Append adds an op to the pipeline, and returns its result. If [Image.At] gave
// y a place, the result is there. Otherwise the pipeline finds it memory, and
// the op writes it in y's frame if it can.
func (p *Pipeline) Append(op Op, y Image, x ...Image) Image {
	// One reader's tall border and another's wide one would join to a vast frame.
	const widestBorder = 32
	if max(y.pad[0][0], y.pad[0][1], y.pad[1][0], y.pad[1][1]) > widestBorder {
		y.Frame = Frame{}
	}
	y.dependencies = dependencies{}
	result := op.emit(p, y, x)
	if y.placed && result.borrowed {
		p.copyImage(y, result)
		p.Release(result)
		result = y
	}
	result.made = len(p.dispatches)
	if y.placed {
		p.settled = result.made
	}
	return result
}

// Release says that no later op reads the image.
func (p *Pipeline) Release(m Image) {
	if m.borrowed {
		m.idleFrom = len(p.dispatches)
		p.pool = append(p.pool, m)
	}
}

// Len returns the number of dispatches so far.
func (p *Pipeline) Len() int { return len(p.dispatches) }
