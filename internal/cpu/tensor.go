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
	activation *kernel.Activation // nil if the raw results are final

	// A short tensor keeps its raw results in halves, as multiples of halfUnit, and its gradient
	// in 16 bits too. Its activation applies to those multiples. Any other has data.
	short    bool
	data     []float32
	halves   []kernel.Half
	halfUnit float32 // 1 unless it is short

	gradient gradient
}

func (p *Program) newTensor(v *graph.Value) *lazyTensor {
	return &lazyTensor{shape: append(tensor.Shape{p.Batch}, v.Shape...), halfUnit: 1}
}

// bytes returns the memory that the raw results take, or their gradient.
func (t *lazyTensor) bytes() int {
	if t.short {
		return 2 * shapes.Size(t.shape)
	}
	return 4 * shapes.Size(t.shape)
}

// lease returns a claim to memory for the raw results.
func (t *lazyTensor) lease() *lease {
	return &lease{bytes: t.bytes(), bind: func(memory []byte) {
		if t.short {
			t.halves = parallel.View[kernel.Half](memory)
		} else {
			t.data = parallel.View[float32](memory)
		}
	}}
}

// room returns where to compute the raw results from lo to hi, which then go to write.
func (t *lazyTensor) room(lo, hi int, s *parallel.Scratch) []float32 {
	if t.short {
		return parallel.Borrow[float32](s, hi-lo)
	}
	return t.data[lo:hi]
}

// write stores the raw results from lo on.
func (t *lazyTensor) write(z []float32, lo int) {
	if t.short {
		kernel.ToHalves(t.halves[lo:], z, 1/t.halfUnit)
	}
}

// raw returns the raw results from lo to hi.
func (t *lazyTensor) raw(lo, hi int, s *parallel.Scratch) []float32 {
	z := t.room(lo, hi, s)
	if t.short {
		kernel.FromHalves(z, t.halves[lo:], t.halfUnit)
	}
	return z
}

// isFinal reports whether data has the final values.
func (t *lazyTensor) isFinal() bool { return t.activation == nil && !t.short }

// read returns the final values of the elements from lo to hi.
func (t *lazyTensor) read(lo, hi int, s *parallel.Scratch) []float32 {
	if t.isFinal() {
		return t.data[lo:hi]
	}
	values := parallel.Borrow[float32](s, hi-lo)
	t.readInto(values, lo)
	return values
}

// readInto fills dst with the final values of the elements from lo on.
func (t *lazyTensor) readInto(dst []float32, lo int) {
	switch {
	case t.isFinal():
		copy(dst, t.data[lo:])
	case t.activation == nil:
		kernel.FromHalves(dst, t.halves[lo:], t.halfUnit)
	case t.short:
		t.activation.ApplyHalves(dst, t.halves[lo:])
	default:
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
