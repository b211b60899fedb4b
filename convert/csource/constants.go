package csource

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"github.com/go-qat/qat/integer"
)

// This file keeps constants in flash, which on an AVR no pointer reaches.

type arrayKind struct {
	cType
	length    int
	condition string
}

type definedArray struct {
	id     string
	values any
}

// array defines a constant array and counts its bytes. A long one that repeats
// an earlier one, as in the steps of a recurrent layer, only gets another name.
func array[T number](f *file, t cType, id string, values []T) {
	if len(values) >= 16 {
		kind := arrayKind{t, len(values), f.condition}
		for _, earlier := range f.arrays[kind] {
			if same, ok := earlier.values.([]T); ok && slices.Equal(same, values) {
				f.define("#define %s %s\n", id, earlier.id)
				return
			}
		}
		f.arrays[kind] = append(f.arrays[kind], definedArray{id, values})
	}
	f.Constants += t.bytes * len(values)
	if f.sizeOnly {
		return
	}
	f.define("static const %v %s[] IN_FLASH = ", t, id)
	partBytes := objectBytes()
	if len(values)*t.bytes <= partBytes {
		f.define("%s;\n", list(values, ""))
		return
	}
	opening := "{"
	for i, part := range slices.Collect(slices.Chunk(values, partBytes/t.bytes)) {
		f.define("%s%s\n", opening, rows(part, ""))
		opening = fmt.Sprintf("    GO_ON(%v, %s_part%d)", t, id, i+1)
	}
	f.define("};\n")
}

// at returns the C address of a constant.
func at(id string) string { return "AT(" + id + ")" }

// read returns the C for an element of the constant at an address.
func read(t cType, address, index string) string {
	return fmt.Sprintf("READ(%v, %s, %s)", t, address, index)
}

// readsFlash reports whether a layer's C reads a constant operand where it lies.
func readsFlash(l *integer.Layer) bool {
	switch l.Op.(type) {
	case *integer.Add, *integer.Mul, *integer.Extremum, *integer.Requantize, *integer.Table,
		*integer.Pad, *integer.Transpose, *integer.Take, *integer.Concat:
		return true
	}
	return false
}

// staged returns m with each reshaped constant as a constant, and with a copy in
// the arena of each one that a shared kernel reads.
func staged(m *integer.Model) *integer.Model {
	if len(m.States) > 0 {
		return shifting(restated(staged(m.Stateless()), m.States))
	}
	m = signed(m)
	reshaped := map[*integer.Tensor]*integer.Tensor{}
	resolve := func(tensors []*integer.Tensor) (resolved []*integer.Tensor) {
		for _, t := range tensors {
			resolved = append(resolved, cmp.Or(reshaped[t], t))
		}
		return resolved
	}
	s := *m
	s.Layers = nil
	for _, original := range m.Layers {
		l := *original
		l.Inputs = resolve(l.Inputs)
		if _, ok := l.Op.(*integer.Reshape); ok && l.Inputs[0].Constant != nil {
			y := *l.Output
			y.Constant, reshaped[l.Output] = l.Inputs[0].Constant, &y
			continue
		}
		for i, x := range l.Inputs {
			if x.Constant != nil && !readsFlash(&l) {
				inRAM := *x
				inRAM.Constant, l.Inputs[i] = nil, &inRAM
				s.Layers = append(s.Layers, &integer.Layer{
					Name: l.Name, Op: &integer.Concat{}, Inputs: []*integer.Tensor{x}, Output: &inRAM,
				})
			}
		}
		s.Layers = append(s.Layers, &l)
	}
	s.Outputs = resolve(m.Outputs)
	return &s
}

// list returns an initializer, on indented lines of its own if it is long.
func list[T number](values []T, indent string) string {
	if len(values) <= 4 {
		return "{" + join(values, ", ") + "}"
	}
	return "{" + rows(values, indent) + "\n" + indent + "}"
}

// rows returns the values on new lines, each with a comma after it.
func rows[T number](values []T, indent string) string {
	const width = 100
	var text []byte
	line := -width - 1
	for _, v := range values {
		if len(text)-line > width {
			line = len(text)
			text = append(append(append(text, '\n'), indent...), "   "...)
		}
		text = append(strconv.AppendInt(append(text, ' '), int64(v), 10), ',')
	}
	return string(text)
}
