package tflite

import (
	"math"
	"sort"

	"github.com/go-qat/qat/convert/tflite/internal/schema"
	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/quantizers"
)

// This file derives multipliers and limits from scales as TFLite Micro does.
// It widens the scales to float64 first; releases up to August 2026 do not always.

// unit leaves a number as it is, and plainSum adds two.
var (
	unit     = quantizers.Rescale{Multiplier: 1}
	plainSum = quantizers.Sum{A: unit, B: unit, Out: unit}
)

func rescale(m float64) quantizers.Rescale { return quantizers.NewRescale(m, 31, quantizers.Double) }

// productRescale takes a product of codes at the scales a and b to out.
func productRescale(a, b, out float32) quantizers.Rescale {
	return rescale(float64(a) * float64(b) / float64(out))
}

// sumOf returns the arithmetic of ADD or SUB.
func sumOf(y, p, q *integer.Tensor, subtract bool) *integer.Add {
	leftShift := 20
	if y.Type == integer.Int16 {
		leftShift = 15
	}
	return &integer.Add{Sum: quantizers.NewSum(p.Scale, q.Scale, y.Scale, leftShift), Subtract: subtract}
}

// activated returns the format of t with the limits of a fused activation.
func activated(t *integer.Tensor, a schema.Activation) quantizers.Format {
	f := t.Format
	f.Min, f.Max = t.Type.Limits()
	switch a {
	case schema.FusedRelu:
		return f.Clamp(0, math.MaxFloat32)
	case schema.FusedRelu6:
		return f.Clamp(0, 6)
	case schema.FusedRelu1:
		return f.Clamp(-1, 1)
	}
	return f
}

// sameCodes reports whether two rescales take every int32 to the same code.
func sameCodes(a, b quantizers.Rescale, out quantizers.Format) bool {
	if a == b {
		return true
	}
	// Both are monotone, so it is enough to compare them on each side of a's steps.
	const reach = math.MaxInt32
	for code := out.Min; code <= out.Max; code++ {
		step := int64(sort.Search(2*reach, func(i int) bool {
			return out.Saturate(a.Apply(int64(i)-reach)) > code
		})) - reach
		if out.Saturate(a.Apply(step)) != out.Saturate(b.Apply(step)) ||
			out.Saturate(a.Apply(step-1)) != out.Saturate(b.Apply(step-1)) {
			return false
		}
	}
	return out.Saturate(a.Apply(-reach)) == out.Saturate(b.Apply(-reach))
}

// sameSums reports whether two sums give the same code for every pair of
// operands. Pairs of int16 are too many to try.
func sameSums(a, b *integer.Add, y, p, q *integer.Tensor) bool {
	return a.Sum == b.Sum || y.Type == integer.Int8 && samePairs(y, p, q, a.Apply, b.Apply)
}

// samePairs reports whether two functions of int8 operands, less their zero points, give the same codes.
func samePairs(y, p, q *integer.Tensor, f, g func(a, b int64) int64) bool {
	for i := int64(p.Min - p.Zero); i <= int64(p.Max-p.Zero); i++ {
		for j := int64(q.Min - q.Zero); j <= int64(q.Max-q.Zero); j++ {
			if y.Saturate(f(i, j)) != y.Saturate(g(i, j)) {
				return false
			}
		}
	}
	return true
}

// whole returns a tensor like t with all the codes of its type.
func whole(t *integer.Tensor) *integer.Tensor {
	w := t.Like(t.Shape)
	w.Format = activated(t, schema.FusedNone)
	return w
}

// denseKeeps reports whether a FULLY_CONNECTED has the same codes in older releases.
func denseKeeps(y, x *integer.Tensor, scale float32) bool {
	older := rescale(float64(float32(x.Scale*scale)) / float64(y.Scale))
	return sameCodes(productRescale(x.Scale, scale, y.Scale), older, whole(y).Format)
}

// differenceKeeps is to SUB what denseKeeps is to FULLY_CONNECTED.
func differenceKeeps(y, p, q *integer.Tensor) bool {
	now := sumOf(y, p, q, true)
	older, top := *now, 2*max(p.Scale, q.Scale)
	older.A, older.B = rescale(float64(float32(p.Scale/top))), rescale(float64(float32(q.Scale/top)))
	older.Out = rescale(math.Ldexp(float64(float32(top/y.Scale)), -now.LeftShift))
	return sameSums(now, &older, whole(y), whole(p), whole(q))
}

// hardSwishKeeps is to HARD_SWISH what denseKeeps is to FULLY_CONNECTED.
func hardSwishKeeps(y, x *integer.Tensor) bool {
	fine := float64(x.Scale) / 128
	keeps := func(m float64) bool { return rescale(m).Narrow() == rescale(float64(float32(m))).Narrow() }
	return keeps(fine/float64(y.Scale)) && keeps(fine/(3.0/32768))
}
