package floatmodel

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"strconv"

	"github.com/x448/float16"

	"github.com/go-qat/qat/convert/internal/importer"
	"github.com/go-qat/qat/convert/onnx/internal/wire"
	"github.com/go-qat/qat/internal/shapes"
)

var le = binary.LittleEndian

// An encoding says how a data type is stored.
type encoding struct {
	size   int
	field  wire.Field // if it is not raw
	varint bool       // in that field
	decode func([]byte) float32
}

var encodings = map[wire.DataType]encoding{
	wire.Float:   {4, wire.TensorFloatData, false, decodeFloat},
	wire.Int32:   {4, wire.TensorInt32Data, true, func(b []byte) float32 { return float32(int32(le.Uint32(b))) }},
	wire.Int64:   {8, wire.TensorInt64Data, true, func(b []byte) float32 { return float32(int64(le.Uint64(b))) }},
	wire.Bool:    {1, wire.TensorInt32Data, true, func(b []byte) float32 { return float32(b[0]) }},
	wire.Uint8:   {1, wire.TensorInt32Data, true, func(b []byte) float32 { return float32(b[0]) }},
	wire.Int8:    {1, wire.TensorInt32Data, true, func(b []byte) float32 { return float32(int8(b[0])) }},
	wire.Uint16:  {2, wire.TensorInt32Data, true, func(b []byte) float32 { return float32(le.Uint16(b)) }},
	wire.Int16:   {2, wire.TensorInt32Data, true, func(b []byte) float32 { return float32(int16(le.Uint16(b))) }},
	wire.Uint4:   {1, wire.TensorInt32Data, true, func(b []byte) float32 { return float32(b[0] & 15) }},
	wire.Int4:    {1, wire.TensorInt32Data, true, func(b []byte) float32 { return float32(int8(b[0]<<4) >> 4) }},
	wire.Float16: {2, wire.TensorInt32Data, true, decodeHalf},
	wire.Double:  {8, wire.TensorDoubleData, false, decodeDouble},
}

func decodeHalf(b []byte) float32   { return float16.Frombits(le.Uint16(b)).Float32() }
func decodeFloat(b []byte) float32  { return math.Float32frombits(le.Uint32(b)) }
func decodeDouble(b []byte) float32 { return float32(math.Float64frombits(le.Uint64(b))) }

// decodeTensor reads a TensorProto, whose data may lie in a file of dir.
func decodeTensor(m wire.Message, dir fs.FS) (*importer.Constant, error) {
	typ := wire.DataType(m.Int(wire.TensorDataType))
	e, known := encodings[typ]
	if !known {
		return nil, fmt.Errorf("its data type %d is not supported: want a float model", typ)
	}
	c := &importer.Constant{Shape: m.Ints(wire.TensorDims), Whole: isInteger(typ)}
	if len(c.Shape) == 1 && c.Shape[0] == 0 {
		return c, nil
	}
	if err := shapes.Check(c.Shape); err != nil {
		return nil, err
	}
	raw, size := []byte(m.At(wire.TensorRawData)), shapes.Size(c.Shape)*e.size
	paired := typ == wire.Uint4 || typ == wire.Int4 // two to a byte, the first low
	if paired {
		size = (size + 1) / 2
	}
	switch {
	case m.Int(wire.TensorDataLocation) == wire.External:
		var err error
		if raw, err = external(m, dir, size); err != nil {
			return nil, err
		}
	case raw == nil && e.varint:
		for _, v := range m.Ints(e.field) {
			raw = le.AppendUint64(raw, uint64(v))[:len(raw)+e.size]
		}
	case raw == nil:
		raw = m.Packed(e.field)
	}
	if len(raw) != size {
		return nil, fmt.Errorf("want %d bytes for shape %v, got %d", size, c.Shape, len(raw))
	}
	if paired {
		var spread []byte
		for _, pair := range raw {
			spread = append(spread, pair, pair>>4)
		}
		raw = spread[:shapes.Size(c.Shape)]
	}
	c.Values = e.decodeAll(raw)
	return c, nil
}

func (e encoding) decodeAll(raw []byte) []float32 {
	values := make([]float32, len(raw)/e.size)
	for i := range values {
		values[i] = e.decode(raw[i*e.size:])
	}
	return values
}

// externalKeys says where a tensor's data lies.
func externalKeys(m wire.Message) map[string]string {
	keys := map[string]string{"offset": "0"}
	for entry := range m.All(wire.TensorExternalData) {
		keys[entry.Text(wire.EntryKey)] = entry.Text(wire.EntryValue)
	}
	return keys
}

func external(m wire.Message, dir fs.FS, size int) ([]byte, error) {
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
