package floatmodel

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"math"
	"strconv"

	"github.com/x448/float16"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/go-qat/qat/internal/shapes"
)

// A message is an encoded protocol buffer. The field numbers in this package are
// those of onnx.proto. What follows a malformed field is absent.
type message []byte

// fields yields the type and the encoding of each occurrence of a field.
func (m message) fields(field protowire.Number) iter.Seq2[protowire.Type, []byte] {
	return func(yield func(protowire.Type, []byte) bool) {
		for rest := []byte(m); len(rest) > 0; {
			number, typ, n := protowire.ConsumeField(rest)
			if n < 0 {
				return
			}
			_, _, tag := protowire.ConsumeTag(rest)
			value := rest[tag:n]
			if typ == protowire.BytesType {
				value, _ = protowire.ConsumeBytes(value)
			}
			if rest = rest[n:]; number == field && !yield(typ, value) {
				return
			}
		}
	}
}

func (m message) messages(field protowire.Number) iter.Seq[message] {
	return func(yield func(message) bool) {
		for _, value := range m.fields(field) {
			if !yield(value) {
				return
			}
		}
	}
}

// at follows a path of fields.
func (m message) at(path ...protowire.Number) message {
	for _, field := range path {
		var last message
		for last = range m.messages(field) { //nolint:revive // the last occurrence counts
		}
		m = last
	}
	return m
}

func (m message) text(field protowire.Number) string { return string(m.at(field)) }

func (m message) texts(field protowire.Number) (all []string) {
	for value := range m.messages(field) {
		all = append(all, string(value))
	}
	return all
}

// packed returns the encodings of a repeated number, joined.
func (m message) packed(field protowire.Number) (joined []byte) {
	for value := range m.messages(field) {
		joined = append(joined, value...)
	}
	return joined
}

func (m message) ints(field protowire.Number) (all []int) {
	for rest := m.packed(field); len(rest) > 0; {
		v, n := protowire.ConsumeVarint(rest)
		if n < 0 {
			break
		}
		all, rest = append(all, int(int64(v))), rest[n:]
	}
	return all
}

func (m message) int(field protowire.Number) int { return append(m.ints(field), 0)[0] }

const (
	typeFloat   = 1
	typeUint8   = 2
	typeInt32   = 6
	typeInt64   = 7
	typeBool    = 9
	typeFloat16 = 10
	typeDouble  = 11
)

var le = binary.LittleEndian

// An encoding says how a TensorProto.DataType is stored.
type encoding struct {
	size   int
	field  protowire.Number // if it is not raw
	varint bool             // in that field
	decode func([]byte) float32
}

var encodings = map[int]encoding{
	typeFloat:   {4, 4, false, func(b []byte) float32 { return math.Float32frombits(le.Uint32(b)) }},
	typeInt32:   {4, 5, true, func(b []byte) float32 { return float32(int32(le.Uint32(b))) }},
	typeInt64:   {8, 7, true, func(b []byte) float32 { return float32(int64(le.Uint64(b))) }},
	typeBool:    {1, 5, true, func(b []byte) float32 { return float32(b[0]) }},
	typeFloat16: {2, 5, true, func(b []byte) float32 { return float16.Frombits(le.Uint16(b)).Float32() }},
	typeDouble:  {8, 10, false, func(b []byte) float32 { return float32(math.Float64frombits(le.Uint64(b))) }},
}

// decodeTensor reads a TensorProto, whose data may lie in a file of dir.
func decodeTensor(m message, dir fs.FS) (*constant, error) {
	c := &constant{shape: m.ints(1), whole: m.int(2) == typeInt32 || m.int(2) == typeInt64}
	e, known := encodings[m.int(2)]
	if !known {
		return nil, fmt.Errorf("its data type %d is not supported: want a float model", m.int(2))
	}
	if len(c.shape) == 1 && c.shape[0] == 0 {
		return c, nil
	}
	if err := shapes.Check(c.shape); err != nil {
		return nil, err
	}
	raw, size := []byte(m.at(9)), shapes.Size(c.shape)*e.size
	switch {
	case m.int(14) == 1:
		var err error
		if raw, err = external(m, dir, size); err != nil {
			return nil, err
		}
	case raw == nil && e.varint:
		for _, v := range m.ints(e.field) {
			raw = le.AppendUint64(raw, uint64(v))[:len(raw)+e.size]
		}
	case raw == nil:
		raw = m.packed(e.field)
	}
	if len(raw) != size {
		return nil, fmt.Errorf("want %d bytes for shape %v, got %d", size, c.shape, len(raw))
	}
	c.values = make([]float32, size/e.size)
	for i := range c.values {
		c.values[i] = e.decode(raw[i*e.size:])
	}
	return c, nil
}

// externalKeys says where a tensor's data lies.
func externalKeys(m message) map[string]string {
	keys := map[string]string{"offset": "0"}
	for entry := range m.messages(13) {
		keys[entry.text(1)] = entry.text(2)
	}
	return keys
}

func external(m message, dir fs.FS, size int) ([]byte, error) {
	keys := externalKeys(m)
	offset, err := strconv.ParseInt(keys["offset"], 10, 64)
	if err != nil || dir == nil {
		return nil, fmt.Errorf("cannot read its data at %q in the file %q", keys["offset"], keys["location"])
	}
	f, err := dir.Open(keys["location"])
	if err != nil {
		return nil, fmt.Errorf("its data belongs beside the model: %w", err)
	}
	defer func() { _ = f.Close() }() // it was only read
	at, ok := f.(io.ReaderAt)
	if !ok {
		return nil, errors.New("its data is in a file that cannot seek")
	}
	return io.ReadAll(io.NewSectionReader(at, offset, int64(size)))
}
