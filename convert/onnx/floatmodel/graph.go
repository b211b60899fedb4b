package floatmodel

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/go-qat/qat/convert/internal/importer"
	"github.com/go-qat/qat/convert/onnx/internal/wire"
)

// Limits on a file, far above those that people make.
const (
	maxNodes = 20_000
	maxDepth = 16 // of branches within branches
)

// A step is a node, with the names of its tensors.
type step struct {
	wire.Message
	op, domain      string
	inputs, outputs []string
	captured        []string // what the graphs among its attributes read
}

// kind returns the operator, after its domain if that is not the standard one.
func (s *step) kind() string {
	if isStandard(s.domain) {
		return s.op
	}
	return s.domain + "." + s.op
}

func isStandard(domain string) bool { return domain == "" || domain == "ai.onnx" }

func portNames(g wire.Message, field wire.Field) (names []string) {
	for v := range g.All(field) {
		names = append(names, v.Text(wire.ValueInfoName))
	}
	return names
}

// needed returns the nodes of a graph that some tensors depend on, and all that they read.
func needed(g wire.Message, outputs []string, depth int) (steps []*step, read map[string]bool, err error) {
	producers := map[string]*step{}
	for m := range g.All(wire.GraphNode) {
		if len(steps) == maxNodes || depth > maxDepth {
			return nil, nil, fmt.Errorf("the model is past the limit of %d nodes or %d levels", maxNodes, maxDepth)
		}
		s := &step{
			Message: m, op: m.Text(wire.NodeOpType), domain: m.Text(wire.NodeDomain),
			inputs: m.Texts(wire.NodeInput), outputs: m.Texts(wire.NodeOutput),
		}
		for a := range m.All(wire.NodeAttribute) {
			inner := a.At(wire.AttributeGraph)
			_, names, err := needed(inner, portNames(inner, wire.GraphOutput), depth+1)
			if err != nil {
				return nil, nil, err
			}
			s.captured = slices.AppendSeq(s.captured, maps.Keys(names))
		}
		slices.Sort(s.captured)
		if s.op == "Gather" && len(s.inputs) == 2 {
			s.inputs[1] = unwrapped(s.inputs[1], producers)
		}
		for _, name := range s.outputs {
			producers[name] = s
		}
		steps = append(steps, s)
	}
	read = map[string]bool{}
	for _, name := range outputs {
		read[name] = true
	}
	var live []*step
	for _, s := range slices.Backward(steps) {
		if slices.ContainsFunc(s.outputs, func(name string) bool { return name != "" && read[name] }) {
			live = append(live, s)
			for _, name := range slices.Concat(s.inputs, s.captured) {
				read[name] = true
			}
		}
	}
	slices.Reverse(live)
	return live, read, nil
}

// refuse returns one error for all the operators that are not read, or nil.
func (r *reader) refuse() error {
	unknown := map[string]bool{}
	for _, s := range r.steps {
		if operators[s.kind()] == nil {
			unknown[s.kind()] = true
		}
	}
	if len(unknown) == 0 {
		return nil
	}
	err := fmt.Errorf("want a float model of supported operators, got %q", slices.Sorted(maps.Keys(unknown)))
	return r.advise(err, func(s *step) bool { return unknown[s.kind()] })
}

// advise adds to an error the outputs that would leave out the refused nodes.
func (r *reader) advise(err error, refused func(*step) bool) error {
	links := make([]importer.Link, len(r.steps))
	for i, s := range r.steps {
		links[i] = importer.Link{Inputs: slices.Concat(s.inputs, s.captured), Outputs: s.outputs, Refused: refused(s)}
		links[i].Measures = s.op == "Shape" || s.op == "Size"
	}
	return importer.Advise(err, links, r.inputNames, r.outputNames)
}

// wrappings are how Keras 3 counts a negative index x from the end of a table, with c for a constant.
var wrappings = []string{
	"Where(Less(x c) Add(x c) x)",
	"Add(Mul(Less(x c) Add(x c)) Mul(x Not(Less(x c))))",
}

// unwrapped returns the index from which a wrapping computes another, or else that
// other. An embedding refuses a negative index, so it needs no wrapping.
func unwrapped(index string, producers map[string]*step) string {
	const deepest = 6
	// source looks through casts.
	source := func(name string) string {
		for range deepest {
			if s := producers[name]; s != nil && s.op == "Cast" && len(s.inputs) == 1 {
				name = s.inputs[0]
			}
		}
		return name
	}
	var x string
	var spell func(name string, depth int) string
	spell = func(name string, depth int) string {
		s := producers[source(name)]
		if x != "" && source(name) == source(x) {
			return "x"
		}
		if s == nil || s.op == "Constant" || depth > deepest || len(s.inputs) > 3 {
			return "c"
		}
		if s.op == "Less" && x == "" && len(s.inputs) > 0 {
			x = s.inputs[0]
		}
		var operands []string
		for _, input := range s.inputs {
			operands = append(operands, spell(input, depth+1))
		}
		return s.op + "(" + strings.Join(operands, " ") + ")"
	}
	if slices.Contains(wrappings, spell(index, 0)) {
		return source(x)
	}
	return index
}

// branch reads an If whose condition is a constant, as the branch that it takes.
func (r *reader) branch() value {
	if r.values[r.name(0)].Computed() {
		return r.refused("want a constant as its condition; if an input is only a setting, give it with --fix-input")
	}
	condition := r.numbers(0).Values
	g, other := r.attribute("then_branch", wire.KindGraph), r.attribute("else_branch", wire.KindGraph)
	if len(condition) != 1 {
		return r.refused("want one number as its condition, got %d", len(condition))
	}
	if condition[0] == 0 {
		g = other
	}
	g = g.At(wire.AttributeGraph)
	results := portNames(g, wire.GraphOutput)
	steps, read, err := needed(g, results, 0)
	if !r.OK(err) || len(results) != len(r.outputs) {
		return r.refused("want a result for each of its %d outputs, got %d", len(r.outputs), len(results))
	}
	maps.Copy(r.wanted, read)
	r.store(g)
	outer := r.node
	defer func() { r.node = outer }()
	for _, s := range steps {
		r.read(s)
		if r.Err() != nil {
			return importer.Placeholder()
		}
	}
	r.node = node{inputs: results}
	for i, name := range outer.outputs {
		r.define(name, r.operand(i))
		r.types[name], r.truncated[name] = r.types[results[i]], r.truncated[results[i]]
	}
	return r.operand(0)
}
