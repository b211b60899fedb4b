package quantizers

import (
	"math"

	"github.com/go-qat/qat/recorders"
)

// Sound lies within ±1, or a little beyond once it has been resampled, and reaches at least leastPeak.
const leastPeak, greatestPeak = 0x1p-9, 1.25

// calibrateSamples makes the codes a microphone's own if the recorded values are those,
// as they are or divided by 2^15. It reports whether they are.
func (q *OutputQuantizer) calibrateSamples(h *recorders.Histogram) bool {
	peak := max(-h.Min, h.Max)
	switch {
	case peak <= greatestPeak && (peak >= leastPeak || peak == 0):
		q.Step = 0x1p-15
	case !h.Fractional && peak <= -math.MinInt16:
		q.Step = 1
	default:
		return false
	}
	q.Below = -math.MinInt16
	return true
}
