package onnx

import (
	"math"

	"github.com/go-qat/qat/convert/onnx/internal/wire"
	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/cell"
)

// rows gathers from a table of codes of the type of y.
func (g *graph) rows(codes []int32, shape []int, positions string, y *integer.Tensor) string {
	if y.Type == integer.Int8 {
		return g.op("Gather", g.constant(wire.Uint8, shape, convert[uint8](codes, offset)), positions)
	}
	return g.cast(g.op("Gather", g.constant(wire.Int16, shape, convert[int16](codes, 0)), positions), wire.Int32)
}

func (g *graph) limit(x string, lo, hi int32) string {
	return g.op("Clip", x, g.integers(wire.Int32, int64(lo)), g.integers(wire.Int32, int64(hi)))
}

// table looks up the codes x of in. Of a table of int16 it stores the part that varies.
func (g *graph) table(op *integer.Table, x string, in, out *integer.Tensor) string {
	if in.Type == integer.Int8 {
		return g.rows(op.Codes, []int{len(op.Codes)}, g.cast(x, wire.Int32), out)
	}
	lo, hi := op.Span(in)
	codes := op.Codes[lo-math.MinInt16 : hi-math.MinInt16+1]
	return g.rows(codes, []int{len(codes)}, g.op("Sub", g.limit(x, lo, hi), g.integers(wire.Int32, int64(lo))), out)
}

func (g *graph) lookup(op *integer.Lookup, in, out *integer.Tensor) string {
	rows := len(op.Codes) / out.Channels()
	return g.rows(convert[int32](op.Codes, 0), []int{rows, out.Channels()}, g.limit(g.value(in), 0, int32(rows-1)), out)
}

func (g *graph) matMul(op *integer.MatMul, l *integer.Layer) string {
	a, b := l.Inputs[0], l.Inputs[1]
	sums := g.op("MatMul", g.cast(g.value(a), wire.Int64), g.cast(g.transpose(g.value(b), 0, 1, 3, 2), wire.Int64))
	bound := float64(a.Channels()) * float64(a.Reach()) * float64(b.Reach())
	return g.codes(g.rescale(number{sums, wire.Int64, bound, 0}, 0, op.Rescale), l.Output)
}

// standardize follows [integer.Standardize] step by step.
func (g *graph) standardize(op *integer.Standardize, in, out *integer.Tensor) string {
	c := func(v int32) string { return g.integers(wire.Int32, int64(v)) }
	sum := func(x string) string { return g.op("ReduceSum", x, g.list(-1)) }
	n := int32(in.Channels())
	deviations := func(raised, epsilon string) (e, squares string) {
		e = g.op("Div", raised, c(op.Down))
		if !op.Uncentred {
			e = g.op("Sub", e, g.op("Div", sum(e), c(n)))
		}
		return e, g.op("Add", sum(g.op("Mul", e, e)), epsilon)
	}
	rootOf := func(squares string) string {
		root := c(integer.NewtonStart)
		for range integer.NewtonSteps {
			root = g.op("Div", g.op("Add", root, g.op("Div", squares, root)), c(2))
		}
		return root
	}
	raised, epsilon := g.op("Mul", g.settle(g.centred(g.value(in), in)), c(op.Up)), c(op.Epsilon)
	e, squares := deviations(raised, epsilon)
	if op.Length > 0 {
		gain := g.op("Max", g.op("Div", c(op.Length), rootOf(g.op("Add", squares, c(n)))), c(1))
		e, squares = deviations(g.op("Mul", raised, gain), g.op("Mul", g.op("Mul", gain, gain), epsilon))
	}
	root := rootOf(squares)
	twice := g.op("Div", g.op("Mul", e, c(op.Multiplier)), g.op("Mul", root, c(op.Divisor)))
	return g.codes(number{g.op("Sub", twice, g.op("Div", twice, c(2))), wire.Int32, 1 << 30, 0}, out)
}

