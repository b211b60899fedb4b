package hdf5

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-qat/qat/internal/shapes"
)

// An Array is a dataset or an attribute. One that came from [Parse] decodes
// its values each time that they are asked for.
type Array struct {
	Shape []int // empty for a scalar

	typ  datatype
	load func() ([]byte, error) // the stored elements, in row-major order
	heap *globalHeap            // of parsed variable-length strings
	text []string               // of strings made in memory
}

// NewNumbers returns an array of the given shape and row-major values.
func NewNumbers[T float32 | int8 | int16 | int32 | int64](shape []int, values []T) *Array {
	var zero T
	typ := datatype{class: classInteger, size: binary.Size(zero), signed: true}
	if _, ok := any(zero).(float32); ok {
		typ.class = classFloat
	}
	return &Array{Shape: shape, typ: typ, load: func() ([]byte, error) { return binary.Append(nil, le, values) }}
}

// NewString returns a scalar string.
func NewString(s string) *Array {
	return &Array{typ: datatype{class: classText, size: heapRefSize}, text: []string{s}}
}

// NewStrings returns a list of strings.
func NewStrings(list []string) *Array {
	return &Array{Shape: []int{len(list)}, typ: datatype{class: classText, size: heapRefSize}, text: list}
}

// Len returns the number of elements.
func (a *Array) Len() int { return shapes.Size(a.Shape) }

var errMissing = errors.New("it is missing")

// Float32s returns the values of an array of any numeric type.
// A nil array gives an error.
func (a *Array) Float32s() ([]float32, error) {
	if a == nil {
		return nil, errMissing
	}
	decode := a.typ.decoder()
	if decode == nil {
		return nil, fmt.Errorf("expected numbers, found %v", a.typ)
	}
	data, err := a.load()
	if err != nil {
		return nil, err
	}
	values := make([]float32, len(data)/a.typ.size)
	for i := range values {
		values[i] = decode(a.typ.bits(data[i*a.typ.size:]))
	}
	return values, nil
}

// Strings returns the values of an array of strings; a scalar gives one.
// An empty array of any type gives none, since h5py stores [] as float64.
// A nil array gives an error.
func (a *Array) Strings() ([]string, error) {
	switch {
	case a == nil:
		return nil, errMissing
	case a.Len() == 0:
		return nil, nil
	case !a.typ.isString():
		return nil, fmt.Errorf("expected strings, found %v", a.typ)
	case a.load == nil:
		return a.text, nil
	}
	data, err := a.load()
	if err != nil {
		return nil, err
	}
	var list []string
	for element := range slices.Chunk(data, a.typ.size) {
		s := string(element)
		if a.typ.class == classText {
			if s, err = a.heap.lookUp(element); err != nil {
				return nil, err
			}
		}
		s, _, _ = strings.Cut(s, "\x00")
		if a.typ.spacePadded {
			s = strings.TrimRight(s, " ")
		}
		list = append(list, s)
	}
	return list, nil
}
