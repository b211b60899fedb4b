package csource

import (
	"math"

	"github.com/go-qat/qat/integer"
)

// A ramp is a table that only rescales its input, as that of a sensor's counts does.
// It takes x to (x × slope + offset) >> rampShift, limited to least..most.
type ramp struct {
	slope, offset int64
	least, most   int32
}

const (
	rampShift = 32
	maxSlope  = 1 << 44 // so that no int16 overflows the product
)

// findRamp returns the ramp that equals a table at every code of x, or nil.
func findRamp(t *integer.Table, x *integer.Tensor) *ramp {
	lo, hi := t.Span(x)
	first, _ := x.Type.Limits()
	codes := t.Codes[lo-first : hi-first+1]
	least, most := codes[0], codes[len(codes)-1]
	// offsets returns those with which a slope gives every code: from lower to upper.
	offsets := func(slope int64) (lower, upper int64) {
		lower, upper = math.MinInt64/2, math.MaxInt64/2
		for i, code := range codes {
			start := int64(code)<<rampShift - (int64(lo)+int64(i))*slope
			if code != least {
				lower = max(lower, start)
			}
			if code != most {
				upper = min(upper, start+1<<rampShift-1)
			}
		}
		return lower, upper
	}
	room := func(slope int64) int64 {
		lower, upper := offsets(slope)
		return upper - lower
	}
	for _, code := range codes {
		if code < least || code > most || least == most {
			return nil
		}
	}
	// The room is concave in the slope, so it is greatest where it stops growing.
	slope := int64(0)
	for step := int64(maxSlope / 2); step > 0; step /= 2 {
		if room(slope+step) > room(slope+step-1) {
			slope += step
		}
	}
	lower, upper := offsets(slope)
	if lower > upper {
		return nil
	}
	return &ramp{slope, lower, least, most}
}
