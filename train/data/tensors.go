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
	t, err := newTable(inputs, targets)
	if err != nil {
		return nil, err
	}
	return t, nil
}

func tensorColumns(prefix string, tensors []tensor.Tensor) ([]column, error) {
	columns := make([]column, len(tensors))
	for i, t := range tensors {
		name := fieldName(prefix, i, len(tensors))
		if t == nil || t.Dims() == 0 || t.Shape().TotalSize() == 0 {
			return nil, fmt.Errorf("tensor %s has no samples", name)
		}
		typ, raw, err := tensorBytes(t)
		if err != nil {
			return nil, fmt.Errorf("tensor %s: %w", name, err)
		}
		f := Field{Name: name, Shape: slices.Clone([]int(t.Shape()[1:]))}
		load := func() (storage, error) { return storage{memory: raw}, nil }
		columns[i] = column{f, "tensor " + name, t.Shape()[0], rowReader(f, typ, load, consecutive(f))}
	}
	return columns, nil
}

// tensorBytes returns the elements of t in row-major order, whatever its strides.
func tensorBytes(t tensor.Tensor) (npy.Type, []byte, error) {
	if _, ok := t.(*tensor.Dense); !ok {
		return npy.Type{}, nil, fmt.Errorf("want a dense tensor, got %T", t)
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
	if err != nil || !t.RequiresIterator() && t.DataOrder().IsRowMajor() {
		return typ, raw, err
	}
	ordered := make([]byte, 0, t.Shape().TotalSize()*typ.Size)
	it := t.Iterator()
	for i, err := it.Start(); err == nil; i, err = it.Next() {
		ordered = append(ordered, raw[i*typ.Size:][:typ.Size]...)
	}
	return typ, ordered, nil
}
