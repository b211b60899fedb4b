package importer

import (
	"slices"

	"github.com/go-qat/qat/internal/shapes"
	"github.com/go-qat/qat/layers"
)

// Exporters spell attention as two products with a softmax between them. As one
// layer it keeps its weights in wider integers, and needs no transposes.

// A scoring says that a tensor holds scale × query × keyᵀ for each head, or the softmax of that.
type scoring struct {
	query, key Value // of shape (heads, positions, depth)
	scale      float64
	mask       Value // if computed, it hides a key by 0, and has three axes too
	causal     bool
	softmax    bool
}

func (s scoring) plain() bool { return !s.mask.Computed() && !s.causal && !s.softmax }

// hidden is the most that exporters add to the score of a key that is not to be seen.
const hidden = -1e4

// stacked returns x as a stack of the matrices on its last two axes.
func (b *Builder) stacked(x Value) Value {
	n := len(x.shape) - 2
	return b.view(x, append([]int{shapes.Size(x.shape[:n])}, x.shape[n:]...), false)
}

// swapped transposes each matrix of a stack.
func (b *Builder) swapped(x Value) Value { return b.Transpose(x, []int{0, 1, 3, 2}) }

// scoringOf returns what x is, if its last two axes are queries and keys.
func (b *Builder) scoringOf(x Value) (s scoring, ok bool) {
	s, ok = b.scorings[b.viewOf(x).base]
	if !ok || len(x.shape) < 2 || b.err != nil {
		return s, false
	}
	is := func(x Value) bool {
		v := b.viewOf(b.first(x))
		return v.inOrder() && v.base == b.viewOf(x).base && x.shape[1] == s.query.shape[1] && x.shape[2] == s.key.shape[1]
	}
	base, x := b.viewOf(x).base, b.stacked(x)
	switch {
	case b.viewOf(x).base != base:
	case is(x):
		return s, true
	case s.plain() && b.viewOf(b.swapped(x)).base == base && is(b.swapped(x)):
		s.query, s.key = s.key, s.query
		return s, true
	}
	return s, false
}

// Product multiplies two operands as NumPy's matmul does. One may be a constant.
func (b *Builder) Product(p, q Value) Value {
	switch {
	case b.err != nil:
		return Placeholder()
	case p.Computed() && isStack(q.Constant):
		return b.Product(p, b.lift(q.Constant, b.Rank(p), p))
	case q.Computed() && isStack(p.Constant):
		return b.Product(b.lift(p.Constant, b.Rank(q), q), q)
	case p.Computed() && !q.Computed():
		return b.MatMul(p, q.Constant)
	case !q.Computed():
		return b.productOfConstants(p.Constant, q.Constant)
	case min(b.Rank(p), b.Rank(q)) == 0:
		b.Fail("want vectors or matrices, got shapes %s and %s", b.shapeText(p), b.shapeText(q))
		return q
	case b.Rank(q) == 1: // a column
		y := b.Product(p, b.Reshape(q, append(b.Shape(q), 1)))
		return b.without(y, 1)
	case b.Rank(p) == 1: // a row
		return b.without(b.Product(b.raised(p, 2), q), 2)
	case !p.Computed():
		return b.Swap(b.MatMul(b.Swap(q), b.Swap(p).Constant))
	}
	p, q = b.paired(p, q)
	if len(p.shape) < 2 {
		p, q = b.unbatch(p), b.unbatch(q)
	}
	n := len(p.shape) - 2
	lead, err := shapes.Broadcast(p.shape[:max(n, 0)], q.shape[:max(n, 0)])
	if b.err != nil || n < 0 || err != nil || p.shape[n+1] != q.shape[n] {
		b.Fail("cannot multiply shapes %s and %s", b.shapeText(p), b.shapeText(q))
		return p
	}
	left := b.stacked(b.repeated(p, slices.Concat(lead, p.shape[n:])))
	right := b.stacked(b.repeated(q, slices.Concat(lead, q.shape[n:])))
	shape := slices.Concat(lead, []int{p.shape[n], q.shape[n+1]})
	if !b.OK(shapes.Check(shape)) {
		return p
	}
	return b.view(b.multiplyStacks(left, right), shape, p.unbatched)
}

