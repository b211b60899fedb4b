package tflite

import (
	"slices"
	"unsafe"

	"github.com/go-qat/qat/convert/tflite/internal/dataflow"
	"github.com/go-qat/qat/convert/tflite/internal/schema"
	"github.com/go-qat/qat/integer"
)

// forms undoes the workarounds of [Write]. It finds the nodes that stand for an operator which some
// kernels get wrong, and restores that operator.
type forms struct {
	*reader
	graph  *dataflow.Graph
	makers map[*dataflow.Value]*dataflow.Node
	nodes  []*dataflow.Node    // of the new graph, so far
	joined map[[2]*byte][]byte // the int16 of two tables of bytes
	// restored has the op of each node that stands for a whole form.
	restored map[*dataflow.Node]integer.Op
}

func newForms(g *dataflow.Graph, r *reader) *forms {
	f := &forms{
		reader: r, graph: g, makers: map[*dataflow.Value]*dataflow.Node{}, joined: map[[2]*byte][]byte{},
		restored: map[*dataflow.Node]integer.Op{},
	}
	for _, n := range g.Nodes {
		f.makers[n.Outputs[0]] = n
	}
	return f
}

// undoSoftmaxes replaces the forms of a softmax, which hold smaller ones.
func (f *forms) undoSoftmaxes() {
	found, _ := f.softmaxes()
	for n, softmax := range found {
		f.restore(n, softmax.op, softmax.logits)
	}
}

// restore makes the last node of a form stand for a softmax or a table of x.
func (f *forms) restore(n *dataflow.Node, op integer.Op, x *dataflow.Value) {
	f.restored[n] = op
	*n = dataflow.Node{Op: schema.Logistic, Inputs: []*dataflow.Value{x}, Outputs: n.Outputs}
	if _, ok := op.(*integer.Table); !ok {
		n.Op, n.Beta = schema.Softmax, 1
	}
}

// undo replaces the other forms, and drops the nodes that are then unused.
func (f *forms) undo() {
	for _, n := range f.graph.Nodes {
		if bare(n) {
			f.square(n)
			f.throughFloats(n)
			f.halves(n)
			f.positions(n)
			f.difference(n)
		}
		f.nodes = append(f.nodes, n)
	}
	needed := map[*dataflow.Value]bool{}
	need := func(values []*dataflow.Value) {
		for _, v := range values {
			needed[v] = true
		}
	}
	need(f.graph.Outputs)
	for _, s := range f.graph.States {
		needed[s.Output] = true
	}
	f.graph.Nodes = nil
	for _, n := range slices.Backward(f.nodes) {
		if slices.ContainsFunc(n.Outputs, func(v *dataflow.Value) bool { return needed[v] }) {
			f.graph.Nodes = append(f.graph.Nodes, n)
			need(n.Inputs)
		}
	}
	slices.Reverse(f.graph.Nodes)
}

// bare reports whether a node has its operands and one result, and says no more than a reader uses.
func bare(n *dataflow.Node) bool {
	op, known := operators[n.Op]
	return known && len(n.Inputs) >= op.inputs && !slices.Contains(n.Inputs, nil) && n.Activation == schema.FusedNone &&
		n.Unread() == nil
}

// maker returns the node that computes v, if it is of this kind.
func (f *forms) maker(v *dataflow.Value, op schema.Builtin) *dataflow.Node {
	n := f.makers[v]
	if n != nil && n.Op == op && bare(n) {
		return n
	}
	return nil
}

// insert adds a node that computes an int32 like y.
func (f *forms) insert(y *dataflow.Value, op schema.Builtin, inputs ...*dataflow.Value) *dataflow.Value {
	y = &dataflow.Value{Name: y.Name, Shape: y.Shape, Type: schema.Int32}
	f.makers[y] = &dataflow.Node{
		Op: op, Options: schema.Options{Kind: plainOptions[op]}, Inputs: inputs, Outputs: []*dataflow.Value{y},
	}
	f.nodes = append(f.nodes, f.makers[y])
	return y
}

// numberLike returns a constant that broadcasts to v.
func numberLike(value int64, v *dataflow.Value) *dataflow.Value {
	return &dataflow.Value{
		Shape: slices.Repeat([]int{1}, len(v.Shape)), Type: schema.Int32, Data: schema.Bytes([]int32{int32(value)}),
	}
}

// sameFormat reports whether the same codes of two values stand for the same numbers.
func sameFormat(a, b *dataflow.Value) bool {
	return a.Type == b.Type && slices.Equal(a.Scale, b.Scale) && slices.Equal(a.Zero, b.Zero)
}

// quantizedAs reports whether v has this type, scale and zero point.
func quantizedAs(v *dataflow.Value, t schema.Type, scale float32, zero int64) bool {
	return v.Type == t && slices.Equal(v.Scale, []float32{scale}) && slices.Equal(v.Zero, []int64{zero})
}

