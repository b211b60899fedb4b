package floatmodel

import (
	"slices"

	"github.com/go-qat/qat/convert/internal/importer"
	"github.com/go-qat/qat/internal/shapes"
)

func (r *reader) concat() value {
	parts := make([]value, len(r.inputs))
	for i := range parts {
		parts[i] = r.operand(i)
	}
	return r.Concat(r.int("axis", 1), parts...)
}

func (r *reader) transpose() value {
	x, order := r.operand(0), r.ints("perm")
	if order == nil {
		order = importer.Ramp(r.Rank(x))
		slices.Reverse(order)
	}
	return r.Transpose(x, order)
}

func (r *reader) flatten() value {
	x, axis := r.operand(0), r.int("axis", 1)
	old := r.Shape(x)
	if axis < -len(old) || axis > len(old) {
		return r.refused("want an axis of shape %s, got %d", importer.Text(old), axis)
	}
	if axis < 0 {
		axis += len(old)
	}
	size := func(shape []int) int {
		if len(shape) == 0 || shape[0] != importer.OpenBatch {
			return shapes.Size(shape)
		}
		if shapes.Size(shape[1:]) > 1 {
			r.Fail("want each sample of shape %s flattened alone, got the axis %d", importer.Text(old), axis)
		}
		return importer.OpenBatch
	}
	return r.Reshape(x, []int{size(old[:axis]), size(old[axis:])})
}

// maxAxes counts the batch.
const maxAxes = importer.MaxRank + 1

func (r *reader) reshape() value {
	x, shape, copies := r.operand(0), r.list("shape", 1), !r.flag("allowzero", 0)
	if len(shape) > maxAxes {
		return r.refused("want at most %d axes, got %d", maxAxes, len(shape))
	}
	old := r.Shape(x)
	for i, n := range shape[:min(len(shape), len(old))] {
		if n == 0 && copies {
			shape[i] = old[i]
		}
	}
	if !x.Computed() || r.Batch == 1 || len(shape) == 0 {
		shapes.FillOpen(shape, shapes.Size(old))
		return r.Reshape(x, shape)
	}
	// If the other sizes make a sample, the first can only be that of the batch. A
	// matrix that multiplies the rows says how long they are.
	size, rest := shapes.Size(old[1:]), shape[1:]
	stated := shape[0] > 0 && r.Batch == importer.OpenBatch
	if stated && len(rest) == 1 && r.multiplied[r.output()] {
		shapes.FillOpen(rest, size)
	}
	if shapes.Check(rest) == nil && shapes.Size(rest) == size && (shape[0] == -1 || stated) {
		shape[0] = r.Batch
	}
	if shape[0] == r.Batch {
		shapes.FillOpen(rest, size)
	}
	return r.Reshape(x, shape)
}

// squeeze without axes also drops a batch that is fixed at 1. An open one stays.
func (r *reader) squeeze() value {
	x := r.operand(0)
	old := r.Shape(x)
	axes := r.Axes(r.list("axes", 1), len(old))
	var shape []int
	for i, n := range old {
		listed := slices.Contains(axes, i)
		switch {
		case listed && n != 1:
			return r.refused("cannot drop axis %d of shape %s", i, importer.Text(old))
		case !listed && (len(axes) > 0 || n != 1):
			shape = append(shape, n)
		}
	}
	return r.Reshape(x, shape)
}

func (r *reader) unsqueeze() value {
	x, axes := r.operand(0), r.list("axes", 1)
	shape := r.Shape(x)
	rank := len(shape) + len(axes)
	if rank > maxAxes {
		return r.refused("want at most %d axes, got %d", maxAxes, rank)
	}
	for _, axis := range slices.Sorted(slices.Values(r.Axes(axes, rank))) {
		shape = slices.Insert(shape, axis, 1)
	}
	return r.Reshape(x, shape)
}

func (r *reader) depthToSpace() value {
	return r.DepthToSpace(r.tensor(0), r.int("blocksize", 0), r.choice("mode", "DCR", "CRD") == "CRD")
}
