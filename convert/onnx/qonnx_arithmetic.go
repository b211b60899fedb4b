package onnx

import (
	"errors"
	"math"
	"slices"
	"sort"

	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/shapes"
	"github.com/go-qat/qat/quantizers"
)

func floats[T whole](values []T) []float64 {
	converted := make([]float64, len(values))
	for i, v := range values {
		converted[i] = float64(v)
	}
	return converted
}

// sums returns the value that holds every partial sum of x times the weights.
func (q *qonnx) sums(x fixed, w *integer.Weights, shape []int) fixed {
	y, n := fixed{shape: shape}, len(w.Channels)
	for c := range n {
		var lo, hi float64
		for i := c; i < len(w.Codes); i += n {
			a, b := x.lo*float64(w.Codes[i]), x.hi*float64(w.Codes[i])
			lo, hi = lo+min(a, b, 0), hi+max(a, b, 0)
		}
		y.lo, y.hi = min(y.lo, lo), max(y.hi, hi)
	}
	q.expectWhole(y)
	return y
}

func (q *qonnx) convolve(x fixed, op *integer.Conv, shape []int) fixed {
	n := len(op.Channels)
	depth := len(op.Codes) / n
	filters := make([]int8, len(op.Codes))
	shapes.Move(filters, op.Codes, shapes.Transpose{Order: []int{1, 0}}.Moves([]int{depth, n}), 0)
	kernel := q.numbers([]int{n, op.Size[0], op.Size[1], depth / op.Taps()}, floats(filters)...)
	attributes := append(windowAttributes(op.Window), intAttribute("group", op.Groups))
	return q.declare(q.emit(q.sums(x, &op.Weights, shape), channelsLastDomain, "Conv", attributes, x.name, kernel.name))
}

func (q *qonnx) multiply(x fixed, op *integer.Dense, shape []int) fixed {
	n := len(op.Channels)
	if len(shape) > 2 { // hls4ml multiplies only a vector by a matrix
		image := q.reshaped(x, 1, 1, shapes.Size(shape)/n, len(op.Codes)/n)
		point := &integer.Conv{Window: shapes.Point, Groups: 1, Weights: op.Weights}
		return q.reshaped(q.convolve(image, point, []int{1, 1, image.shape[2], n}), shape...)
	}
	kernel := q.numbers([]int{len(op.Codes) / n, n}, floats(op.Codes)...)
	return q.declare(q.emit(q.sums(x, &op.Weights, shape), "", "MatMul", nil, x.name, kernel.name))
}

func (q *qonnx) reshaped(x fixed, shape ...int) fixed {
	return q.move("", "Reshape", nil, shape, []fixed{x}, q.indices(shape...))
}

// weigh turns the sums of a weighted layer into its output.
func (q *qonnx) weigh(sums fixed, w *integer.Weights, out *integer.Tensor) fixed {
	if slices.ContainsFunc(w.Bias, func(b int64) bool { return b != 0 }) {
		sums = q.add(sums, q.numbers([]int{len(w.Bias)}, floats(w.Bias)...))
	}
	var rules []rule
	for _, c := range w.Channels {
		rules = append(rules, rescaling(c.Rescale, c.Factor))
	}
	return q.requantize(sums, out, rules...)
}

// average sums a window as a depthwise convolution does, with the zero point that a pool leaves in.
func (q *qonnx) average(x fixed, w integer.Window, out *integer.Tensor) fixed {
	if w.Pad != [2][2]int{} {
		q.err = errors.New("QONNX has no exact form of an average pool with padding")
	}
	n, taps := out.Channels(), int64(w.Taps())
	ones := integer.Weights{Codes: slices.Repeat([]int8{1}, n*w.Taps()), Channels: make([]quantizers.Channel, n)}
	sums := q.convolve(x, &integer.Conv{Window: w, Groups: n, Weights: ones}, batchOf(1, out.Shape))
	mean := rule{real: 1 / float64(taps), apply: func(sum int64) int64 {
		return int64(math.Round(float64(sum) / float64(taps)))
	}}
	uncentred := *out
	uncentred.Zero = 0
	return q.plus(q.requantize(q.plus(sums, float64(taps*int64(out.Zero))), &uncentred, mean), -float64(out.Zero))
}

// A rule multiplies whole numbers by about real, and rounds in its own way. It is monotone.
type rule struct {
	real   float64
	halfUp bool
	apply  func(int64) int64
}

func rescaling(r quantizers.Rescale, factor int32) rule {
	return rule{r.Real() * float64(factor), r.Rounding != quantizers.Double, func(x int64) int64 {
		return r.Apply(x * int64(factor))
	}}
}

