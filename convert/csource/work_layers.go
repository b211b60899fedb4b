package csource

import (
	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/cell"
)

// layer adds the work of a layer.
func (t tally) layer(l *integer.Layer) {
	if w, ok := weightedOf(l); ok {
		t.weighted(w)
		return
	}
	x, y := l.Inputs[0], l.Output
	t = t.typed(opName(l), y)
	rows := y.Size() / y.Channels()
	switch op := l.Op.(type) {
	case *integer.MaxPool:
		t.maxPool(l, op)
	case *integer.AveragePool:
		t.averagePool(l, op)
	case *integer.Pad, *integer.Transpose, *integer.Take, *integer.Concat:
		t.moves(l)
	case *integer.Add, *integer.Mul, *integer.Extremum, *integer.Requantize, *integer.Table:
		t.elementwise(l)
	case *integer.Recurrent:
		t.recurrent(l, op)
	case *integer.MatMul:
		t.matMul(l, op)
	case *integer.Spectrogram:
		t.of("Spectrogram").spectrogram(l, op)
	case *integer.Lookup:
		t.add("calls", 1)
		t.add("rows", rows)
		t.times(rows).copy(y.Channels() * y.Type.Bytes())
	case *integer.Standardize:
		passes := 1 + min(int(op.Length), 1)
		t.add("calls", 1)
		t.add("roots", rows*passes)
		t.add("codes", y.Size())
		t.add("squares", y.Size()*passes)
		t.when(op.Down > 1).add("codes divided", y.Size()*(1+passes))
		t.when(!op.Uncentred).add("codes in means", y.Size()*passes)
	default:
		t.add("calls", 1)
		t.add("rows", rows)
		t.add("codes", x.Size())
	}
}

// stage adds the work of a chain's stage. The tensor of one at an end is whole, with so many bits a code.
func (t tally) stage(s *stage, end bool, bits int) {
	runs := t.times(s.runs)
	runs.assembly(cost{instructions: 28, waits: 6, jumps: 3}) // the turn of the chain's loop
	if s.band != nil {
		t.times(s.band.count).layer(s.Layer)
		if s.accumulates {
			return
		}
	}
	runs.when(s.window > s.codes).copy(s.window - s.codes)
	runs.when(end && s.window > 0 && bits == 8).copy(s.codes)
	t.when(end && bits < 8).times(s.tensor.Size()).assembly(cost{instructions: 11, waits: 1, jumps: 1})
}

func (t tally) maxPool(l *integer.Layer, op *integer.MaxPool) {
	y := l.Output
	bytes := y.Channels() * y.Type.Bytes()
	parts := map[string]int{"vectors": ceilDiv(bytes, 16)}
	if t.processor.Name == CortexM4.Name {
		parts = map[string]int{"four words": bytes / 16, "words": ceilDiv(bytes%16, 4)}
		if bytes < 4 {
			parts = map[string]int{"codes": y.Channels()}
		}
	}
	t.of("MaxPool").pool(l, op.Window, parts)
}

func (t tally) averagePool(l *integer.Layer, op *integer.AveragePool) {
	x, channels := l.Inputs[0], l.Output.Channels()
	if len(x.Shape) == 2 { // a band of a whole image's mean, which is one plain loop
		t.times(x.Size()).assembly(cost{instructions: 5, waits: 1, jumps: 1})
		t.times(channels).assembly(cost{instructions: 10, waits: 1, jumps: 1})
		return
	}
	t.pool(l, op.Window, map[string]int{"four codes": channels / 4, "codes": channels % 4})
}

// pool adds the work of a pool that takes a pixel's channels in so many parts of each kind.
func (t tally) pool(l *integer.Layer, w integer.Window, parts map[string]int) {
	t.add("calls", 1)
	t.add("rows", l.Output.Shape[0])
	for _, s := range sights(w, l.Inputs[0].Shape, l.Output.Shape) {
		windows := t.times(s.windows)
		windows.add("windows", 1)
		windows.add("hidden taps", w.Size[1]-s.columns)
		for name, n := range parts {
			windows.add("windows with "+name, min(n, 1))
			windows.add(name, n)
			windows.add("rows of "+name, n*s.rows)
			windows.add("taps of "+name, n*s.rows*s.columns)
		}
	}
}

func (t tally) moves(l *integer.Layer) {
	t = t.of("move")
	t.add("calls", 1)
	if _, ok := l.Op.(*integer.Pad); ok {
		t.fill(l.Output.Bytes())
	}
	for _, m := range moves("", l) {
		line, outer, ok := m.line()
		turns := 1
		for _, loop := range outer {
			t.add("loops", turns)
			turns *= loop.count
		}
		lines := t.times(turns)
		lines.when(m.from.lookup != nil).add("positions looked up", 1)
		switch {
		case !ok:
			lines.add("single codes", 1)
		case line.contiguous:
			lines.add("runs", 1)
			lines.copy(line.count * m.codes.Bytes())
		default:
			lines.add("lines", 1)
			lines.add("pairs of codes", (line.count-1)/2)
		}
	}
}

