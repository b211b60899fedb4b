package quantizers

import (
	"math"

	"github.com/go-qat/qat/recorders"
)

// An OutputQuantizer rounds a tensor to 2^Bits evenly spaced levels, one of
// which is zero. Gradients pass straight through the rounding, stop where a
// value is clipped, and also teach the step.
type OutputQuantizer struct {
	Bits int `json:"bits"`
	// Step is the distance between levels, before the target adjusts it. It is
	// zero until calibration.
	Step float32 `json:"step"`
	// Below is the number of levels under zero.
	Below int32 `json:"below"`
	// Finer, if not nil, has the number of times that each channel halves Step.
	Finer []int `json:"finer,omitempty"`
	// Indices, if not 0, says that the tensor holds whole numbers below it, which
	// are not rounded.
	Indices int `json:"indices,omitempty"`
	// Samples says that the tensor is a signal for a spectrogram, which is int16 on every target.
	Samples bool `json:"samples,omitempty"`
	// Fixed keeps training from changing the step.
	Fixed bool `json:"fixed,omitempty"`
}

// Format returns the format that the quantizer has on a target.
func (q *OutputQuantizer) Format(t Target) Format {
	if q.Indices > 0 {
		return Format{Scale: 1, Max: int32(q.Indices - 1)}
	}
	if q.Samples {
		return affineFormat(q.Step, q.Below, 16)
	}
	return t.Format(q.Step, q.Below, q.Bits)
}

// Prescribe fixes the range to [0, 1), or to [−1, 1) if signed.
func (q *OutputQuantizer) Prescribe(signed bool) {
	q.Step, q.Below, q.Fixed = float32(math.Ldexp(1, -q.Bits)), 0, true
	if signed || q.Bits > 8 {
		q.Step, q.Below = 2*q.Step, 1<<(q.Bits-1)
	}
}

// minRange is the least range that is not taken for that of a tensor of zeros,
// which gets the range 1 to stay within reach of the multipliers around it.
const minRange = 0x1p-90

// fewValues do not show how far others will go.
const fewValues = 1024

// headroom returns how far beyond the recorded values a range that clips none may reach for their tails.
func (q *OutputQuantizer) headroom(t Target, h *recorders.Histogram) float64 {
	switch {
	case !h.Fractional: // whole numbers have their own range
		return 1
	case q.Bits > 8 && q.Fixed: // its finest feature needs the bits
		return 1.2
	case q.Bits > 8:
		return 2
	case q.Bits == 8 && h.Count() < fewValues && !t.Rules().CameraInputs:
		return 1.5
	}
	return 1
}

// Calibrate sets the step and the zero point to those with the least squared
// error on the recorded values, and on the tails that others would add. A fixed
// quantizer clips none of them, and keeps whole numbers whole if they fit.
func (q *OutputQuantizer) Calibrate(t Target, h *recorders.Histogram) {
	if q.Indices > 0 || q.Samples && q.calibrateSignal(h) {
		return
	}
	lo, hi := float64(h.Min), float64(h.Max)
	if hi-lo < minRange {
		hi = 1
	}
	farLo, farHi, headroom := lo, hi, q.headroom(t, h)
	for value := range h.Tails() {
		farLo, farHi = min(farLo, value), max(farHi, value)
	}
	q.cover(t, max(farLo, headroom*lo), min(farHi, headroom*hi))
	if q.Fixed && !h.Fractional && q.Step < 1 && hi-lo > 15 {
		q.Step, q.Below = 1, int32(-lo)
	}
	if q.Fixed && q.Bits == 8 && t.Rules().CameraInputs {
		for _, r := range [][2]float64{{0, 1}, {-1, 1}, {0, 255}} {
			if lo >= r[0] && hi <= r[1] && 2*(hi-lo) > r[1]-r[0] {
				q.cover(t, r[0], r[1])
			}
		}
	}
	if q.Fixed || q.Bits > 8 {
		return
	}

	var centres, counts []float64
	for centre, count := range h.Bins() {
		centres, counts = append(centres, centre), append(counts, count)
	}
	for value, count := range h.Tails() {
		centres, counts = append(centres, value), append(counts, count)
	}
	q.search(t, farLo, farHi, 10, func() (loss float64) {
		f := q.Format(t)
		bottom, top := float64(f.Min-f.Zero), float64(f.Max-f.Zero)
		for i, x := range centres {
			x /= float64(f.Scale)
			miss := x - min(max(math.RoundToEven(x), bottom), top)
			loss += counts[i] * miss * miss
		}
		return loss * float64(f.Scale) * float64(f.Scale)
	})
}

// search sets the range within lo and hi at which a loss is least. It shrinks both ends together
// and then each alone, until patience steps in a row have gained nothing.
func (q *OutputQuantizer) search(t Target, lo, hi float64, patience int, loss func() float64) {
	q.cover(t, lo, hi)
	least, best := loss(), *q
	for _, shrink := range [][2]float64{{0.92, 0.92}, {0.92, 1}, {1, 0.92}} {
		l, u := lo, hi
		for misses := 0; misses < patience && u-l > minRange; misses++ {
			l, u = l*shrink[0], u*shrink[1]
			q.cover(t, l, u)
			current := loss()
			if current < least {
				least, best, lo, hi, misses = current, *q, l, u, 0
			}
		}
	}
	*q = best
}

// CalibratePercentile sets the range that clips a share of the recorded values
// other than zero at each end.
func (q *OutputQuantizer) CalibratePercentile(t Target, h *recorders.Histogram, share float64) {
	total, below, lo, hi := h.Count(), 0.0, float64(h.Min), float64(h.Max)
	for centre, count := range h.Bins() {
		if below+count <= share*total {
			lo = min(centre, 0)
		} else if total-below <= share*total {
			hi = min(hi, max(centre, 0))
		}
		below += count
	}
	if hi-lo < minRange {
		hi = 1
	}
	q.cover(t, lo, hi)
}

// cover sets the finest format of the target that spans lo ≤ 0 to hi ≥ 0, to
// within half a step.
func (q *OutputQuantizer) cover(t Target, lo, hi float64) {
	step := (hi - lo) / float64(int(1)<<q.Bits-1)
	q.Step, q.Below = float32(step), int32(math.Round(-lo/step))
	if t.Rules().SignedBytes && q.Bits == 8 && !q.Fixed {
		q.Below = 128
	}
	for {
		f := q.Format(t)
		if float64(f.Dequantize(f.Min)-f.Scale*0.501) <= lo && float64(f.Dequantize(f.Max)+f.Scale*0.501) >= hi {
			q.Step, q.Below = f.Scale, f.Zero-f.Min
			return
		}
		q.Step *= 1.02
	}
}
