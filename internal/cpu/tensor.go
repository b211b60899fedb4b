package cpu

import (
	"fmt"
	"unsafe"

	"github.com/chewxy/hm"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/go-qat/qat/internal/graph"
	"github.com/go-qat/qat/internal/kernel"
	"github.com/go-qat/qat/internal/parallel"
	"github.com/go-qat/qat/internal/shapes"
)

// A lazyTensor is the value of a node: a batch of an op's raw results, with the
// normalization, clamp and rounding that are still due on them. Readers apply those
// to the part that they need, while it is in their cache.
type lazyTensor struct {
	shape      tensor.Shape
	data       []float32
	activation *kernel.Activation // nil if data is final
	unread     int                // readers to come, when memory is reused
}

func (p *Program) newTensor(v *graph.Value) *lazyTensor {
	return &lazyTensor{shape: append(tensor.Shape{p.Batch}, v.Shape...)}
}

// read returns the final values of the elements from lo to hi.
func (t *lazyTensor) read(lo, hi int, s *parallel.Scratch) []float32 {
	if t.activation == nil {
		return t.data[lo:hi]
	}
	values := parallel.Borrow[float32](s, hi-lo)
	t.activation.Apply(values, t.data[lo:hi])
	return values
}

// readInto fills dst with the final values of the elements from lo on.
func (t *lazyTensor) readInto(dst []float32, lo int) {
	if t.activation == nil {
		copy(dst, t.data[lo:])
	} else {
		t.activation.Apply(dst, t.data[lo:][:len(dst)])
	}
}

// copier returns a function that writes the final values of the first rows samples to dst.
func (t *lazyTensor) copier(dst []float32) func(rows int) {
	size := shapes.Size(t.shape[1:])
	write := inParts(func(lo, hi int) { t.readInto(dst[lo*size:hi*size], lo*size) })
	return func(rows int) { write(rows, min(rows, rows*size/chunkElements+1)) }
}

// These make a lazyTensor a [gorgonia.Value].

func (t *lazyTensor) Shape() tensor.Shape        { return t.shape }
func (t *lazyTensor) Size() int                  { return len(t.data) }
func (t *lazyTensor) Data() any                  { return t.data }
func (t *lazyTensor) Dtype() tensor.Dtype        { return tensor.Float32 }
func (t *lazyTensor) Uintptr() uintptr           { return uintptr(unsafe.Pointer(unsafe.SliceData(t.data))) }
func (t *lazyTensor) MemSize() uintptr           { return uintptr(4 * len(t.data)) }
func (t *lazyTensor) Format(s fmt.State, _ rune) { _, _ = fmt.Fprint(s, "tensor", t.shape) }
func (t *lazyTensor) Type() hm.Type              { return typeOf(t.shape) }

func typeOf(shape tensor.Shape) hm.Type {
	if len(shape) == 0 {
		return tensor.Float32
	}
	return gorgonia.TensorType{Dims: len(shape), Of: tensor.Float32}
}
