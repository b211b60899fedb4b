package cpu

import (
	"fmt"
	"slices"
	"unsafe"

	"github.com/chewxy/hm"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/go-qat/qat/internal/kernel"
	"github.com/go-qat/qat/internal/parallel"
	"github.com/go-qat/qat/internal/shapes"
)

// A flow is a batch on its way from one node to the next. A block's flow holds
// its op's raw result, and the activation that is still due on it: readers
// apply that to the part they need while it is in their cache.
type flow struct {
	shape      tensor.Shape
	data       []float32
	activation *kernel.Activation // nil if data is final
	unread     int                // readers to come, when memory is reused
}

// read returns the final values of the elements from lo to hi.
func (f *flow) read(lo, hi int, s *parallel.Scratch) []float32 {
	if f.activation == nil {
		return f.data[lo:hi]
	}
	values := parallel.Borrow[float32](s, hi-lo)
	f.activation.Apply(values, f.data[lo:hi])
	return values
}

// readInto fills dst with the final values of the elements from lo on.
func (f *flow) readInto(dst []float32, lo int) {
	if f.activation == nil {
		copy(dst, f.data[lo:])
	} else {
		f.activation.Apply(dst, f.data[lo:][:len(dst)])
	}
}

// copier returns a function that writes the final values of the first rows samples to dst.
func (f *flow) copier(dst []float32) func(rows int) {
	size := shapes.Size(f.shape[1:])
	write := inParts(func(lo, hi int) { f.readInto(dst[lo*size:hi*size], lo*size) })
	return func(rows int) { write(rows, min(rows, rows*size/chunkElements+1)) }
}

// inParts returns a function that calls f on so many parts of n items, in
// parallel and with no allocation.
func inParts(f func(lo, hi int)) func(n, parts int) {
	var items, count int
	task := func(i int, _ *parallel.Scratch) { f(parallel.Split(items, count, i)) }
	return func(n, parts int) {
		items, count = n, parts
		parallel.For(parts, task)
	}
}

// These make a flow a [gorgonia.Value].

func (f *flow) Shape() tensor.Shape        { return f.shape }
func (f *flow) Size() int                  { return len(f.data) }
func (f *flow) Data() any                  { return f.data }
func (f *flow) Dtype() tensor.Dtype        { return tensor.Float32 }
func (f *flow) Uintptr() uintptr           { return uintptr(unsafe.Pointer(unsafe.SliceData(f.data))) }
func (f *flow) MemSize() uintptr           { return uintptr(4 * len(f.data)) }
func (f *flow) Format(s fmt.State, _ rune) { _, _ = fmt.Fprint(s, "flow", f.shape) }
func (f *flow) Type() hm.Type              { return typeOf(f.shape) }

func typeOf(shape tensor.Shape) hm.Type {
	if len(shape) == 0 {
		return tensor.Float32
	}
	return gorgonia.TensorType{Dims: len(shape), Of: tensor.Float32}
}

// A pool lends buffers. Each run asks for the same ones in the same order, so
// only the first allocates.
type pool struct {
	free [][]float32 // by rising capacity
}

func byCapacity(b []float32, n int) int { return cap(b) - n }

func (p *pool) get(n int) []float32 {
	i, _ := slices.BinarySearchFunc(p.free, n+parallel.Slack/4, byCapacity)
	if i == len(p.free) {
		return parallel.Make[float32](n)
	}
	b := p.free[i]
	p.free = slices.Delete(p.free, i, i+1)
	return b[:n]
}

func (p *pool) put(b []float32) {
	i, _ := slices.BinarySearchFunc(p.free, cap(b), byCapacity)
	p.free = slices.Insert(p.free, i, b)
}
