package importer

import (
	"math"
	"slices"

	"github.com/go-qat/qat/internal/shapes"
	"github.com/go-qat/qat/layers"
)

// A Binary is an operation on the elements of two tensors.
type Binary string

// The operations, by the classes of Keras's layers for them.
const (
	Add     Binary = "Add"
	Sub     Binary = "Subtract"
	Mul     Binary = "Multiply"
	Div     Binary = "Divide" // which has none
	Maximum Binary = "Maximum"
	Minimum Binary = "Minimum"
)

// Combine applies an operation, and broadcasts as NumPy does. Either operand may be a constant, or both.
func (b *Builder) Combine(op Binary, p, q Value) Value {
	if op == Add {
		for _, pair := range [][2]Value{{p, q}, {q, p}} {
			if s, ok := b.masked(pair[0], pair[1]); ok {
				y := b.combine(op, p, q)
				b.note(y, s)
				return y
			}
		}
	}
	return b.combine(op, p, q)
}

func (b *Builder) combine(op Binary, p, q Value) Value {
	switch {
	case !p.Computed() && !q.Computed():
		return Value{Constant: b.fold(op, p.Constant, q.Constant)}
	case op == Div && q.Computed():
		y := b.combine(Mul, p, b.Power(q, -1))
		if p.Computed() && y.fact == nil {
			y.fact = quotient{p, q}
		}
		return y
	case !p.Computed():
		return b.withConstant(op, q, p.Constant, true)
	case !q.Computed():
		return b.withConstant(op, p, q.Constant, false)
	case op == Mul && b.same(p, q):
		// It stays a product, which an NPU can run where it cannot run a table.
		return b.powerOf(p, 2, func() Value { return b.pair(layers.New(string(op)), p, q) })
	}
	for _, pair := range [][2]Value{{p, q}, {q, p}} {
		if y, ok := b.normalized(op, pair[0], pair[1]); ok {
			return y
		}
		if op != Mul {
			continue
		}
		if y, ok := b.gated(pair[0], pair[1]); ok {
			return y
		}
	}
	y := b.pair(layers.New(string(op)), p, q)
	y.fact = b.factOfPair(op, p, q)
	switch {
	case !alike(p, q) || !alike(p, y):
	case op == Add:
		y.formula = p.asFormula().plus(q.asFormula())
	case op == Mul:
		y.formula = p.asFormula().times(q.asFormula())
	}
	return y
}

// paired returns two tensors with as many axes as each other.
func (b *Builder) paired(p, q Value) (Value, Value) {
	rank := max(b.Rank(p), b.Rank(q))
	p, q = b.raised(p, rank), b.raised(q, rank)
	if p.unbatched || q.unbatched {
		return b.unbatch(p), b.unbatch(q)
	}
	return p, q
}

// pair applies a layer that broadcasts two tensors.
func (b *Builder) pair(l layers.Layer, p, q Value) Value {
	p, q = b.paired(p, q)
	shape, err := shapes.Broadcast(p.shape, q.shape)
	if err != nil {
		b.Fail("cannot combine tensors of shapes %s and %s", b.shapeText(p), b.shapeText(q))
		return p
	}
	last := p.last || q.last
	p, q = b.layout(p, last), b.layout(q, last)
	v, w := b.viewOf(p), b.viewOf(q)
	if !v.inOrder() && alike(p, q) && slices.Equal(v.runs, w.runs) { // so one transpose can follow
		v.base = b.call(l, b.title, v.base, b.reshaped(w.base, w.shape, v.shape))
		return p.heldBy(b.show(v, p.storedShape()))
	}
	return b.apply(l, p, q).shaped(shape)
}

// withConstant applies an operation to x and c, or if reversed to c and x.
func (b *Builder) withConstant(op Binary, x Value, c *Constant, reversed bool) Value {
	if slices.ContainsFunc(c.Values, IsBatch) || len(c.Values) == 0 {
		b.Fail("its constant is not a number or depends on the size of the batch")
		return x
	}
	x = b.stretched(x, c.Shape)
	if c.uniform() {
		c = Scalar(c.Values[0])
	}
	switch {
	case op == Maximum || op == Minimum:
		return b.limit(op, x, c)
	case op == Add:
		return b.affine(x, Scalar(1), c)
	case op == Sub && reversed:
		return b.affine(x, Scalar(-1), c)
	case op == Sub:
		return b.affine(x, Scalar(1), c.Map(func(v float32) float32 { return -v }))
	case op == Mul:
		return b.affine(x, c, Scalar(0))
	case len(c.Values) == 1:
		return b.Scale(x, 1/float64(c.Values[0]), 0)
	}
	return b.affine(x, c.Map(func(v float32) float32 { return 1 / v }), Scalar(0))
}

// limit returns the maximum or the minimum of x and a constant that broadcasts to it.
func (b *Builder) limit(op Binary, x Value, c *Constant) Value {
	switch {
	case len(c.Values) > 1:
		x, c = b.beside(x, c)
		y := b.apply(operation(string(op), nil), x)
		call, _ := y.tensor.Source()
		call.Args = []any{layers.InputIndex(0), nested(c)}
		return y
	case op == Maximum:
		return b.Clamp(x, max(c.Values[0], -math.MaxFloat32), math.MaxFloat32)
	}
	return b.Clamp(x, -math.MaxFloat32, min(c.Values[0], math.MaxFloat32))
}
