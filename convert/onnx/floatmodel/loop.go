package floatmodel

import (
	"maps"
	"slices"

	"github.com/go-qat/qat/convert/internal/importer"
	"github.com/go-qat/qat/convert/onnx/internal/wire"
)

// A loopBody is the graph of a Loop or a Scan, as the importer is to run it.
type loopBody struct {
	importer.Loop[string]
	inputs, outputs []string
	copies          map[string]string // the input of each Identity, by its output
}

func (r *reader) newLoopBody() *loopBody {
	g := r.attribute("body", wire.KindGraph).At(wire.AttributeGraph)
	l := &loopBody{inputs: portNames(g, wire.GraphInput), outputs: portNames(g, wire.GraphOutput)}
	steps, read, err := needed(g, l.outputs, 0)
	r.OK(err)
	maps.Copy(r.wanted, read)
	r.store(g)
	for v := range g.All(wire.GraphInput) {
		element := v.At(wire.ValueInfoType, wire.TypeTensorType).Int(wire.TensorTypeElemType)
		r.types[v.Text(wire.ValueInfoName)] = wire.DataType(element)
	}
	l.copies = map[string]string{}
	for _, s := range steps {
		if s.kind() == "Identity" && len(s.inputs) == 1 && len(s.outputs) == 1 {
			l.copies[s.outputs[0]] = s.inputs[0]
		}
		l.Body = append(l.Body, importer.LoopNode[string]{
			Inputs: slices.Concat(s.inputs, s.captured), Outputs: s.outputs, Gathers: s.gathersRows(),
			Read: func() { r.read(s) },
		})
	}
	l.Set = func(name string, x value) { r.values[name] = x }
	l.Get = func(name string) value {
		r.node = node{inputs: []string{name}}
		return r.operand(0)
	}
	return l
}

// gathersRows reports whether s is a Gather along the first axis.
func (s *step) gathersRows() bool {
	for a := range s.All(wire.NodeAttribute) {
		if a.Text(wire.AttributeName) != "axis" || a.Int(wire.AttributeInt) != 0 {
			return false
		}
	}
	return s.kind() == "Gather"
}

// carry adds a tensor that the steps hand on. It returns its last value, if that is the first.
func (l *loopBody) carry(in, out string, initial value, whole bool) (last value) {
	c := importer.Carried[string]{In: in, Out: out, Initial: initial}
	switch {
	case in == out || l.copies[out] == in:
		l.Set(in, initial)
		return initial
	case whole:
		l.Counters = append(l.Counters, c)
	default:
		l.States = append(l.States, c)
	}
	return last
}

// finishLoop reads a loop, whose carried tensors have the given outputs in its body and, where they
// do not change, the given values. It returns the node's first output, and defines the others.
func (r *reader) finishLoop(l *loopBody, carried []string, results []value) value {
	if r.Err() != nil || len(r.outputs) != len(carried)+len(l.Emitted) || len(r.outputs) == 0 {
		return r.refused("want an output for each that its body carries or emits, got %d", len(r.outputs))
	}
	outer := r.node
	last, stacked := l.Read(r.Builder)
	for i, out := range carried {
		state := slices.IndexFunc(l.States, func(s importer.Carried[string]) bool { return s.Out == out })
		if r.Err() == nil && state >= 0 {
			results[i] = last[state]
		} else if r.Err() == nil && results[i].Constant == nil && !results[i].Computed() {
			results[i] = l.Get(out)
		}
	}
	r.node = outer
	if r.Err() != nil {
		return importer.Placeholder()
	}
	results = append(results, stacked...)
	for i, out := range slices.Concat(carried, l.Emitted) {
		r.define(r.outputs[i], results[i])
		r.types[r.outputs[i]] = r.types[out]
	}
	return results[0]
}

// loop reads a Loop that is a recurrent layer.
func (r *reader) loop() value {
	const leading = 2 // the number of steps and the condition, which the body has as a counter and as its own
	l, n := r.newLoopBody(), len(r.inputs)-leading
	if n < 0 || len(l.inputs) != leading+n || len(l.outputs) < 1+n {
		return r.refused("want a body for its %d inputs, got one of %d", len(r.inputs), len(l.inputs))
	}
	trips, condition := r.constant(0).Ints(), value{Constant: importer.Integers(nil, []int{1})}
	conditional := r.name(1) != ""
	if conditional {
		condition.Constant = r.constant(1)
	}
	l.carry(l.inputs[1], l.outputs[0], condition, true)
	l.Varying, l.Emitted = l.inputs[:1], l.outputs[1+n:]
	l.Continues = func(step int) bool {
		l.Set(l.inputs[0], value{Constant: importer.Integers(nil, []int{step})})
		holds := l.Get(l.inputs[1]).Constant
		if holds == nil || len(holds.Values) != 1 {
			r.Fail("want a condition that does not depend on the data")
			return false
		}
		return (len(trips) == 0 || step < trips[0]) && (holds.Values[0] != 0 || !conditional)
	}
	results := make([]value, n)
	for i := range results {
		whole := isInteger(r.types[r.name(leading+i)])
		results[i] = l.carry(l.inputs[leading+i], l.outputs[1+i], r.operand(leading+i), whole)
	}
	return r.finishLoop(l, l.outputs[1:1+n], results)
}

// scan reads a Scan that is a recurrent layer.
func (r *reader) scan() value {
	const sequence, position = "\x00sequence", "\x00position" // which no file has
	l, n := r.newLoopBody(), len(r.inputs)-1
	if r.int("num_scan_inputs", 0) != 1 || r.opset < 9 || n < 0 || len(l.inputs) != n+1 || len(l.outputs) < n {
		return r.refused("want states and one sequence, in an opset from 9 on")
	}
	for _, name := range []string{"scan_input_axes", "scan_output_axes", "scan_output_directions"} {
		if slices.ContainsFunc(r.ints(name), func(i int) bool { return i != 0 }) {
			r.Fail("want 0 for its %s", name)
		}
	}
	x, backwards := r.operand(n), slices.Contains(r.ints("scan_input_directions"), 1)
	steps := append(r.Shape(x), 0)[0]
	l.Set(sequence, x)
	take := importer.LoopNode[string]{Inputs: []string{sequence, position}, Outputs: l.inputs[n:], Gathers: true}
	l.Body, l.Varying, l.Emitted = slices.Insert(l.Body, 0, take), []string{position}, l.outputs[n:]
	l.Continues = func(step int) bool {
		at := step
		if backwards {
			at = steps - 1 - step
		}
		l.Set(position, value{Constant: importer.Integers(nil, []int{at})})
		return step < steps
	}
	results := make([]value, n)
	for i := range results {
		results[i] = l.carry(l.inputs[i], l.outputs[i], r.operand(i), false)
	}
	return r.finishLoop(l, l.outputs[:n], results)
}

// reverseSequence reads one whose sequences all have the full length.
func (r *reader) reverseSequence() value {
	x, lengths := r.tensor(0), r.constant(1).Ints()
	shape, axes := r.Shape(x), r.Axes([]int{r.int("time_axis", 0), r.int("batch_axis", 1)}, r.Rank(x))
	if r.Err() != nil {
		return x
	}
	steps := shape[axes[0]]
	if len(lengths) == 0 || slices.ContainsFunc(lengths, func(n int) bool { return n != steps }) {
		return r.refused("want sequences of all %d steps", steps)
	}
	return r.Slice(x, axes[0], importer.Range{Start: steps - 1, N: steps, Step: -1})
}