// square undoes the copy in [builder.product].
func (f *forms) square(n *dataflow.Node) {
	twin := f.maker(n.Input(1), schema.Maximum)
	if n.Op == schema.Mul && twin != nil {
		x := twin.Inputs[0]
		if x == twin.Inputs[1] && sameFormat(x, n.Inputs[1]) && slices.Equal(x.Shape, n.Inputs[1].Shape) {
			n.Inputs[1] = x
		}
	}
}

// throughFloats undoes [builder.moved].
func (f *forms) throughFloats(n *dataflow.Node) {
	inner, y := f.makers[n.Inputs[0]], n.Outputs[0]
	if n.Op != schema.Cast || inner == nil || !bare(inner) || n.Inputs[0].Type != schema.Float32 {
		return
	}
	inputs := slices.Clone(inner.Inputs)
	for i := range map[schema.Builtin]int{schema.Transpose: 1, schema.Maximum: 2, schema.Minimum: 2}[inner.Op] {
		cast := f.maker(inputs[i], schema.Cast)
		if cast == nil || !sameFormat(cast.Inputs[0], y) {
			return
		}
		inputs[i] = cast.Inputs[0]
	}
	if inputs[0] != inner.Inputs[0] {
		*n = dataflow.Node{Op: inner.Op, Inputs: inputs, Outputs: n.Outputs}
	}
}

// halves undoes what [builder.gather] does for int16.
func (f *forms) halves(n *dataflow.Node) {
	y := n.Outputs[0]
	if n.Op != schema.Add || len(y.Scale) != 1 || !quantizedAs(y, schema.Int16, y.Scale[0], 0) {
		return
	}
	half := func(v *dataflow.Value, scale float32, zero int64) *dataflow.Node {
		widening := f.maker(v, schema.Quantize)
		if widening == nil || !sameFormat(v, y) || !quantizedAs(widening.Inputs[0], schema.Int8, scale, zero) {
			return nil
		}
		n := f.maker(widening.Inputs[0], schema.Gather)
		if n != nil && n.Axis == 0 && n.Inputs[0].Type == schema.Int8 && n.Inputs[0].Data != nil {
			return n
		}
		return nil
	}
	high, low := half(n.Inputs[0], 256*y.Scale[0], 0), half(n.Inputs[1], y.Scale[0], -128)
	if high == nil || low == nil || high.Inputs[1] != low.Inputs[1] ||
		!slices.Equal(high.Inputs[0].Shape, low.Inputs[0].Shape) {
		return
	}
	highs, lows := high.Inputs[0].Data, low.Inputs[0].Data
	key := [2]*byte{unsafe.SliceData(highs), unsafe.SliceData(lows)}
	if len(f.joined[key]) != 2*len(highs) {
		if !f.spend(2 * len(highs)) {
			return
		}
		f.joined[key] = nil
		for i := range highs {
			f.joined[key] = append(f.joined[key], lows[i]^0x80, highs[i])
		}
	}
	table := &dataflow.Value{
		Shape: high.Inputs[0].Shape, Type: schema.Int16, Data: f.joined[key], Quantization: y.Quantization,
	}
	*n = dataflow.Node{Op: schema.Gather, Inputs: []*dataflow.Value{table, high.Inputs[1]}, Outputs: n.Outputs}
}

// positions turns the QUANTIZE of [builder.positions] into a CAST and an ADD.
func (f *forms) positions(n *dataflow.Node) {
	x, y := n.Inputs[0], n.Outputs[0]
	if n.Op != schema.Quantize || y.Type != schema.Int32 || len(y.Scale) != 1 || len(y.Zero) != 1 ||
		!quantizedAs(x, schema.Int16, y.Scale[0], 0) {
		return
	}
	cast := f.maker(x, schema.Cast)
	if cast != nil && cast.Inputs[0].Type == schema.Int8 {
		x = cast.Inputs[0]
	}
	*n = dataflow.Node{
		Op: schema.Add, Inputs: []*dataflow.Value{f.insert(y, schema.Cast, x), numberLike(y.Zero[0], y)},
		Outputs: n.Outputs,
	}
	y.Quantization = schema.Quantization{}
}

// difference turns the sum of an int32 and a quotient by a negative number into a SUB.
func (f *forms) difference(n *dataflow.Node) {
	quotient := f.maker(n.Input(1), schema.Div)
	if n.Op != schema.Add || quotient == nil || n.Outputs[0].Type != schema.Int32 || quotient.Inputs[1].Size() != 1 {
		return
	}
	q, divisor := quotient.Inputs[0], quotient.Inputs[1].Integers()
	if divisor == nil || divisor[0] >= 0 {
		return
	}
	if divisor[0] != -1 {
		q = f.insert(n.Inputs[1], schema.Div, q, numberLike(-divisor[0], quotient.Inputs[1]))
	}
	n.Op, n.Options, n.Inputs[1] = schema.Sub, schema.Options{Kind: schema.SubOptions}, q
}
