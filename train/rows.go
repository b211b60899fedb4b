package train

import (
	"slices"

	"github.com/go-qat/qat/internal/kernel"
	"github.com/go-qat/qat/internal/shapes"
)

// rows sees a sample of an output as rows along one of its axes, which has the
// classes or the channels. Losses and metrics take it with that axis last.
type rows struct {
	shape        []int // with the axis last
	count, width int
	inner        int // the size of the axes that follow it in the output
}

func newRows(shape []int, axis int) rows {
	return rows{
		shape: append(slices.Concat(shape[:axis], shape[axis+1:]), shape[axis]),
		count: shapes.Size(shape) / shape[axis], width: shape[axis], inner: shapes.Size(shape[axis+1:]),
	}
}

// inPlace reports whether moving the axis moves no element.
func (r rows) inPlace() bool { return r.inner == 1 || r.width == 1 }

// channelsLast returns values with the axis last. It uses the room in buffer if they must move.
func (r rows) channelsLast(buffer, values []float32) []float32 {
	if r.inPlace() {
		return values
	}
	buffer = resized(buffer, len(values))
	transpose(buffer, values, r.width, r.inner)
	return buffer
}

// transpose sets dst to the transposes of a stack of matrices.
func transpose(dst, src []float32, rows, columns int) {
	for at := 0; at < len(src); at += rows * columns {
		kernel.Transpose(dst[at:], rows, src[at:], columns, rows, columns)
	}
}

// resized returns a slice of length n, in the memory of s if that has room.
func resized(s []float32, n int) []float32 { return slices.Grow(s[:0], n)[:n] }
