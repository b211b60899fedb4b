package csource

import (
	"fmt"
	"slices"

	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/shapes"
)

// A move copies the codes of a shape from one view to another.
type move struct {
	shape    []int
	to, from view
	codes    integer.Type
}

// moves returns those that make a layer, or nil if it does more than move codes. A table of
// positions, if it needs one, has a name that begins with id.
func moves(id string, l *integer.Layer) (all []move) {
	x, y := l.Inputs[0], l.Output
	to, from := whole("y", y), whole("x0", x)
	switch op := l.Op.(type) {
	case *integer.Pad:
		for axis, amounts := range op.Amounts {
			to.offset += amounts[0] * to.strides[axis]
		}
		return []move{{x.Shape, to, from, y.Type}}
	case *integer.Transpose:
		from.strides = nil
		for _, axis := range op.Order {
			from.strides = append(from.strides, shapes.Size(x.Shape[axis+1:]))
		}
		return []move{{y.Shape, to, from, y.Type}}
	case *integer.Take:
		return []move{{y.Shape, to, taking(id, from, op), y.Type}}
	case *integer.Concat:
		to.offset = y.Size() - elements(l.Inputs) // what a state that shifts has there already
		for i, part := range l.Inputs {
			all = append(all, move{part.Shape, to, whole(fmt.Sprint("x", i), part), y.Type})
			to.offset += part.Shape[op.Axis] * to.strides[op.Axis]
		}
	}
	return all
}

// taking returns a view that steps through the positions if they are evenly spaced, and otherwise looks them up.
func taking(id string, v view, op *integer.Take) view {
	first, step := op.Indices[0], 0
	if len(op.Indices) > 1 {
		step = op.Indices[1] - first
	}
	for i, index := range op.Indices {
		if index != first+i*step {
			v.lookup = map[int]*table{op.Axis: {id + "_positions", narrowest(op.Indices), op.Indices}}
			return v
		}
	}
	v.offset = first * v.strides[op.Axis]
	v.strides[op.Axis] *= step
	return v
}

// A line is the codes along one of a move's loops, which one call copies.
type line struct {
	loop
	contiguous bool
}

// line returns a run of several bytes if the move has one, and else its longest loop. It returns
// false if the codes must be moved one by one.
func (m move) line() (l line, outer []loop, ok bool) {
	const leastRun, leastLine = 8, 4
	loops := loopsOver(m.shape, []view{m.to, m.from})
	for _, candidate := range loops {
		axis := candidate.axis
		contiguous := m.to.strides[axis] == 1 && m.from.strides[axis] == 1
		run := contiguous && candidate.count*m.codes.Bytes() >= leastRun
		if m.from.lookup[axis] == nil && (run || !l.contiguous && candidate.count > l.count) {
			l = line{candidate, run}
		}
	}
	if m.from.flash != nil || !l.contiguous && l.count < leastLine {
		return line{}, loops, false
	}
	return l, slices.DeleteFunc(loops, func(other loop) bool { return other == l.loop }), true
}

// move returns the statements for a move.
func (f *file) move(m move) []string {
	for _, t := range m.from.lookup {
		array(f, t.cType, t.id, t.positions)
	}
	l, outer, ok := m.line()
	if !ok {
		return nest(m.shape, []view{m.to, m.from}, slices.Clone)
	}
	to, from := "&"+m.to.element(outer), "&"+m.from.element(outer)
	if l.contiguous {
		return within(outer, fmt.Sprintf("%s(%s, %s, %d);", f.need("move_down"), to, from, l.count*m.codes.Bytes()))
	}
	return within(outer, fmt.Sprintf("%s(%s, %d, %s, %d, %d);",
		f.need("copy_line", m.codes), to, m.to.strides[l.axis], from, m.from.strides[l.axis], l.count))
}

// fill returns the statements that set all of y to its zero point.
func fill(y *integer.Tensor) []string {
	if y.Type == integer.Int8 || y.Zero == 0 {
		return []string{fmt.Sprintf("memset(y, %d, %d);", y.Zero, y.Bytes())}
	}
	return nest(y.Shape, []view{whole("y", y)}, func([]string) []string { return []string{fmt.Sprint(y.Zero)} })
}
