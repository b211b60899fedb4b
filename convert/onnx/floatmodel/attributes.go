package floatmodel

import (
	"cmp"
	"slices"

	"github.com/go-qat/qat/convert/internal/importer"
	"github.com/go-qat/qat/convert/onnx/internal/wire"
)

// attribute returns the node's attribute, or nil.
func (r *reader) attribute(name string, want wire.Kind) wire.Message {
	a := r.attributes[name]
	got := wire.Kind(a.Int(wire.AttributeType))
	if got != 0 && got != want { // the first files lack the type
		r.Fail("want its attribute %q to have type %d, got %d", name, want, got)
	}
	delete(r.unread, name)
	return a
}

func (r *reader) has(attribute string) bool { return r.attributes[attribute] != nil }

func (r *reader) int(name string, byDefault int) int {
	if !r.has(name) {
		return byDefault
	}
	return r.attribute(name, wire.KindInt).Int(wire.AttributeInt)
}

func (r *reader) flag(name string, byDefault int) bool { return r.int(name, byDefault) != 0 }

func (r *reader) ints(name string) []int {
	return r.attribute(name, wire.KindInts).Ints(wire.AttributeInts)
}

func (r *reader) float(name string, byDefault float32) float32 {
	if !r.has(name) {
		return byDefault
	}
	raw := r.attribute(name, wire.KindFloat).At(wire.AttributeFloat)
	return decodeFloat(append(slices.Clip(raw), 0, 0, 0, 0))
}

func (r *reader) floats(name string) []float32 {
	return encodings[wire.Float].decodeAll(r.attribute(name, wire.KindFloats).Packed(wire.AttributeFloats))
}

// choice returns an attribute that must be one of some words, by default the first.
func (r *reader) choice(name string, words ...string) string {
	word := cmp.Or(r.attribute(name, wire.KindString).Text(wire.AttributeString), words[0])
	if !slices.Contains(words, word) {
		r.Fail("want one of %q as its %s, got %q", words, name, word)
		return words[0]
	}
	return word
}

// tensorAttribute returns a constant, and gives the node's output its type.
func (r *reader) tensorAttribute(name string) *importer.Constant {
	t := r.attribute(name, wire.KindTensor).At(wire.AttributeTensor)
	r.setType(wire.DataType(t.Int(wire.TensorDataType)))
	c, err := decodeTensor(t, r.dir)
	if !r.OK(err) {
		return new(importer.Constant)
	}
	return c
}

// number returns an attribute that later opsets make the i-th input.
func (r *reader) number(name string, i int, byDefault float32) float32 {
	if r.name(i) == "" {
		return r.float(name, byDefault)
	}
	c := r.numbers(i)
	if len(c.Values) > 1 {
		r.Fail("want one number as its %s, got shape %v", name, c.Shape)
	}
	return append(slices.Clip(c.Values), byDefault)[0]
}

// list returns an attribute that later opsets make the i-th input.
func (r *reader) list(name string, i int) []int {
	if r.name(i) == "" {
		return r.ints(name)
	}
	return r.constant(i).Ints()
}
