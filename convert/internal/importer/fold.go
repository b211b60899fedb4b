package importer

import (
	"math"
	"slices"

	"github.com/go-qat/qat/internal/shapes"
)

// Fold returns f of the elements of constants, which broadcast as in NumPy. The
// result is whole if the last of them is. It may hold the size of an open batch.
func (b *Builder) Fold(f func(v []float32) float32, operands ...*Constant) *Constant {
	c := new(Constant)
	for _, operand := range operands {
		rank := max(len(c.Shape), len(operand.Shape))
		shape, err := shapes.Broadcast(Raise(c.Shape, rank), Raise(operand.Shape, rank))
		if err != nil || shapes.Check(shape) != nil || len(operand.Values) == 0 {
			b.Fail("cannot combine constants of shapes %v and %v", c.Shape, operand.Shape)
			return Scalar(0)
		}
		c.Shape, c.Whole = shape, operand.Whole
	}
	if !b.Spend(len(operands) * shapes.Size(c.Shape)) {
		return Scalar(0)
	}
	stretched := make([][]float32, len(operands))
	for i, operand := range operands {
		stretched[i] = operand.Broadcast(c.Shape)
	}
	c.Values = make([]float32, shapes.Size(c.Shape))
	arguments := make([]float32, len(operands))
	for at := range c.Values {
		for i := range arguments {
			arguments[i] = stretched[i][at]
		}
		c.Values[at] = f(arguments)
	}
	return c
}

// FoldNumbers is [Builder.Fold] for a function that cannot take the size of an open batch.
func (b *Builder) FoldNumbers(f func(v []float32) float32, operands ...*Constant) *Constant {
	return b.Fold(func(v []float32) float32 {
		y := f(v)
		if b.err == nil && (IsBatch(y) || slices.ContainsFunc(v, IsBatch)) {
			b.failNotNumber()
		}
		return y
	}, operands...)
}

// FoldPair is [Builder.FoldNumbers] for a function of two numbers.
func (b *Builder) FoldPair(f func(x, y float64) float64, p, q *Constant) Value {
	of := func(v []float32) float32 { return float32(f(float64(v[0]), float64(v[1]))) }
	return Value{Constant: b.FoldNumbers(of, p, q)}
}

func (b *Builder) failNotNumber() {
	b.Fail("its result is not a number, or is derived from the size of the batch")
}

// fold does arithmetic on two constants.
func (b *Builder) fold(op Binary, p, q *Constant) *Constant {
	whole := p.Whole || q.Whole
	c := b.Fold(func(v []float32) float32 {
		y := op.of(v[0], v[1], whole)
		if IsBatch(y) && !op.keeps(v[0], v[1]) && b.err == nil {
			b.failNotNumber()
		}
		return y
	}, p, q)
	c.Whole = whole
	return c
}

func (op Binary) of(x, y float32, whole bool) float32 {
	switch {
	case op == Add:
		return x + y
	case op == Sub:
		return x - y
	case op == Mul:
		return x * y
	case op == Maximum:
		return max(x, y)
	case op == Minimum:
		return min(x, y)
	case whole:
		return float32(math.Trunc(float64(x) / float64(y)))
	}
	return x / y
}

// keeps reports whether the operation leaves one of two numbers as it is.
func (op Binary) keeps(x, y float32) bool {
	switch op {
	case Add:
		return x == 0 || y == 0
	case Sub:
		return y == 0
	case Mul:
		return x == 1 || y == 1
	}
	return op == Div && y == 1
}

func (b *Builder) concatConstants(axis int, parts []Value) Value {
	joined := &Constant{Whole: parts[0].Constant.Whole}
	axes := b.Axes([]int{axis}, len(parts[0].Constant.Shape))
	var all []*Constant
	var operands [][]int
	for _, part := range parts {
		if len(part.Constant.Values) > 0 {
			all, operands = append(all, part.Constant), append(operands, part.Constant.Shape)
		}
	}
	if b.err != nil || len(all) == 0 {
		return parts[0]
	}
	shape, err := shapes.Concat(axes[0], operands)
	if !b.OK(err) || !b.OK(shapes.Check(shape)) || !b.Spend(shapes.Size(shape)) {
		return parts[0]
	}
	rows := shapes.Size(shape[:axes[0]])
	for row := range rows {
		for _, c := range all {
			n := len(c.Values) / rows
			joined.Values = append(joined.Values, c.Values[row*n:][:n]...)
		}
	}
	joined.Shape = shape
	return Value{Constant: joined}
}

// foldReduction reduces a constant along some axes.
func (b *Builder) foldReduction(op Reduction, c *Constant, axes []int, keep bool) Value {
	axes = b.Axes(axes, len(c.Shape))
	kept, dropped := reducedShapes(c.Shape, axes)
	others := slices.DeleteFunc(Ramp(len(c.Shape)), func(axis int) bool { return slices.Contains(axes, axis) })
	if len(c.Values) == 0 {
		b.Fail("cannot reduce an empty constant")
	}
	rows := b.Reorder(c, append(others, axes...)...)
	if b.err != nil {
		return Value{Constant: c}
	}
	combine := map[Reduction]Binary{Mean: Add, Sum: Add, Max: Maximum, Min: Minimum, Product: Mul}[op]
	reduced := &Constant{Shape: dropped, Whole: c.Whole}
	for row := range slices.Chunk(rows.Values, len(c.Values)/shapes.Size(kept)) {
		y := row[0]
		for _, v := range row[1:] {
			y = combine.of(y, v, c.Whole)
		}
		if op == Mean {
			y = Div.of(y, float32(len(row)), c.Whole)
		}
		if IsBatch(y) && len(row) > 1 {
			b.failNotNumber()
		}
		reduced.Values = append(reduced.Values, y)
	}
	if keep {
		reduced.Shape = kept
	}
	return Value{Constant: reduced}
}

// Sequence returns the numbers from start, a step apart, that come before the limit.
func (b *Builder) Sequence(start, limit, step *Constant) Value {
	count := b.FoldNumbers(func(v []float32) float32 {
		return float32(math.Ceil((float64(v[1]) - float64(v[0])) / float64(v[2])))
	}, start, limit, step)
	n := max(count.Ints()[0], 0)
	if len(count.Values) != 1 {
		b.Fail("want one number each as its start, limit and step, got shape %v", count.Shape)
	}
	if !b.Spend(n) {
		return Placeholder()
	}
	c := &Constant{Shape: []int{n}, Values: make([]float32, n), Whole: start.Whole}
	for i := range c.Values {
		c.Values[i] = start.Values[0] + float32(i)*step.Values[0]
	}
	return Value{Constant: c}
}