// recurrent writes a Scan, whose body is one step.
func (g *graph) recurrent(op *integer.Recurrent, l *integer.Layer) string {
	p, units := op.Equations(), l.Output.Channels()
	var inputs, results []string
	var ports [2][]message // of the body
	port := func(side int, name string, sample ...int) string {
		ports[side] = append(ports[side], valueInfo(name, wire.Int32, sample))
		return name
	}
	values := make([]string, len(p.Code))
	for state := range p.Next {
		start := op.Vector(l, p.Code[state].Scale)
		start.Constant = make([]int32, units)
		if len(op.Initial(l)) > 0 {
			start = op.Initial(l)[state]
		}
		inputs, values[state] = append(inputs, g.value(start)), port(0, g.unique(g.scope+"/state"), units)
	}
	inputs = append(inputs, g.value(l.Inputs[0]))
	step, flag, axes := port(0, g.unique(g.scope+"/step"), len(op.Channels)), "", []int{1}
	if op.Masked {
		inputs = append(inputs, g.reshape(g.value(l.Inputs[1]), -1, l.Inputs[1].Size(), 1))
		flag, axes = port(0, g.unique(g.scope+"/flag"), 1), []int{1, 1}
	}
	var kernels []string
	for gate := range op.Cell.Gates() {
		kernels = append(kernels, g.cast(g.constant(wire.Int8, []int{units, units}, op.Part(gate).Codes), wire.Int64))
	}

	outer := g.nodes
	g.nodes = nil
	for at, i := range p.Code {
		switch i.Op {
		case cell.State:
		case cell.Input:
			values[at] = g.op("Slice", step, g.list(i.Part*units), g.list((i.Part+1)*units), g.list(1))
		case cell.Mask:
			values[at] = flag
		case cell.Project:
			w := op.Part(i.Part)
			products := g.op("MatMul", g.cast(values[i.A], wire.Int64), kernels[i.Part])
			sums := g.op("Add", products, g.integers(wire.Int64, w.Bias...))
			bound := math.Ldexp(1, w.AccumulatorBits(op.Format(cell.Hidden))-1)
			values[at] = g.codes(g.rescale(number{sums, wire.Int64, bound, 0}, 0, rescales(&w)...), op.Vector(l, i.Scale))
		default:
			values[at] = g.instruction(op, p, i, values, op.Vector(l, i.Scale))
		}
	}
	for _, next := range p.Next {
		port(1, values[next], units)
	}
	everyStep := len(l.Output.Shape) > 1
	if everyStep {
		port(1, g.op("Identity", values[p.Next[0]]), units)
	}
	attributes := []message{
		graphAttribute("body", g.unique(g.scope+"/body"), g.nodes, ports[0], ports[1]),
		intAttribute("num_scan_inputs", len(axes)), intsAttribute("scan_input_axes", axes...),
	}
	for range ports[1] {
		results = append(results, g.unique(g.scope+"/Scan"))
	}
	result := results[op.Yield.State()]
	if everyStep {
		result, attributes = results[len(p.Next)], append(attributes, intsAttribute("scan_output_axes", 1))
	}
	g.nodes = append(outer, nodeProto("Scan", results[0], inputs, attributes).AddText(wire.NodeOutput, results[1:]...))
	if op.Yield == cell.All {
		memory := g.reshape(results[cell.Memory.State()], -1, 1, units)
		return g.node("Concat", []message{intAttribute("axis", 1)}, result, memory)
	}
	return result
}

// instruction adds one that works element by element, and gives codes like those of y.
func (g *graph) instruction(
	op *integer.Recurrent, p *cell.Equations, i cell.Instruction, values []string, y *integer.Tensor,
) string {
	a, b := g.centred(values[i.A], y), g.centred(values[i.B], y)
	switch i.Op {
	case cell.Complement:
		return g.codes(g.combine("Sub", g.centred(g.integers(wire.Int32, int64(op.One(i.Scale))), y), a), y)
	case cell.Add:
		return g.codes(g.combine("Add", a, b), y)
	case cell.Mul:
		return g.codes(g.rescale(g.combine("Mul", a, b), 0, op.Product(p, i)), y)
	}
	return g.table(&integer.Table{Codes: op.Squash(i).Table(op.SumBits)}, values[i.A], y, y)
}
