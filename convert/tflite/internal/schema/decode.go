package schema

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
)

// Decode parses a file. The buffers of the result share memory with data.
// Every index in the model is in range, but for an absent input's -1.
func Decode(data []byte) (*Model, error) {
	if len(data) < 8 || string(data[4:8]) != identifier {
		return nil, fmt.Errorf("not a TFLite model: want %q at byte 4, got %q",
			identifier, data[min(4, len(data)):min(8, len(data))])
	}
	// Tables can share their parts, so the file's size alone bounds nothing.
	d := decoder{data: data, budget: min(1<<20+16*int64(len(data)), 1<<27)}
	m := new(Model)
	d.table(d.follow(0), m)
	for i, b := range m.Buffers {
		if b.Offset > 1 {
			m.Buffers[i].Data = d.bytes(b.Offset, b.Size)
		}
	}
	if d.err == nil {
		d.err = m.check()
	}
	if d.err != nil {
		return nil, fmt.Errorf("damaged TFLite model: %w", d.err)
	}
	return m, nil
}

func (m *Model) check() error {
	if len(m.Graphs) == 0 {
		return errors.New("it has no graph")
	}
	var err error
	within := func(what string, least int32, n int, indices ...int32) {
		for _, i := range indices {
			if i < least || int(i) >= n {
				err = fmt.Errorf("it refers to %s %d of %d", what, i, n)
			}
		}
	}
	for _, g := range m.Graphs {
		within("tensor", 0, len(g.Tensors), g.Inputs...)
		within("tensor", 0, len(g.Tensors), g.Outputs...)
		for _, t := range g.Tensors {
			within("buffer", 0, len(m.Buffers), t.Buffer)
		}
		for _, op := range g.Operators {
			within("operator", 0, len(m.Codes), op.Code)
			within("tensor", -1, len(g.Tensors), op.Inputs...)
			within("tensor", 0, len(g.Tensors), op.Outputs...)
			within("tensor", 0, len(g.Tensors), op.Intermediates...)
		}
	}
	return err
}

// A decoder reads zeros after its first error.
type decoder struct {
	data   []byte
	budget int64 // bytes that it may still allocate
	err    error
}

func (d *decoder) bytes(at, n int64) []byte {
	if d.err == nil && (at < 0 || n < 0 || n > int64(len(d.data))-at) {
		d.err = fmt.Errorf("it refers to %d bytes at %d, and has %d", n, at, len(d.data))
	}
	if d.err != nil {
		return nil
	}
	return d.data[at : at+n : at+n]
}

// unsigned reads a number of n bytes.
func (d *decoder) unsigned(at, n int64) int64 {
	var word [8]byte
	copy(word[:], d.bytes(at, n))
	return int64(binary.LittleEndian.Uint64(word[:]))
}

func (d *decoder) follow(at int64) int64 { return at + d.unsigned(at, 4) }

// vector returns the bytes and position of the elements that a field points
// to, charging cost for each.
func (d *decoder) vector(field, size, cost int64) ([]byte, int64) {
	at := d.follow(field)
	n := d.unsigned(at, 4)
	d.bytes(at+4, n*size)
	if d.err == nil {
		d.budget -= n * cost
		if d.budget < 0 {
			d.err = errors.New("its tables are too many for its size")
		}
	}
	return d.bytes(at+4, n*size), at + 4
}

func (d *decoder) table(at int64, t table) {
	layout := at - int64(int32(d.unsigned(at, 4)))
	slots := d.unsigned(layout, 2)/2 - 2
	for slot, field := range t.fields() {
		var offset int64
		if int64(slot) < slots {
			offset = d.unsigned(layout+4+2*int64(slot), 2)
		}
		switch f := field.(type) {
		case oneIfAbsent:
			*f.value, field = 1, f.value
		case trueIfAbsent:
			*f.value, field = true, f.value
		}
		if offset != 0 {
			d.field(at+offset, field)
		}
	}
	if o, ok := t.(*Options); ok {
		const mostFields = 64 // far above those of any table of options
		for slot := int64(len(o.fields())); slot < min(slots, mostFields); slot++ {
			if d.unsigned(layout+4+2*slot, 2) != 0 {
				o.UnknownField = int(slot) + 1
			}
		}
	}
}

func (d *decoder) field(at int64, field any) {
	switch f := field.(type) {
	case *bool:
		*f = d.unsigned(at, 1) != 0
	case *int8:
		*f = int8(d.unsigned(at, 1))
	case *int32:
		*f = int32(d.unsigned(at, 4))
	case *int64:
		*f = d.unsigned(at, 8)
	case *float32:
		*f = math.Float32frombits(uint32(d.unsigned(at, 4)))
	case readOnly:
		d.table(d.follow(at), f.table)
	case *[]uint16:
		raw, _ := d.vector(at, 2, 2)
		*f = Numbers[uint16](raw)
	case *string:
		raw, _ := d.vector(at, 1, 1)
		*f = string(raw)
	case *[]byte:
		*f, _ = d.vector(at, 1, 0)
	case *[]int32:
		raw, _ := d.vector(at, 4, 4)
		*f = Numbers[int32](raw)
	case *[]float32:
		raw, _ := d.vector(at, 4, 4)
		*f = Numbers[float32](raw)
	case *[]int64:
		raw, _ := d.vector(at, 8, 8)
		*f = Numbers[int64](raw)
	case table:
		d.table(d.follow(at), f)
	case list:
		const tableCost = 256 // about the size of an Operator
		raw, first := d.vector(at, 4, tableCost)
		f.resize(len(raw) / 4)
		for i := 0; i < len(raw)/4 && d.err == nil; i++ {
			d.table(d.follow(first+4*int64(i)), f.at(i))
		}
	}
}

// Numbers is the inverse of [Bytes]. It ignores an incomplete last number.
func Numbers[T int8 | uint8 | int16 | uint16 | int32 | int64 | float32](raw []byte) []T {
	items := make([]T, len(raw)/binary.Size(T(0)))
	_, _ = binary.Decode(raw, binary.LittleEndian, items) // raw is long enough
	return items
}
