package csource

import (
	"fmt"
	"math"
	"math/bits"
	"strings"

	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/quantizers"
)

// A term is an integer expression of C. It has 32 bits if its bound shows that those are enough, and else 64.
type term struct {
	text  string
	bound float64 // of its magnitude
}

// wideBound is that of an int16.
const wideBound = 1 << 15

// shortBound leaves a term of 32 bits room for a zero point.
const shortBound = math.MaxInt32 - 1<<17

func (t term) short() bool { return t.bound <= shortBound }

func (t term) cType() cType {
	if t.short() {
		return cType{bytes: 4}
	}
	return cType{bytes: 8}
}

// centred takes the zero point of t off a code.
func centred(code string, t *integer.Tensor) term {
	least, _ := t.Type.Limits()
	x := term{bound: math.Abs(float64(t.Zero)) - float64(least)}
	x.text = fmt.Sprintf("(%v)%s%s", x.cType(), code, plus(-int64(t.Zero)))
	return x
}

func number64(n int64) term { return term{fmt.Sprint(n), math.Abs(float64(n))} }

// named returns a variable for the term, and its declaration.
func (t term) named(name string) (variable term, declaration string) {
	return term{name, t.bound}, fmt.Sprintf("const %v %s = %s;", t.cType(), name, t.text)
}

func (t term) times(u term) term { return t.combined("*", u, t.bound*u.bound) }
func (t term) plus(u term) term  { return t.combined("+", u, t.bound+u.bound) }
func (t term) minus(u term) term { return t.combined("-", u, t.bound+u.bound) }

func (t term) combined(operator string, u term, bound float64) term {
	result := term{bound: bound}
	result.text = fmt.Sprintf("(%v)(%s) %s (%s)", result.cType(), t.text, operator, u.text)
	return result
}

// rescaler returns the cheapest function that rescales x exactly, and what it takes after x.
func rescaler(x term, r quantizers.Rescale) (name string, arguments []int64, bound float64) {
	multiplier, shift := int64(r.Multiplier), int64(r.Shift)
	offset, nudge := r.Offsets()
	bound = x.bound*math.Abs(r.Real()) + 1
	if !x.short() || bound > shortBound || multiplier <= 0 {
		name = "rescale"
		if roundsTwice(r) {
			name = "rescale_twice"
		}
		return name, []int64{multiplier, shift}, math.Inf(1)
	}
	if nudge == 0 && multiplier%(1<<shift) == 0 { // nothing is rounded
		multiplier, offset, shift = multiplier>>shift, 0, 0
	}
	zeros := min(int64(bits.TrailingZeros64(uint64(multiplier|offset|nudge))), shift)
	if x.bound*float64(multiplier>>zeros)+float64(offset>>zeros) <= math.MaxInt32 && shift-zeros < 32 {
		return "rescale_short", []int64{multiplier >> zeros, offset >> zeros, nudge >> zeros, shift - zeros}, bound
	}
	return "rescale_long", []int64{multiplier, offset, nudge, shift}, bound
}

func (f *file) rescale(x term, r quantizers.Rescale) term {
	name, arguments, bound := rescaler(x, r)
	if name == "rescale_short" && r.Real() == 1 {
		return x
	}
	f.steps[name]++
	if name == "rescale_short" && arguments[0] != 1 {
		f.steps["product of "+name]++
	}
	if name == "rescale_long" && r.Shift < 32 {
		f.steps["low word of "+name]++
	}
	if roundsTwice(r) && !math.IsInf(bound, 1) {
		f.steps["nudge of "+name]++
	}
	return term{fmt.Sprintf("%s(%s, %s)", f.need(name), x.text, join(arguments, ", ")), bound}
}

// limited returns x, or the nearer of low and high, as an int32_t.
func (f *file) limited(x term, low, high int32) string {
	if !x.short() {
		f.steps["clamp"]++
		return fmt.Sprintf("%s(%s, %d, %d)", f.need("clamp"), x.text, low, high)
	}
	r := codeRange{low, high}
	f.steps[r.step()]++
	return fmt.Sprintf("%s(%s)", f.need("saturate", r), x.text)
}

// A codeRange is what a function saturates to.
type codeRange struct{ Low, High int32 }

func (r codeRange) String() string {
	return strings.ReplaceAll(fmt.Sprint(r.Low, "_to_", r.High), "-", "minus")
}

// Bits returns the width of the range if one instruction saturates to it, and else 0.
func (r codeRange) Bits() int {
	if base(r.Low, r.High) != 0 || r.High&(r.High+1) != 0 {
		return 0
	}
	return bits.Len32(uint32(r.High - r.Low))
}

func (r codeRange) step() string {
	if r.Bits() > 0 {
		return "saturate"
	}
	return "limit"
}

// saturate returns the code of t that is x steps from its zero point.
func (f *file) saturate(x term, t *integer.Tensor) string {
	if t.Type == integer.Int32 && t.Zero != 0 {
		x = term{"(int64_t)(" + x.text + ")", math.Inf(1)}
	}
	if t.Zero != 0 {
		f.steps["zero point"]++
	}
	x.text += plus(int64(t.Zero))
	return fmt.Sprintf("(%v_t)%s", t.Type, f.limited(x, t.Min, t.Max))
}

// plus returns the text that adds n to an expression.
func plus(n int64) string {
	switch {
	case n > 0:
		return fmt.Sprint(" + ", n)
	case n < 0:
		return fmt.Sprint(" - ", -n)
	}
	return ""
}