// steps returns how often the C of one of a layer's codes takes each step of arithmetic.
func (t tally) steps(l *integer.Layer) map[string]int {
	clear(t.file.steps)
	if _, err := t.file.operation("layer", l); err != nil {
		return nil // a layer that has no C takes no time
	}
	return t.file.steps
}

func (t tally) elementwise(l *integer.Layer) {
	y := l.Output
	if translated(l) {
		t = t.typed("translate", y)
		t.add("calls", 1)
		t.add("four codes", y.Size()/4)
		t.add("last codes", y.Size()%4)
		return
	}
	loops := loopsOver(y.Shape, operandViews(l))
	codes, inner := y.Size(), loop{count: 1}
	if len(loops) > 0 {
		inner = loops[len(loops)-1]
	}
	t.of("loops").add("calls", 1)
	t.of("loops").add("inner loops", codes/inner.count)
	if op, ok := l.Op.(*integer.Add); ok {
		linear, ok := op.Linear(l)
		if ok {
			t.linearSum(l, linear, inner)
			return
		}
	}
	t.of(opName(l)).arithmetic(l, t.steps(l), inner)
}

// arithmetic adds the work of a layer whose codes each take some steps, in an inner loop.
func (t tally) arithmetic(l *integer.Layer, steps map[string]int, inner loop) {
	y := l.Output
	// At -O2, GCC makes vectors of a loop that has no assembly, if they leave nothing over.
	if t.processor.Name == CortexM55.Name && len(steps) == 0 && inner.count*y.Type.Bytes()%vectorCodes == 0 {
		t.add("vectors", y.Bytes()/vectorCodes)
		return
	}
	each, fixed := t.times(y.Size()), 0
	for i, v := range operandViews(l)[1:] {
		if v.strides[inner.axis] == 0 && len(l.Inputs) > 1 { // a single code has no stride either
			fixed++
		} else {
			each.when(l.Inputs[i].Zero != 0).add("operands with zero points", 1)
		}
	}
	each.when(fixed > 0).add("codes with a fixed operand", 1)
	each.when(fixed == 0).add("codes", 1)
	for name, n := range steps {
		each.of("step").add(name, n)
	}
}

func (t tally) linearSum(l *integer.Layer, linear integer.LinearSum, inner loop) {
	y := l.Output
	t = t.of("linear Add")
	doubts := float64(y.Size()) * float64(linear.Doubt) / float64(int64(1)<<linear.Shift)
	t.addShare("codes in doubt", doubts)
	if scattered(l) {
		steps := map[string]int{codeRange{y.Min, y.Max}.step(): 1}
		if linear.Doubt > 0 {
			steps["doubt"] = 1
		}
		t.arithmetic(l, steps, inner)
		return
	}
	t.add("calls", 1)
	t.add("words", y.Size()/4)
	t.add("last codes", y.Size()%4)
	t.when(linear.Doubt > 0).add("words that may be in doubt", y.Size()/4)
	t.when(narrowed(y)).add("limited words", y.Size()/4)
}

func (t tally) recurrent(l *integer.Layer, op *integer.Recurrent) {
	units, equations := l.Output.Channels(), op.Equations()
	t.add("calls", 1)
	steps := t.times(l.Inputs[0].Shape[0])
	for _, w := range gates(l, op) {
		steps.weighted(w)
	}
	steps.add("steps", 1)
	steps.times(len(equations.Next) + 1).copy(2 * units)
	each := steps.times(units)
	each.add("units", 1)
	each.add("values", len(equations.Code))
	for name, n := range t.steps(l) {
		each.of("step").add(name, n)
	}
	for _, i := range equations.Code {
		each.when(i.Op == cell.Mask).add("masks", 1)
		each.when(i.Op == cell.Project).add("projections", 1)
	}
}

func (t tally) matMul(l *integer.Layer, op *integer.MatMul) {
	m, ok := newDSPMatMul(l, op)
	t.add("calls", 1)
	if !ok || t.file.Model.Small {
		t.add("codes", l.Output.Size())
		t.add("products", l.Output.Size()*m.depth)
		return
	}
	rows := t.times(l.Output.Shape[0] * ceilDiv(m.rows, 2))
	rows.add("pairs of rows", 1)
	rows.runs *= float64(ceilDiv(m.columns, 2)) / float64(m.pairs())
	rows.assembly(m.assemble().cost)
}
