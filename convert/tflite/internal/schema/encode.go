package schema

import (
	"encoding/binary"
	"fmt"
	"slices"

	flatbuffers "github.com/google/flatbuffers/go"
)

const identifier = "TFL3"

// Encode returns the bytes of a file. Equal vectors, options and quantizations
// are stored once.
func Encode(m *Model) []byte {
	e := encoder{flatbuffers.NewBuilder(1 << 12), map[vector]flatbuffers.UOffsetT{}}
	e.FinishWithFileIdentifier(e.table(m), []byte(identifier))
	return e.FinishedBytes()
}

type encoder struct {
	*flatbuffers.Builder
	stored map[vector]flatbuffers.UOffsetT
}

type vector struct {
	bytes           string
	size, alignment int
}

func (e encoder) table(t table) flatbuffers.UOffsetT {
	fields := t.fields()
	children := make([]flatbuffers.UOffsetT, len(fields))
	for slot, field := range fields {
		children[slot] = e.child(field)
	}
	e.StartObject(len(fields))
	for slot, field := range fields {
		switch f := field.(type) {
		case *int32:
			e.PrependInt32Slot(slot, *f, 0)
		case oneIfAbsent:
			e.PrependInt32Slot(slot, *f.value, 1)
		case *float32:
			e.PrependFloat32Slot(slot, *f, 0)
		case *int8:
			e.PrependInt8Slot(slot, *f, 0)
		case *bool:
			e.PrependBoolSlot(slot, *f, false)
		case trueIfAbsent:
			e.PrependBoolSlot(slot, *f.value, true)
		default:
			e.PrependUOffsetTSlot(slot, children[slot], 0)
		}
	}
	return e.EndObject()
}

func (e encoder) shared(t table) flatbuffers.UOffsetT {
	key := vector{bytes: fmt.Sprint(t)}
	if e.stored[key] == 0 {
		e.stored[key] = e.table(t)
	}
	return e.stored[key]
}

// child writes a field that lies outside its table. It returns 0 for other
// fields and for empty ones.
func (e encoder) child(field any) flatbuffers.UOffsetT {
	switch f := field.(type) {
	case *string:
		if *f != "" {
			return e.CreateString(*f)
		}
	case *[]byte:
		return e.vector(*f, 1, 16) // kernels load weights with aligned instructions
	case *[]int32:
		return e.vector(*f, 4, 4)
	case *[]float32:
		return e.vector(*f, 4, 4)
	case *[]int64:
		return e.vector(*f, 8, 8)
	case *Quantization:
		if len(f.Scale) > 0 {
			return e.shared(f)
		}
	case *Options:
		if f.Kind != 0 {
			return e.shared(f)
		}
	case list:
		items := make([]flatbuffers.UOffsetT, f.length)
		for i := range items {
			items[i] = e.table(f.at(i))
		}
		e.StartVector(4, len(items), 4)
		for _, item := range slices.Backward(items) {
			e.PrependUOffsetT(item)
		}
		return e.EndVector(len(items))
	}
	return 0
}

func (e encoder) vector(items any, size, alignment int) flatbuffers.UOffsetT {
	raw := Bytes(items)
	key := vector{string(raw), size, alignment}
	if len(raw) > 0 && e.stored[key] == 0 {
		e.StartVector(size, len(raw)/size, alignment)
		for _, b := range slices.Backward(raw) {
			e.PlaceByte(b)
		}
		e.stored[key] = e.EndVector(len(raw) / size)
	}
	return e.stored[key]
}

// Bytes returns a slice of sized numbers as a buffer holds them.
func Bytes(items any) []byte {
	raw, err := binary.Append(nil, binary.LittleEndian, items)
	if err != nil {
		panic(err)
	}
	return raw
}
