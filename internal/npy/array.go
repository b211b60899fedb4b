package npy

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"reflect"

	npyio "codeberg.org/sbinet/npyio/npy"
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

// array reads the elements into a slice of the Go type that matches theirs.
func (s *Stored) array() (Array, error) {
	raw, err := s.Bytes()
	if err != nil {
		return Array{}, err
	}
	// These are the types of large arrays, which npyio would copy twice more.
	switch s.Type.code() {
	case code{'u', 1}:
		return Array{s.Shape, raw}, nil
	case code{'i', 1}:
		data := make([]int8, len(raw))
		_, err := binary.Decode(raw, binary.LittleEndian, data)
		return Array{s.Shape, data}, err
	case code{'f', 2}, code{'f', 4}:
		data := make([]float32, len(raw)/s.Type.Size)
		s.Type.Convert(data, raw)
		return Array{s.Shape, data}, nil
	}
	// npyio gets a header of our own writing, so it never sees a type or a size that we have not checked.
	header := Header{Shape: []int{len(raw) / s.Type.Size}, Type: s.Type}
	var decoded npyio.Array
	err = npyio.Read(io.MultiReader(bytes.NewReader(header.format()), bytes.NewReader(raw)), &decoded)
	return Array{s.Shape, decoded.Data()}, err
}
