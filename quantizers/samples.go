package quantizers

import (
	"math"

	"github.com/go-qat/qat/recorders"
)

// fullCodes is the magnitude of a microphone's loudest int16.
const fullCodes = -math.MinInt16

// overshoot is how many times full scale a sound may reach once it has been resampled or mixed.
const overshoot = 2

// CalibrateSound makes the codes of a quantizer of Samples a microphone's own, given the value of its full
// scale. It reports whether it did, which it does not if that is 0 or the recorded values lie far beyond it.
func (q *OutputQuantizer) CalibrateSound(h *recorders.Histogram, fullScale float32) bool {
	if !q.Samples || fullScale == 0 || max(-h.Min, h.Max) > overshoot*fullScale {
		return false
	}
	q.Step, q.Below = fullScale/fullCodes, fullCodes
	return true
}

// calibrateSignal is [OutputQuantizer.CalibrateSound] for values of an unknown source. It takes
// them for a microphone's if they look like those, as they are or with a full scale of 1.
func (q *OutputQuantizer) calibrateSignal(h *recorders.Histogram) bool {
	const (
		leastPeak = 0x1p-9 // below which too few codes would be in use
		rare      = 1e-4   // the share of the values that may be clipped
	)
	peak := max(-h.Min, h.Max)
	switch {
	case peak > 0 && peak < leastPeak:
		return false
	case peak <= 1:
		return q.CalibrateSound(h, 1)
	case !h.Fractional:
		return peak <= fullCodes && q.CalibrateSound(h, fullCodes)
	}
	beyond := 0.0
	for centre, count := range h.Bins() {
		if math.Abs(centre) > 1 {
			beyond += count
		}
	}
	return beyond <= rare*h.Count() && q.CalibrateSound(h, 1)
}