// requantize applies a rule for each channel, or one for all.
func (q *qonnx) requantize(x fixed, out *integer.Tensor, rules ...rule) fixed {
	if q.expectWhole(x); q.err != nil {
		return x
	}
	// Either rounding may do, but all the channels must share it.
	for _, halfUp := range []bool{rules[0].halfUp, !rules[0].halfUp} {
		var multipliers []float64
		for _, r := range rules {
			m, ok := r.multiplier(x, out, halfUp)
			if !ok {
				break
			}
			multipliers = append(multipliers, m)
		}
		if len(multipliers) == len(rules) {
			return q.round(q.times(x, q.numbers([]int{len(rules)}, multipliers...)), halfUp, out)
		}
	}
	q.err = errNoMultiplier
	return x
}

var errNoMultiplier = errors.New("no float32 multiplier rounds every sum as it does")

// mantissaBits is the precision of a float32.
const mantissaBits = 24

// neighbours returns the two numbers of so many significant bits that lie either side of real.
func neighbours(real float64, bits int) [2]float64 {
	fraction, exponent := math.Frexp(real)
	below := math.Floor(math.Ldexp(fraction, bits))
	return [2]float64{math.Ldexp(below, exponent-bits), math.Ldexp(below+1, exponent-bits)}
}

// roundsTo reports whether a value gives the wanted code of out, less its zero point: both as it is,
// which is how hls4ml has it, and as float32 computes it for qonnx.
func roundsTo(want int64, exact float64, single float32, halfUp bool, out *integer.Tensor) bool {
	a, b := math.RoundToEven(exact), math.RoundToEven(float64(single))
	if halfUp {
		a, b = math.Floor(exact+0.5), math.Floor(float64(single+0.5))
	}
	code := out.Saturate(want)
	return out.Saturate(int64(a)) == code && out.Saturate(int64(b)) == code
}

// multiplier returns the one of fewest bits that gives the rule's code for every value of x.
// Both are monotone, so it is enough that they agree at the ends and on both sides of each step.
func (r rule) multiplier(x fixed, out *integer.Tensor, halfUp bool) (float64, bool) {
	lo, hi := int64(x.lo), int64(x.hi)
	sums := []int64{lo, hi}
	for at, last := lo, out.Saturate(r.apply(hi)); out.Saturate(r.apply(at)) != last; {
		code := out.Saturate(r.apply(at))
		at += int64(sort.Search(int(hi-at), func(i int) bool { return out.Saturate(r.apply(at+int64(i))) != code }))
		sums = append(sums, at-1, at)
	}
	for bits := 1; bits <= mantissaBits; bits++ {
		for _, m := range neighbours(r.real, bits) {
			differs := func(sum int64) bool {
				return !roundsTo(r.apply(sum), float64(sum)*m, float32(float32(sum)*float32(m)), halfUp, out)
			}
			if !slices.ContainsFunc(sums, differs) {
				return m, true
			}
		}
	}
	return 0, false
}

// sum finds the multipliers of fewest bits that give a sum's code for every pair of operands.
func (q *qonnx) sum(a, b fixed, op *integer.Add, out *integer.Tensor) fixed {
	const mostPairs = 1 << 20
	if (a.hi-a.lo)*(b.hi-b.lo) > mostPairs {
		q.err = errors.New("want operands of at most 8 bits")
		return a
	}
	unit := math.Ldexp(op.Out.Real(), op.LeftShift)
	realA, realB := op.A.Real()*unit, op.B.Real()*unit
	if op.Subtract {
		realB = -realB
	}
	halfUp := op.Out.Rounding != quantizers.Double
	agrees := func(ma, mb float64) bool {
		for x := a.lo; x <= a.hi; x++ {
			for y := b.lo; y <= b.hi; y++ {
				if !roundsTo(op.Apply(int64(x), int64(y)), x*ma+y*mb, float32(x*ma)+float32(y*mb), halfUp, out) {
					return false
				}
			}
		}
		return true
	}
	for bits := 1; bits <= mantissaBits; bits++ {
		for _, ma := range neighbours(realA, bits) {
			for _, mb := range neighbours(realB, bits) {
				if agrees(ma, mb) {
					total := q.add(q.times(a, q.numbers([]int{1}, ma)), q.times(b, q.numbers([]int{1}, mb)))
					return q.round(total, halfUp, out)
				}
			}
		}
	}
	q.err = errNoMultiplier
	return a
}
