package quantizers

import (
	"math"

	"github.com/go-qat/qat/internal/kernel"
	"github.com/go-qat/qat/internal/parallel"
	"github.com/go-qat/qat/internal/shapes"
)

// A WeightQuantizer rounds a kernel, whose last axis is the output channel, to
// signed codes with a step for each channel. Gradients pass straight through
// the rounding, stop where a weight is clipped, and also teach the steps.
type WeightQuantizer struct {
	// Bits of 1 gives the codes −1 and 1.
	Bits int `json:"bits"`
	// Ternary gives 2 bits the codes −1, 0 and 1, without −2.
	Ternary bool `json:"ternary,omitempty"`
	// PerTensor gives all channels one scale once batch norm is folded in.
	PerTensor bool `json:"per_tensor,omitempty"`
	// FullRange follows [Rules.FullRange].
	FullRange bool `json:"full_range,omitempty"`
	// Steps are learned below 8 bits. At 8 bits clipping gains nothing, so there
	// are none, and each channel's step follows its largest weight. At 1 bit it
	// follows their mean magnitude, which has the least squared error.
	Steps []float32 `json:"steps,omitempty"`
}

// Limits returns the least and the greatest code. From 7 bits up the range is
// symmetric, so that it fits a byte's −127 to 127 with its factor.
func (q *WeightQuantizer) Limits() (lo, hi int32) {
	hi = max(int32(1)<<(q.Bits-1)-1, 1)
	if q.Bits >= 7 || q.Bits == 1 || q.Ternary || q.FullRange {
		return -hi, hi
	}
	return -hi - 1, hi
}

// Calibrated reports whether the quantizer has the steps that it needs for a kernel
// with this number of channels.
func (q *WeightQuantizer) Calibrated(channels int) bool {
	return !q.learns() && q.Steps == nil || len(q.Steps) == channels
}

func (q *WeightQuantizer) learns() bool { return q.Bits > 1 && q.Bits < 8 }

// minStep is the step of a channel whose weights are all zero.
const minStep = 0x1p-60

// StepsFor writes the step of each channel of the kernel w to steps.
func (q *WeightQuantizer) StepsFor(steps, w []float32) {
	if q.Steps != nil && !q.FullRange {
		copy(steps, q.Steps)
		return
	}
	if q.Bits == 1 {
		shapes.Fill(steps, minStep)
		for i, v := range w {
			steps[i%len(steps)] += max(v, -v) * float32(len(steps)) / float32(len(w))
		}
		return
	}
	kernel.MaxAbs(steps, w)
	_, hi := q.Limits()
	for c, peak := range steps {
		steps[c] = max(peak/float32(hi), minStep)
		if q.Steps != nil {
			steps[c] = min(steps[c], q.Steps[c])
		}
	}
}

// Stretch gives the largest weight of each channel an end code, if the quantizer
// has FullRange and rounding left it short. codes are those of w.
func (q *WeightQuantizer) Stretch(codes, w []float32, channels int) {
	if !q.FullRange {
		return
	}
	_, hi := q.Limits()
	for c := range channels {
		largest := c
		for i := c; i < len(w); i += channels {
			if max(w[i], -w[i]) > max(w[largest], -w[largest]) {
				largest = i
			}
		}
		codes[largest] = float32(math.Copysign(float64(hi), float64(codes[largest])))
	}
}

// Calibrate sets the steps to those with the least squared error on w. The
// codes will stand for w times the sign of each channel's entry in signs.
func (q *WeightQuantizer) Calibrate(w, signs []float32) {
	q.Steps = nil
	if !q.learns() {
		return
	}
	steps := make([]float32, len(signs))
	q.StepsFor(steps, w)
	lo, hi := q.Limits()
	parallel.For(len(steps), func(c int, s *parallel.Scratch) {
		column := parallel.Borrow[float32](s, len(w)/len(steps))
		for i := range column {
			column[i] = w[i*len(steps)+c] * float32(math.Copysign(1, float64(signs[c])))
		}
		least := math.Inf(1)
		for step, misses := float64(steps[c]), 0; misses < 8 && step > minStep; step, misses = step*0.95, misses+1 {
			loss, inverse := 0.0, 1/step
			for _, x := range column {
				scaled := float64(x) * inverse
				miss := scaled - float64(min(max(int32(math.RoundToEven(scaled)), lo), hi))
				loss += miss * miss
			}
			loss *= step * step
			if loss < least {
				least, steps[c], misses = loss, float32(step), 0
			}
		}
	})
	q.Steps = steps
}