// without returns x less an axis of length 1, which is counted from the end.
func (b *Builder) without(x Value, fromEnd int) Value {
	shape := b.Shape(x)
	if b.err != nil {
		return x
	}
	return b.Reshape(x, slices.Delete(shape, len(shape)-fromEnd, len(shape)-fromEnd+1))
}

// isStack reports whether c, which may be nil, has several matrices.
func isStack(c *Constant) bool {
	return c != nil && len(c.Shape) > 2 && shapes.Size(c.Shape[:len(c.Shape)-2]) > 1
}

// Swap exchanges the last two axes of x, which has them and may be a constant.
func (b *Builder) Swap(x Value) Value {
	order := Ramp(b.Rank(x))
	slices.Reverse(order[max(len(order)-2, 0):])
	return b.Transpose(x, order)
}

func (b *Builder) multiplyStacks(left, right Value) Value {
	if s, ok := b.scoringOf(left); ok && s.softmax {
		return b.attend(s, right)
	}
	columns := b.swapped(right)
	if s, ok := b.scoringOf(columns); ok && s.softmax {
		return b.swapped(b.attend(s, b.swapped(left)))
	}
	y := b.apply(operation("Matmul", nil), b.first(left), b.first(right))
	y.shape = []int{left.shape[0], left.shape[1], right.shape[2]}
	b.scorings[b.viewOf(y).base] = scoring{query: left, key: columns, scale: 1}
	return y
}

// attend returns the weighted sums of a stack of values.
func (b *Builder) attend(s scoring, values Value) Value {
	sideBySide := func(x Value) Value { return b.first(b.Transpose(x, []int{0, 2, 1, 3})) }
	operands := []Value{sideBySide(s.key), sideBySide(values)}
	keywords := map[string]any{"scale": 1.0} // on the query, it can join the layer before
	if s.mask.Computed() {
		operands, keywords["mask"] = append(operands, b.nonzero(b.first(s.mask))), layers.InputIndex(3)
	}
	l := operation("DotProductAttention", map[string]any{"is_causal": s.causal})
	y := b.apply(l, sideBySide(b.Scale(s.query, s.scale, 0)), operands...)
	call, _ := y.tensor.Source()
	call.Args, call.Keywords = []any{layers.InputIndex(0), layers.InputIndex(1), layers.InputIndex(2)}, keywords
	return b.Transpose(y.shaped([]int{y.shape[0], y.shape[1], values.shape[2]}), []int{0, 2, 1, 3})
}

// masked returns the scoring that x + bias is, if the bias only hides keys.
func (b *Builder) masked(x, bias Value) (s scoring, ok bool) {
	s, ok = b.scoringOf(x)
	if !ok || s.softmax || b.Rank(bias) > b.Rank(x) {
		return s, false
	}
	if bias.Constant != nil {
		s.causal = true
		return s, isCausal(bias.Constant, s.query.shape[1], s.key.shape[1])
	}
	f := bias.asFormula()
	if s.mask.Computed() || !f.linear() || f.offset > hidden || f.scale != -f.offset {
		return s, false
	}
	x, mask := b.paired(x, bias.heldBy(f.source))
	n := len(x.shape) - 2
	both, err := shapes.Broadcast(x.shape, mask.shape)
	if err != nil || !slices.Equal(both, x.shape) {
		return s, false
	}
	if shapes.Size(mask.shape[:n]) > 1 {
		mask = b.repeated(mask, slices.Concat(x.shape[:n], mask.shape[n:]))
	}
	s.mask = b.stacked(mask)
	return s, true
}

// isCausal reports whether a bias hides from each query just the keys after its own position.
func isCausal(bias *Constant, queries, keys int) bool {
	if !slices.Equal(bias.Shape, Raise([]int{queries, keys}, len(bias.Shape))) {
		return false
	}
	for i, v := range bias.Values {
		later := i%keys > i/keys
		if later && v > hidden || !later && v != 0 {
			return false
		}
	}
	return true
}

// note records that y, whose last two axes are queries and keys, is a scoring.
func (b *Builder) note(y Value, s scoring) {
	v := b.viewOf(b.first(y))
	if v.inOrder() {
		b.scorings[v.base] = s
	}
}
