package importer

import (
	"math"
	"slices"

	"github.com/go-qat/qat/layers"
)

// A Comparison gives 1 where it holds and 0 elsewhere.
type Comparison string

// The comparisons.
const (
	Equal        Comparison = "=="
	NotEqual     Comparison = "!="
	Less         Comparison = "<"
	LessEqual    Comparison = "<="
	Greater      Comparison = ">"
	GreaterEqual Comparison = ">="
)

func (c Comparison) holds(x, y float32) bool {
	switch c {
	case Equal:
		return x == y
	case NotEqual:
		return x != y
	case Less:
		return x < y
	case LessEqual:
		return x <= y
	case Greater:
		return x > y
	}
	return x >= y
}

// No layer compares tensors. These facts serve the two choices that need none: a
// mask of attention, and a quotient that is 0 where its divisor is.
type (
	// A zeroTest says whether x is 0, or if negated whether it is not.
	zeroTest struct {
		x       Value
		negated bool
	}
	quotient struct{ dividend, divisor Value }
)

const noChoice = "cannot compare tensors, except to mask attention or to avoid dividing by 0"

// Compare compares two constants, or a tensor with 0 for [Builder.Select].
func (b *Builder) Compare(c Comparison, p, q Value) Value {
	equality := c == Equal || c == NotEqual
	switch {
	case !p.Computed() && !q.Computed():
		y := b.Fold(func(v []float32) float32 {
			// The size of a batch is known to be positive, and no more.
			if IsBatch(v[0]+v[1]) && slices.ContainsFunc(v, IsBatch) && !(equality && (v[0] <= 0 || v[1] <= 0)) {
				b.failNotNumber()
			}
			if c.holds(v[0], v[1]) {
				return 1
			}
			return 0
		}, p.Constant, q.Constant)
		y.Whole = true
		return Value{Constant: y}
	case !equality || q.Computed() || !q.Constant.is(0):
		b.Fail(noChoice)
		return Placeholder()
	}
	x := b.stretched(p, q.Constant.Shape)
	if test, ok := x.fact.(zeroTest); ok {
		return b.testZero(test.x, test.negated == (c == NotEqual))
	}
	return b.testZero(x, c == NotEqual)
}

func (b *Builder) testZero(x Value, negated bool) Value {
	y := b.apply(new(comparison), x)
	y.fact = zeroTest{x, negated}
	return y
}

// Select returns p where the condition is not 0, and q elsewhere. Any of them may be a constant.
func (b *Builder) Select(condition, p, q Value) Value {
	if condition.Constant != nil {
		return b.selectByConstant(condition.Constant, p, q)
	}
	test, ok := condition.fact.(zeroTest)
	if !ok {
		test = zeroTest{condition, true}
	}
	atZero, elsewhere := p, q
	if test.negated {
		atZero, elsewhere = q, p
	}
	ratio, isRatio := elsewhere.fact.(quotient)
	f := test.x.asFormula()
	switch {
	case isRatio && atZero.Constant.is(0) && b.same(test.x, ratio.divisor):
		return b.pair(operation("DivideNoNan", nil), ratio.dividend, ratio.divisor)
	case hides(atZero):
		return b.hide(elsewhere, b.nonzero(test.x), atZero.Constant)
	case hides(elsewhere) && f.linear() && f.scale == -1 && f.offset == 1: // the complement of a mask
		if atZero.Computed() && b.same(atZero, test.x) {
			atZero = Value{Constant: Scalar(0)}
		}
		return b.hide(atZero, test.x.heldBy(f.source), elsewhere.Constant)
	}
	b.Fail(noChoice)
	return Placeholder()
}

// nonzero returns 1 where x is not 0, and 0 elsewhere. In Keras it is a tensor of booleans.
func (b *Builder) nonzero(x Value) Value {
	y := b.apply(operation("NotEqual", nil), x)
	call, _ := y.tensor.Source()
	call.Args = []any{layers.InputIndex(0), 0.0}
	return y
}

// hides reports whether x is one number, so low that adding a score leaves it as it is.
func hides(x Value) bool { return x.Constant.uniform() && x.Constant.Values[0] <= -1e9 }

// hide returns x where a mask is 1, and a low number where it is 0.
func (b *Builder) hide(x, mask Value, low *Constant) Value {
	v := max(float64(low.Values[0]), -math.MaxFloat32)
	return b.Combine(Add, x, b.stretched(b.Scale(mask, -v, v), low.Shape))
}

func (b *Builder) selectByConstant(condition *Constant, p, q Value) Value {
	choose := func(p, q *Constant) Value {
		return Value{Constant: b.Fold(func(v []float32) float32 {
			if v[0] != 0 {
				return max(v[1], -math.MaxFloat32)
			}
			return max(v[2], -math.MaxFloat32)
		}, condition, p, q)}
	}
	// part returns x where it is chosen, and 0 elsewhere.
	part := func(x Value, first bool) Value {
		chosen := x.Constant
		if x.Computed() {
			chosen = Scalar(1)
		}
		y := choose(Scalar(0), chosen)
		if first {
			y = choose(chosen, Scalar(0))
		}
		if x.Computed() {
			return b.Combine(Mul, x, y)
		}
		return y
	}
	switch {
	case !p.Computed() && !q.Computed():
		return choose(p.Constant, q.Constant)
	case hides(q):
		return b.Combine(Add, p, part(q, false))
	case hides(p):
		return b.Combine(Add, q, part(p, true))
	}
	return b.Combine(Add, part(p, true), part(q, false))
}

// A comparison is a layer that no output may depend on.
type comparison struct{ layers.Base }

// Emit implements [layers.Layer].
func (*comparison) Emit(b *layers.Builder, _ *layers.Value) *layers.Value {
	return b.Errorf(noChoice)
}
