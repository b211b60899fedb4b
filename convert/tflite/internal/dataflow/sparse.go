package dataflow

import (
	"errors"
	"slices"

	"github.com/go-qat/qat/convert/tflite/internal/schema"
	"github.com/go-qat/qat/internal/shapes"
)

// maxSparsity is how many elements a sparse tensor may have for each that it stores, and 1,024 more.
const maxSparsity = 64

var errSparse = errors.New("its sparse form is damaged, or holds almost nothing")

// densify returns all the elements of a sparse tensor, each of which has some bytes.
func densify(s schema.Sparsity, shape []int, data []byte, size int) ([]byte, error) {
	// A level is a loop. Those of the tensor's axes count blocks, and the later ones go through a block.
	order, levels := convert(s.Order), len(shape)+len(s.Blocked)
	valid := slices.Equal(slices.Sorted(slices.Values(order)), Ramp(0, levels)) && len(s.Levels) == levels
	if !valid || size == 0 || shapes.Size(shape) > maxSparsity*(len(data)/size+1024) {
		return nil, errSparse
	}
	strides := make([]int, levels)
	for axis := range shape {
		strides[axis] = shapes.Size(shape[axis+1:])
	}
	for i, axis := range s.Blocked {
		if axis < 0 || int(axis) >= len(shape) {
			return nil, errSparse
		}
		strides[len(shape)+i] = strides[axis]
		strides[axis] *= int(s.Levels[slices.Index(order, len(shape)+i)].Size)
	}
	offsets := []int{0} // of each stored position so far
	for i, level := range s.Levels {
		var next []int
		segments, indices := level.Segments.Integers(), level.Indices.Integers()
		for parent, offset := range offsets {
			var taken []int
			switch {
			case !level.Compressed && level.Size > 0 && level.Size <= maxLength:
				taken = Ramp(0, int(level.Size))
			case parent+1 < len(segments) && 0 <= segments[parent] && segments[parent] <= segments[parent+1] &&
				segments[parent+1] <= len(indices):
				taken = indices[segments[parent]:segments[parent+1]]
			default:
				return nil, errSparse
			}
			if len(next)+len(taken) > shapes.Size(shape) {
				return nil, errSparse
			}
			for _, at := range taken {
				next = append(next, offset+at*strides[order[i]])
			}
		}
		offsets = next
	}
	dense := make([]byte, shapes.Size(shape)*size)
	for i, offset := range offsets {
		if offset < 0 || offset >= shapes.Size(shape) || (i+1)*size > len(data) {
			return nil, errSparse
		}
		copy(dense[offset*size:], data[i*size:][:size])
	}
	return dense, nil
}
