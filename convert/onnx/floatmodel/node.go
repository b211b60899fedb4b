package floatmodel

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/go-qat/qat/convert/internal/importer"
	"github.com/go-qat/qat/convert/onnx/internal/wire"
)

// A node is the one being read. Each of its attributes and inputs must be asked
// for, since one that is passed over may change what the file computes.
type node struct {
	op              string
	inputs, outputs []string
	used            []bool // of the inputs
	attributes      map[string]wire.Message
	unread          map[string]bool // of the attributes
}

func (r *reader) read(m *step) {
	inputs := m.inputs
	r.node = node{
		op: m.kind(), inputs: inputs, outputs: m.outputs, used: make([]bool, len(inputs)),
		attributes: map[string]wire.Message{}, unread: map[string]bool{},
	}
	r.Begin(cmp.Or(m.Text(wire.NodeName), strings.ToLower(r.op)))
	defer r.End()
	for a := range m.All(wire.NodeAttribute) {
		name := a.Text(wire.AttributeName)
		if r.unread[name] {
			r.Fail("it has the attribute %q twice", name)
		}
		r.attributes[name], r.unread[name] = a, true
	}
	r.irrelevant("consumed_inputs") // a hint for memory, in the first opsets
	r.checkTypes()
	r.passRounding()
	if operators[r.op] == nil { // within a branch
		r.Fail("the operator %q is not supported", r.op)
		return
	}

	r.define(r.output(), operators[r.op](r))
	for _, name := range slices.Sorted(maps.Keys(r.unread)) {
		r.Fail("its attribute %q is not supported", name)
	}
	for i, name := range inputs {
		if name != "" && !r.used[i] {
			r.Fail("its input %d, %q, is not supported", i, name)
		}
	}
	for i, name := range r.outputs {
		if _, ok := r.values[name]; !ok && name != "" {
			r.unsupported[name] = fmt.Sprintf("output %d of a %s", i, r.op)
		}
	}
}

func (r *reader) define(name string, y value) {
	if name != "" && r.Err() == nil {
		r.values[name] = r.Evaluate(r.Result(y))
	}
}

// refused notes an error, and returns a value to go on with.
func (r *reader) refused(format string, args ...any) value {
	r.Fail(format, args...)
	return importer.Placeholder()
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
	if source, ok := r.unsupported[r.name(i)]; ok {
		r.Fail("%q is %s, which is not supported", r.name(i), source)
	}
	return r.name(i)
}

// operand returns the node's i-th input, whether it is constant or not.
func (r *reader) operand(i int) value {
	if r.name(i) == "" {
		return r.refused("want an operand %d", i)
	}
	if r.values[r.name(i)].Computed() {
		return r.tensor(i)
	}
	return value{Constant: r.constant(i)}
}

// tensor returns the node's i-th input, which must depend on the model's unless none of them does.
func (r *reader) tensor(i int) value {
	x := r.values[r.use(i)]
	switch {
	case x.Computed():
		return x
	case r.name(i) == "" || slices.ContainsFunc(r.inputs, func(name string) bool { return r.values[name].Computed() }):
		return r.refused("want an operand %d that depends on the model's inputs", i)
	}
	return r.StandIn(r.constant(i))
}

// constant returns the node's i-th input, which has no values if it is absent.
func (r *reader) constant(i int) *importer.Constant {
	name := r.use(i)
	_, defined := r.values[name]
	if !defined && r.stored[name] != nil {
		c, err := decodeTensor(r.stored[name], r.dir)
		if err != nil {
			r.Fail("tensor %q: %w", name, err)
		}
		r.values[name] = value{Constant: c}
	}
	c := r.values[name].Constant
	if c == nil && name != "" {
		r.Fail("want a constant as operand %d, got %q", i, name)
	}
	c = cmp.Or(c, new(importer.Constant))
	r.Spend(len(c.Values))
	return c
}

// numbers is constant for an input that is computed with, and is no shape.
func (r *reader) numbers(i int) *importer.Constant {
	c := r.constant(i)
	if slices.ContainsFunc(c.Values, importer.IsBatch) {
		r.Fail("its operand %d, %q, is not a number or depends on the size of the batch", i, r.name(i))
	}
	return c
}
