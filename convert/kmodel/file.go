package kmodel

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"
)

// A File is the contents of a kmodel.
type File struct {
	// WideWeights says that the KPU's weights have 16 bits, not 8.
	WideWeights bool
	// KPUStart is the first line of the KPU's memory in use.
	KPUStart uint32
	// MainBytes is the size of the working memory that layers address.
	MainBytes uint32
	Outputs   []Range
	Layers    []Layer
	// Trailer follows the last layer. Boards ignore it.
	Trailer []byte
}

// A Range is a part of main memory.
type Range struct{ Address, Size uint32 }

type header struct {
	Version, Flags, Arch, Layers, KPUStart, MainBytes, Outputs uint32
}

type layerHeader struct{ Type, Size uint32 }

const (
	version = 3

	// A board has 6 MiB for the file and its main memory together.
	boardBytes = 6 << 20
	maxBytes   = 16 << 20 // its flash
	maxOutputs = 64
	maxLayers  = 1 << 14
)

var errShort = errors.New("the data ends early")

// A decoder reads little-endian values from a part of a file, and keeps the
// first error.
type decoder struct {
	data []byte // from the start of the file
	at   int
	wide bool
	err  error
}

func (d *decoder) read(v any) {
	n, err := binary.Decode(d.data[min(d.at, len(d.data)):], binary.LittleEndian, v)
	d.at += n
	if err != nil {
		d.err = errShort
	}
}

// list reads n values, having checked that they are there.
func list[T any](d *decoder, n int) []T {
	if d.err != nil || n > (len(d.data)-d.at)/binary.Size(new(T)) {
		d.err = errShort
		return nil
	}
	values := make([]T, n)
	d.read(values)
	return values
}

type encoder struct {
	bytes.Buffer
	wide bool
}

func (e *encoder) write(values ...any) {
	for _, v := range values {
		if err := binary.Write(e, binary.LittleEndian, v); err != nil {
			panic(err) // the values are ours, and of fixed size
		}
	}
}

// rewrite replaces what was written at an offset.
func (e *encoder) rewrite(at int, v any) {
	var patch encoder
	patch.write(v)
	copy(e.Bytes()[at:], patch.Bytes())
}

// align pads to a multiple of n bytes, and returns the offset reached.
func (e *encoder) align(n int) uint32 {
	e.write(make([]byte, -e.Len()&(n-1)))
	return uint32(e.Len())
}

// A variable layer has a body whose size depends on its contents.
type variable interface {
	decode(d *decoder)
	encode(e *encoder)
}

// Parse decodes a file, and checks that each layer stays within its memory.
func Parse(data []byte) (*File, error) {
	d := &decoder{data: data}
	var h header
	switch d.read(&h); {
	case bytes.HasPrefix(data, []byte("LDMK")) && d.err == nil:
		return nil, fmt.Errorf("want a kmodel of version 3, got version %d", h.Flags)
	case d.err != nil || h.Version != version || h.Arch != 0:
		return nil, errors.New("not a kmodel of version 3")
	case len(data) > maxBytes || h.Layers > maxLayers:
		return nil, fmt.Errorf("want at most %d bytes and %d layers, got %d and %d",
			maxBytes, maxLayers, len(data), h.Layers)
	}
	f := &File{
		WideWeights: h.Flags&1 == 0, KPUStart: h.KPUStart, MainBytes: h.MainBytes,
		Outputs: list[Range](d, int(h.Outputs)),
	}
	for i, lh := range list[layerHeader](d, int(h.Layers)) {
		kind, ok := layerTypes[lh.Type]
		if !ok {
			return nil, fmt.Errorf("layer %d: the K210's runtime has no layer of type %d", i, lh.Type)
		}
		layer := reflect.New(kind).Interface().(Layer)
		end := d.at + int(lh.Size)
		body := &decoder{data: data[:min(end, len(data))], at: d.at, wide: f.WideWeights}
		if v, ok := layer.(variable); ok {
			v.decode(body)
		} else {
			body.read(layer)
		}
		if end > len(data) {
			body.err = errShort
		}
		if body.err != nil {
			return nil, fmt.Errorf("layer %d (%s): %w", i, typeName(layer), body.err)
		}
		f.Layers, d.at = append(f.Layers, layer), end
	}
	if d.err != nil {
		return nil, d.err
	}
	f.Trailer = slices.Clone(data[d.at:])
	if err := f.validate(); err != nil {
		return nil, err
	}
	return f, nil
}

// MarshalBinary encodes the file, laid out as nncase 0.1 lays it out.
func (f *File) MarshalBinary() ([]byte, error) {
	if err := f.validate(); err != nil {
		return nil, err
	}
	h := header{
		Version: version, Layers: uint32(len(f.Layers)), KPUStart: f.KPUStart, MainBytes: f.MainBytes,
		Outputs: uint32(len(f.Outputs)),
	}
	if !f.WideWeights {
		h.Flags = 1
	}
	e := &encoder{wide: f.WideWeights}
	e.write(h, f.Outputs)
	headers, at := make([]layerHeader, len(f.Layers)), e.Len()
	e.write(headers)
	for i, layer := range f.Layers {
		start := uint32(e.Len())
		if v, ok := layer.(variable); ok {
			v.encode(e)
		} else {
			e.write(layer)
		}
		headers[i].Size = e.align(8) - start
		for number, kind := range layerTypes {
			if kind == reflect.TypeOf(layer).Elem() {
				headers[i].Type = number
			}
		}
	}
	e.rewrite(at, headers)
	return append(e.Bytes(), f.Trailer...), nil
}

func (f *File) validate() error {
	if len(f.Layers) == 0 || len(f.Outputs) == 0 || len(f.Outputs) > maxOutputs || f.MainBytes > maxBytes {
		return fmt.Errorf("want layers, 1 to %d outputs and at most %d bytes of memory, got %d, %d and %d",
			maxOutputs, maxBytes, len(f.Layers), len(f.Outputs), f.MainBytes)
	}
	switch first := f.Layers[0].(type) {
	case *Conv, *FullyConnected:
	default:
		return fmt.Errorf("the K210's runtime feeds only a Conv or a FullyConnected, and the first layer is %s",
			typeName(first))
	}
	for i, layer := range f.Layers {
		var err error
		if c, ok := layer.(interface{ check() error }); ok {
			err = c.check()
		}
		for _, s := range slices.Concat(layer.spans()) {
			if err == nil {
				err = s.check(f.MainBytes)
			}
		}
		if err != nil {
			return fmt.Errorf("layer %d (%s): %w", i, typeName(layer), err)
		}
	}
	for i, r := range f.Outputs {
		if err := flat(&r.Address, r.Size, codes).check(f.MainBytes); err != nil {
			return fmt.Errorf("output %d: %w", i, err)
		}
	}
	return nil
}

func typeName(l Layer) string { return reflect.TypeOf(l).Elem().Name() }

// product multiplies numbers from a file, and saturates where they overflow.
func product(factors ...uint32) int {
	n := uint64(1)
	for _, f := range factors {
		n = min(n*uint64(f), math.MaxInt32)
	}
	return int(n)
}
