package integer

import (
	"fmt"

	"github.com/go-qat/qat/internal/engine"
	"github.com/go-qat/qat/internal/parallel"
)

// Table replaces each code x by Codes[x − m], where m is the least code of the
// input's type.
type Table struct {
	// Function is the Keras name of the function tabulated, if it has one.
	Function string
	Codes    []int32
}

func (t *Table) shape(l *Layer) ([]int, error) {
	if len(l.Inputs) != 1 {
		return nil, l.expect(1)
	}
	want := 1 << (8 * l.Inputs[0].Type.Bytes())
	if len(t.Codes) != want {
		return nil, fmt.Errorf("want a table of %d codes, got %d", want, len(t.Codes))
	}
	for _, code := range t.Codes {
		if code < l.Output.Min || code > l.Output.Max {
			return nil, fmt.Errorf("want table entries of %d to %d, got %d", l.Output.Min, l.Output.Max, code)
		}
	}
	return l.Inputs[0].Shape, nil
}

// Span returns the codes of an input beyond which the table stays as it is.
func (t *Table) Span(in *Tensor) (lo, hi int32) {
	least, _ := in.Type.Limits()
	lo, hi = in.Min, in.Max
	for lo < hi && t.Codes[lo-least] == t.Codes[lo-least+1] {
		lo++
	}
	for lo < hi && t.Codes[hi-least] == t.Codes[hi-least-1] {
		hi--
	}
	return lo, hi
}

func (t *Table) engineOp(l *Layer) engine.Op {
	if l.Inputs[0].Type != Int8 || l.Output.Type != Int8 {
		return nil
	}
	table := new(engine.Table)
	convert(table[:], t.Codes)
	return table
}

func (t *Table) compile(l *Layer) routine {
	switch l.Output.Type {
	case Int8:
		return lookUp[int8](t, l.Inputs[0].Type)
	case Int16:
		return lookUp[int16](t, l.Inputs[0].Type)
	}
	return lookUp[int32](t, l.Inputs[0].Type)
}

// lookUp orders the table by the unsigned bits of its input, so that no index can be out of range.
func lookUp[T int8 | int16 | int32](t *Table, in Type) routine {
	entries := make([]T, len(t.Codes))
	for i, code := range t.Codes {
		entries[i^(len(entries)/2)] = T(code)
	}
	if in == Int8 {
		return func(y []byte, x [][]byte, _ *parallel.Scratch) {
			table, results := (*[1 << 8]T)(entries), parallel.View[T](y)
			for i, code := range x[0][:len(results)] {
				results[i] = table[code]
			}
		}
	}
	return func(y []byte, x [][]byte, _ *parallel.Scratch) {
		table, results := (*[1 << 16]T)(entries), parallel.View[T](y)
		for i, code := range parallel.View[uint16](x[0])[:len(results)] {
			results[i] = table[code]
		}
	}
}
