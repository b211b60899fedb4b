package data

import (
	"errors"
	"fmt"
	"reflect"
	"slices"

	"gorgonia.org/tensor"

	"github.com/go-qat/qat/internal/npy"
)

// FromTensors returns a source with inputs x and targets y, which may be nil.
// The first axis of each tensor counts the samples. The values are copied.
func FromTensors(x, y []tensor.Tensor) (Source, error) {
	if len(x) == 0 {
		return nil, errors.New("want at least one input tensor")
	}
	inputs, err := tensorColumns("x", x)
	if err != nil {
		return nil, err
	}
	targets, err := tensorColumns("y", y)
	if err != nil {
		return nil, err
	}
	return newTable(inputs, targets)
}

func tensorColumns(prefix string, tensors []tensor.Tensor) ([]column, error) {
	columns := make([]column, len(tensors))
	for i, t := range tensors {
		name := prefix
		if len(tensors) > 1 {
			name += fmt.Sprint(i)
		}
		if t == nil || t.Dims() == 0 || t.Shape().TotalSize() == 0 {
			return nil, fmt.Errorf("tensor %s has no samples", name)
		}
		values, err := tensorValues(t)
		if err != nil {
			return nil, fmt.Errorf("tensor %s: %w", name, err)
		}
		f := Field{name, slices.Clone([]int(t.Shape()[1:]))}
		columns[i] = memoryColumn(f, "tensor "+name, t.Shape()[0], values, func(row int) int { return row * f.Size() })
	}
	return columns, nil
}

// tensorValues returns the elements of t in row-major order, whatever its strides.
func tensorValues(t tensor.Tensor) ([]float32, error) {
	if _, ok := t.(*tensor.Dense); !ok {
		return nil, fmt.Errorf("want a dense tensor, got %T", t)
	}
	backing := reflect.ValueOf(t.Data())
	if backing.Kind() != reflect.Slice { // a tensor of one element gives it bare
		backing = reflect.Append(reflect.Zero(reflect.SliceOf(backing.Type())), backing)
	}
	array := npy.Array{Data: backing.Interface()}
	if ints, ok := array.Data.([]int); ok {
		sized := make([]int64, len(ints))
		for i, v := range ints {
			sized[i] = int64(v)
		}
		array.Data = sized
	}
	typ, raw, err := array.Encode()
	if err != nil {
		return nil, err
	}
	stored := make([]float32, backing.Len())
	typ.Convert(stored, raw)
	if !t.RequiresIterator() && t.DataOrder().IsRowMajor() {
		return stored, nil
	}
	values := make([]float32, 0, t.Shape().TotalSize())
	it := t.Iterator()
	for i, err := it.Start(); err == nil; i, err = it.Next() {
		values = append(values, stored[i])
	}
	return values, nil
}
