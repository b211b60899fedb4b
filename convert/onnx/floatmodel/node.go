package floatmodel

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"
)

// A node is the one being read. Each of its attributes and inputs must be asked
// for, since one that is passed over may change what the file computes.
type node struct {
	op, title       string
	inputs, outputs []string
	used            []bool // of the inputs
	attributes      map[string]message
	unread          map[string]bool // of the attributes
}

// movesBytes lists the operators that give on uint8 what they do on float32.
var movesBytes = strings.Fields(`
Cast Identity Shape Transpose Reshape Flatten Squeeze Unsqueeze Slice Split Gather Concat Pad Resize MaxPool ReduceMax`)

func (r *reader) read(m message) {
	inputs := m.texts(1)
	r.node = node{
		op: m.text(4), title: m.text(3), inputs: inputs, outputs: m.texts(2), used: make([]bool, len(inputs)),
		attributes: map[string]message{}, unread: map[string]bool{},
	}
	for a := range m.messages(5) {
		if r.unread[a.text(1)] {
			r.fail("it has the attribute %q twice", a.text(1))
		}
		r.attributes[a.text(1)], r.unread[a.text(1)] = a, true
	}
	r.irrelevant("consumed_inputs") // a hint for memory, in the first opsets
	bytes := slices.ContainsFunc(inputs, func(name string) bool { return r.bytes[name] })
	if bytes && !slices.Contains(movesBytes, r.op) {
		r.fail("want float32, got uint8")
	}

	operators[r.op](r)
	for _, name := range slices.Sorted(maps.Keys(r.unread)) {
		r.fail("its attribute %q is not supported", name)
	}
	for i, name := range inputs {
		if name != "" && !r.used[i] {
			r.fail("its input %d, %q, is not supported", i, name)
		}
	}
	for i, name := range r.outputs {
		r.bytes[name] = bytes && r.op != "Cast" && r.op != "Shape"
		if name != "" && r.tensors[name].Tensor == nil && r.constants[name] == nil {
			r.unsupported[name] = fmt.Sprintf("output %d of a %s", i, r.op)
		}
	}
}

// irrelevant passes over attributes that cannot change the outputs that are read.
func (n *node) irrelevant(names ...string) {
	for _, name := range names {
		delete(n.unread, name)
	}
}

func (n *node) output() string { return append(n.outputs, "")[0] }

// name returns that of the i-th input, or "" if it is absent.
func (n *node) name(i int) string {
	if i < len(n.inputs) {
		return n.inputs[i]
	}
	return ""
}

// use is name for an input that the reader takes into account.
func (r *reader) use(i int) string {
	if i < len(r.used) {
		r.used[i] = true
	}
	if source := r.unsupported[r.name(i)]; source != "" {
		r.fail("%q is %s, which is not supported", r.name(i), source)
	}
	return r.name(i)
}

// isTensor reports whether the node's i-th input depends on the model's.
func (r *reader) isTensor(i int) bool { return r.tensors[r.name(i)].Tensor != nil }

func (r *reader) tensor(i int) tensor {
	name := r.use(i)
	if !r.isTensor(i) {
		r.fail("want an operand %d that depends on the model's inputs", i)
		return placeholder(1)
	}
	return r.tensors[name]
}

// constant returns the node's i-th input, which has no values if it is absent.
func (r *reader) constant(i int) *constant {
	name := r.use(i)
	if m := r.stored[name]; m != nil && r.constants[name] == nil {
		c, err := decodeTensor(m, r.dir)
		if r.constants[name] = c; err != nil {
			r.fail("tensor %q: %w", name, err)
		}
	}
	c := r.constants[name]
	if c == nil && name != "" {
		r.fail("want a constant as operand %d, got %q", i, name)
	}
	c = cmp.Or(c, new(constant))
	r.spend(len(c.values))
	return c
}

// numbers is constant for an input that is computed with, and is no shape.
func (r *reader) numbers(i int) *constant {
	c := r.constant(i)
	if slices.ContainsFunc(c.values, isBatch) {
		r.fail("its operand %d, %q, is not a number or depends on the size of the batch", i, r.name(i))
	}
	return c
}

// number returns an attribute that later opsets make the i-th input.
func (r *reader) number(name string, i int, byDefault float32) float32 {
	if r.name(i) == "" {
		return r.float(name, byDefault)
	}
	c := r.numbers(i)
	if len(c.values) > 1 {
		r.fail("want one number as its %s, got shape %v", name, c.shape)
	}
	return append(slices.Clip(c.values), byDefault)[0]
}

// list returns an attribute that later opsets make the i-th input.
func (r *reader) list(name string, i int) []int {
	if r.name(i) == "" {
		return r.ints(name)
	}
	return r.constant(i).ints()
}

// An attributeType is a member of AttributeProto.AttributeType.
type attributeType int

const (
	aFloat  attributeType = 1
	anInt   attributeType = 2
	aString attributeType = 3
	aTensor attributeType = 4
	floats  attributeType = 6
	ints    attributeType = 7
)

// attribute returns the node's attribute, or nil.
func (r *reader) attribute(name string, want attributeType) message {
	const typeField protowire.Number = 20 // which the first files lack
	a := r.attributes[name]
	if got := attributeType(a.int(typeField)); got != 0 && got != want {
		r.fail("want its attribute %q to have type %d, got %d", name, want, got)
	}
	delete(r.unread, name)
	return a
}

func (r *reader) int(name string, byDefault int) int {
	if a := r.attribute(name, anInt); a != nil {
		return a.int(3)
	}
	return byDefault
}

func (r *reader) flag(name string, byDefault int) bool { return r.int(name, byDefault) != 0 }

func (r *reader) ints(name string) []int { return r.attribute(name, ints).ints(8) }

func (r *reader) float(name string, byDefault float32) float32 {
	if a := r.attribute(name, aFloat); a != nil {
		return encodings[typeFloat].decode(append(a.packed(2), 0, 0, 0, 0))
	}
	return byDefault
}

// choice returns an attribute that must be one of some words, by default the first.
func (r *reader) choice(name string, words ...string) string {
	word := cmp.Or(r.attribute(name, aString).text(4), words[0])
	if !slices.Contains(words, word) {
		r.fail("want one of %q as its %s, got %q", words, name, word)
		return words[0]
	}
	return word
}
