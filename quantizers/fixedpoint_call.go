package quantizers

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/go-qat/qat/internal/shapes"
)

// NewOutputQuantizer returns a fixed-point quantizer of the given width, the sign
// included, that reaches rangeMax: one magnitude for the tensor, or one for each
// channel.
func NewOutputQuantizer(bits int, signed bool, rangeMax ...float32) *OutputQuantizer {
	q := &OutputQuantizer{Bits: bits}
	if signed && bits > 0 {
		q.Below = 1 << (bits - 1)
	}
	if len(rangeMax) == 0 {
		return q
	}
	coarsest := MaxFracBits(q.ValueBits(), slices.Max(rangeMax))
	q.Step = stepOf(coarsest)
	if len(rangeMax) > 1 {
		for _, r := range rangeMax {
			q.Finer = append(q.Finer, MaxFracBits(q.ValueBits(), r)-coarsest)
		}
	}
	return q
}

// ValueBits returns the width of the quantizer's fixed-point format without its sign.
func (q *OutputQuantizer) ValueBits() int {
	if q.Below > 0 {
		return q.Bits - 1
	}
	return q.Bits
}

// FracBits returns the fractional bits of the quantizer's fixed-point format,
// for the tensor or for each channel.
func (q *OutputQuantizer) FracBits() []int {
	if q.Finer == nil {
		return []int{fracBits(q.Step)}
	}
	return zip(q.Finer, []int{fracBits(q.Step)}, plus)
}

// Call rounds x to the quantizer's fixed-point format, halves up and saturated,
// and returns the left shift that this took. Of a [QFloat], take ToFixedPoint first.
func (q *OutputQuantizer) Call(x FixedPoint) (y FixedPoint, shift []int, err error) {
	if q.Step == 0 {
		return y, nil, errors.New("the output quantizer has no range yet")
	}
	return x.Rescale(q.ValueBits(), q.FracBits()...)
}

// minScale is the least scale that QuantizeML gives a channel of weights.
const minScale = 1e-6

// Call rounds a kernel to whole numbers, halves to even, with a scale for each
// output channel or, if PerTensor, for all.
func (q *WeightQuantizer) Call(w []float32, shape []int) (QFloat, error) {
	if q.Bits < 2 || q.Bits > 8 {
		return QFloat{}, fmt.Errorf("want 2 to 8 weight bits, got %d", q.Bits)
	}
	if len(shape) == 0 || len(w) == 0 || shapes.Size(shape) != len(w) {
		return QFloat{}, fmt.Errorf("%d weights do not fill shape %v", len(w), shape)
	}
	scales := make([]float32, shape[len(shape)-1])
	q.StepsFor(scales, w)
	for c, scale := range scales {
		scales[c] = max(scale, minScale)
	}
	if q.PerTensor {
		scales = []float32{slices.Max(scales)}
	}
	return NewQFloat(w, shape, q.Bits-1, scales, 0)
}

// An AlignedWeightQuantizer rounds a weight that is added to a tensor or
// compared with it, such as a bias, to few bits and a left shift. From 5 bits up
// each channel has a shift of its own.
type AlignedWeightQuantizer struct {
	Bits     int
	Unsigned bool
}

// Call returns w, which is one number or one for each channel, in the format of
// other, and the left shift that took it there from the quantizer's own.
func (q AlignedWeightQuantizer) Call(w []float32, other QFloat) (y QFloat, shift []int, err error) {
	if err := other.Validate(); err != nil {
		return y, nil, err
	}
	if q.Bits < 2 || q.Bits > 32 {
		return y, nil, fmt.Errorf("want 2 to 32 bits, got %d", q.Bits)
	}
	if len(w) != 1 && len(w) != other.FP.channels() {
		return y, nil, fmt.Errorf("want 1 or %d weights, got %d", other.FP.channels(), len(w))
	}
	n := max(len(w), len(other.Scales), len(other.FP.FracBits))
	y = QFloat{FixedPoint{make([]int64, n), []int{n}, other.FP.FracBits, other.FP.ValueBits}, other.Scales}
	shift = make([]int, n)
	narrow, largest := FixedPoint{ValueBits: q.Bits}, max(slices.Max(w), -slices.Min(w))
	if !q.Unsigned {
		narrow.ValueBits--
	}
	for c := range n {
		magnitude := max(entry(w, c), -entry(w, c))
		if q.Bits <= 4 {
			magnitude = largest
		}
		scale, frac := entry(other.Scales, c), entry(y.FP.FracBits, c)
		own := min(MaxFracBits(narrow.ValueBits, magnitude/scale), frac)
		shift[c] = frac - own
		code := narrow.round(math.Ldexp(float64(entry(w, c)/scale), own))
		y.FP.Values[c] = FixedPoint{ValueBits: maxValueBits}.shiftLeft(code, shift[c])
	}
	return y, shift, y.Validate()
}
