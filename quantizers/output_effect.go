package quantizers

import (
	"math"
	"sort"

	"github.com/go-qat/qat/recorders"
)

// clipPenalty weighs the errors of clipping against those of rounding. They all have one sign, so
// they add up in a reader's sum, and other samples will have more of them.
const clipPenalty = 4

// CalibrateByEffect sets the range, within that of the histogram, whose errors move the model's
// outputs least, if that halves what [OutputQuantizer.Calibrate] leaves: the estimate is a rough
// one. An input or an int16 is clipped only where that gains several bits, as before a logarithm.
func (q *OutputQuantizer) CalibrateByEffect(t Target, h *recorders.Histogram, s *recorders.Sensitivity) {
	q.Calibrate(t, h)
	negative, positive := s.Levels()
	ownCodes := q.Indices > 0 || q.Samples
	if ownCodes || h.Count() < fewValues || float64(h.Max-h.Min) < minRange || q.Fixed && !h.Fractional {
		return
	}
	lo, hi := float64(h.Min), float64(h.Max)
	for value, count := range h.Tails() {
		lo, hi = min(lo, value), max(hi, value)
		if value < 0 {
			negative = extended(negative, -value, count)
		} else {
			positive = extended(positive, value, count)
		}
	}
	cost := func() float64 {
		f := q.Format(t)
		step, bottom, top := float64(f.Scale), float64(f.Dequantize(f.Min)), float64(f.Dequantize(f.Max))
		return effectOf(negative, step, -bottom) + effectOf(positive, step, top)
	}
	plain, plainCost := *q, cost()
	q.search(t, lo, hi, 32, cost)
	if !(cost() < plainCost/2) || (q.Fixed || q.Bits > 8) && 4*q.Step > plain.Step {
		*q = plain
	}
}

// effectOf returns the squared change of the outputs if the values of one sign are rounded to a step,
// and clipped at a limit.
func effectOf(levels []recorders.Level, step, limit float64) (sum float64) {
	inside := sort.Search(len(levels), func(i int) bool { return levels[i].Magnitude > limit })
	for _, l := range levels[:inside] {
		miss := l.Slope * step / math.Sqrt(12)
		if l.Magnitude < step/2 {
			miss = l.Effect
		}
		sum += l.Count * miss * miss
	}
	if inside == len(levels) {
		return sum
	}
	var before recorders.Level
	if inside > 0 {
		before = levels[inside-1]
	}
	next := levels[inside]
	atLimit := before.Effect + (next.Effect-before.Effect)*(limit-before.Magnitude)/(next.Magnitude-before.Magnitude)
	for _, l := range levels[inside:] {
		sum += l.Count * (clipPenalty*(l.Effect-atLimit)*(l.Effect-atLimit) + l.Slope*l.Slope*step*step/12)
	}
	return sum
}

// extended adds values beyond the last level, which matter as those do.
func extended(levels []recorders.Level, magnitude, count float64) []recorders.Level {
	if len(levels) == 0 || magnitude <= levels[len(levels)-1].Magnitude {
		return levels
	}
	last := levels[len(levels)-1]
	effect := last.Effect + (magnitude-last.Magnitude)*last.Slope
	next := recorders.Level{Magnitude: magnitude, Count: count / clipPenalty, Slope: last.Slope, Effect: effect}
	return append(levels, next)
}
