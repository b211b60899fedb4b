package npy

import (
	"encoding/binary"
	"fmt"
	"reflect"
)

// An Array is an array in memory, in C order.
type Array struct {
	Shape []int // empty for a scalar
	// Data is a slice of bool, float32, float64 or a sized integer type.
	// A float16 array is read as []float32.
	Data any
}

// Float32 returns the elements as float32, sharing Data if it has that type.
// It panics if Data is not one of the slices that an Array may hold.
func (a Array) Float32() []float32 {
	if data, ok := a.Data.([]float32); ok {
		return data
	}
	typ, raw, err := a.Encode()
	if err != nil {
		panic(err)
	}
	dst := make([]float32, len(raw)/typ.Size)
	typ.Convert(dst, raw)
	return dst
}

// Encode returns the type of the elements and their little-endian bytes.
func (a Array) Encode() (Type, []byte, error) {
	var typ Type
	switch a.Data.(type) {
	case []bool:
		typ.Kind = 'b'
	case []int8, []int16, []int32, []int64:
		typ.Kind = 'i'
	case []uint8, []uint16, []uint32, []uint64:
		typ.Kind = 'u'
	case []float32, []float64:
		typ.Kind = 'f'
	default:
		return typ, nil, fmt.Errorf("want a slice of sized numbers, got %T", a.Data)
	}
	typ.Size = int(reflect.TypeOf(a.Data).Elem().Size())
	raw, err := binary.Append(nil, binary.LittleEndian, a.Data)
	return typ, raw, err
}

// decode returns raw as a slice of the Go type that matches t.
func (t Type) decode(raw []byte) (any, error) {
	n := len(raw) / t.Size
	if t.Kind == 'f' && t.Size <= 4 {
		data := make([]float32, n)
		t.Convert(data, raw)
		return data, nil
	}
	data := reflect.MakeSlice(elements[t.code()].slice, n, n).Interface()
	_, err := binary.Decode(raw, t.order(), data)
	return data, err
}
