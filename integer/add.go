package integer

import (
	"math"

	"github.com/go-qat/qat/internal/engine"
	"github.com/go-qat/qat/internal/kernel"
	"github.com/go-qat/qat/quantizers"
)

func (op *Add) compile(l *Layer) routine { return binary(l, op.Apply) }

func (op *Add) engineOp(l *Layer) engine.Op {
	const exceptions = 32 // beyond which aligning the operands is no slower
	sum := op.linear(l, exceptions)
	if sum == nil {
		return op.aligned(l)
	}
	return broadcast(l, sum)
}

// aligned returns the engine's op for a sum as TFLite derives it, which halves
// one operand and rescales the other by no more than that. Otherwise it returns nil.
func (op *Add) aligned(l *Layer) engine.Op {
	sum, halved, other := engine.Elementwise{Combination: engine.AlignedSum, Subtract: op.Subtract}, op.A, op.B
	mostShift := [...]int{Int8: 22, Int16: 15, Int32: 0} // with which twice an operand fits 32 bits
	if op.LeftShift < 1 || op.LeftShift > mostShift[l.Output.Type] {
		return nil
	}
	sum.Factor = 1 << (op.LeftShift - 1)
	if halved.Real() != 0.5 {
		sum.Swap, sum.Subtract, halved, other = true, false, other, halved
	}
	if halved.Real() != 0.5 || halved.Rounding == quantizers.Float32 ||
		other.Rounding != quantizers.Double || other.Multiplier < 0 || other.Shift < 31 || other.Real() > 0.5 {
		return nil
	}
	if sum.Swap && op.Subtract {
		sum.Factor = -sum.Factor
	}
	sum.Alignment, sum.AlignmentCarry = rescaling(quantizers.Channel{Factor: 1 << op.LeftShift, Rescale: other}, false)
	return elementwise(l, sum, op.Out, func(a, b int64) int64 {
		if op.Subtract {
			b = -b
		}
		return (a + b) << (op.LeftShift - 1)
	})
}

// linear returns a sum with one rounding that equals op on every pair of int8
// codes, with at most that many exceptions, or nil if it finds none. The targets
// other than micro need no exception.
func (op *Add) linear(l *Layer, exceptions int) *engine.Sum {
	out := l.Output
	if out.Type != Int8 {
		return nil
	}
	want := tabulate(l, op.Apply)
	unit := math.Ldexp(op.Out.Real(), op.LeftShift)
	ra, rb := op.A.Real()*unit, op.B.Real()*unit
	if op.Subtract {
		rb = -rb
	}
	_, exponent := math.Frexp(max(math.Abs(ra), math.Abs(rb)))
	shift := min(21-exponent, 22)
	if shift < 0 {
		return nil
	}
	// Where op rounds twice, the nearest factors may miss more than their neighbours.
	var best *engine.Sum
	a, b := int32(math.Round(math.Ldexp(ra, shift))), int32(math.Round(math.Ldexp(rb, shift)))
	for _, nudge := range [][2]int32{{0, 0}, {1, 1}, {1, -1}, {-1, 1}, {-1, -1}, {0, 1}, {1, 0}, {0, -1}, {-1, 0}} {
		sum := &engine.Sum{CodeSum: kernel.CodeSum{
			A: a + nudge[0], B: b + nudge[1], Shift: int32(shift), Limits: [2]int32{out.Min, out.Max},
		}}
		if want.fit(sum, exceptions) {
			best, exceptions = sum, len(sum.OneLess)-1
		}
		if exceptions < 0 {
			break
		}
	}
	return best
}

// A pairTable has a result for each pair of int8 codes, the first in the high byte.
type pairTable [1 << 16]int8

// tabulate returns the layer's codes by f, which works on codes less their zero points.
func tabulate(l *Layer, f func(a, b int64) int64) *pairTable {
	t, a, b := new(pairTable), l.Inputs[0], l.Inputs[1]
	for i := range t {
		t[i] = int8(l.Output.Saturate(f(int64(int32(int8(i>>8))-a.Zero), int64(int32(int8(i))-b.Zero))))
	}
	return t
}

// fit gives the sum the least Offset with which it is never below the table, and
// lists where it is above. It reports whether that takes at most that many exceptions.
func (t *pairTable) fit(sum *engine.Sum, exceptions int) bool {
	a, b := int64(sum.A), int64(sum.B)
	product := func(i int) int64 { return int64(int8(i>>8))*a + int64(int8(i))*b }
	room := math.MaxInt32 - 128*(max(a, -a)+max(b, -b)+1<<sum.Shift)
	offset := -room
	for i, code := range t {
		if int32(code) > sum.Limits[0] {
			offset = max(offset, int64(code)<<sum.Shift-product(i))
		}
	}
	sum.Offset = int32(offset)
	for i, code := range t {
		excess := min((product(i)+offset)>>sum.Shift, int64(sum.Limits[1])) - int64(code)
		if excess > 0 {
			sum.OneLess = append(sum.OneLess, [2]int8{int8(i >> 8), int8(i)})
		}
		if excess > 1 || len(sum.OneLess) > exceptions {
			return false
		}
	}
	return offset <= room
}
