package csource

import (
	"math"
	"slices"

	"github.com/go-qat/qat/integer"
)

// signed returns m with a table after each unsigned input. The kernels see such an input's
// bytes as int8, and the table turns those into its codes.
func signed(m *integer.Model) *integer.Model {
	s := *m
	s.Inputs, s.Layers = slices.Clone(m.Inputs), slices.Clone(m.Layers)
	for i, t := range m.Inputs {
		if !t.Unsigned {
			continue
		}
		bytes := *t
		s.Inputs[i] = &bytes
		first := integer.Layer{Name: t.Name, Inputs: []*integer.Tensor{&bytes}, Output: t}
		next := integer.NewTable("", integer.Int8, func(code int32) int32 { return code })
		reader := soleTable(m, t)
		if reader != nil { // one table does both
			first.Output, next = reader.Output, reader.Op.(*integer.Table)
			s.Layers = slices.DeleteFunc(s.Layers, func(l *integer.Layer) bool { return l == reader })
		}
		first.Op = integer.NewTable("", integer.Int8, func(b int32) int32 { return next.Codes[b&math.MaxUint8] })
		s.Layers = slices.Insert(s.Layers, 0, &first)
	}
	return &s
}

// soleTable returns the layer that alone reads t, if there is one and it is a table.
func soleTable(m *integer.Model, t *integer.Tensor) *integer.Layer {
	readers := slices.DeleteFunc(slices.Clone(m.Layers), func(l *integer.Layer) bool {
		return !slices.Contains(l.Inputs, t)
	})
	if len(readers) != 1 || slices.Contains(m.Outputs, t) {
		return nil
	}
	if _, ok := readers[0].Op.(*integer.Table); !ok {
		return nil
	}
	return readers[0]
}
