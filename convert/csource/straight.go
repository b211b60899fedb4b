package csource

import (
	"math"
	"sort"

	"github.com/go-qat/qat/integer"
)

// A channel's codes are a staircase over its sums, and many straight lines round down to the same stairs.
// This file looks among them for lines that are cheaper than the layer's own arithmetic:
//
//	y = (((bias + sum) × multiplier >> 32) + offset) >> shift
//
// All channels have one shift, which a saturating instruction does for nothing. A sum can start from
// its bias. There is no factor, and no care for ties.

// A lineSearch is what a kernel asks of the lines.
type lineSearch struct {
	origin int64 // a sum adds up weight × (code − origin)
	base   int32 // the lines give each code less this
	scale  int   // the kernel may hold its sums and offsets times 2^scale
	shift  int   // of all lines
}

// straight returns a requantizer of such lines that gives exactly the layer's codes for every possible input,
// or false if it finds none.
func (w weighted) straight(search lineSearch) (requantizer, bool) {
	ranges, ok := w.channelRanges(search.origin)
	if !ok {
		return requantizer{}, false
	}
	y := w.Output
	q := requantizer{straight: true, low: y.Min, high: y.Max}
	search.shift = maxShift + 8 - 8*y.Type.Bytes() - search.scale
	for _, r := range ranges {
		q.reach = max(q.reach, r.sums.magnitude())
		if r.least != r.most {
			_, exponent := math.Frexp(r.slope())
			search.shift = min(search.shift, -1-exponent)
		}
	}
	if search.shift < 0 {
		return q, false
	}
	for _, r := range ranges {
		line, ok := search.find(r, y.Type)
		if !ok {
			return q, false
		}
		q.channels = append(q.channels, line)
	}
	return q, true
}

// straightened returns the layer with a straight requantizer for the DSP extension, if it has one.
func (t tiled) straightened(scale int) tiled {
	if t.requantizer.straight {
		return t
	}
	q, ok := t.weighted.straight(lineSearch{base: base(t.low, t.high), scale: scale})
	if ok {
		t.requantizer = q
	}
	return t
}

// find returns a line for a channel. An int16 has too many stairs to look at each.
func (s lineSearch) find(r channelRange, t integer.Type) (scaling, bool) {
	switch {
	case r.least == r.most:
		return s.line(channelRange{}, 0, 0, int64(r.least-s.base)<<s.shift)
	case t == integer.Int8:
		return s.throughStairs(r)
	}
	return s.own(r)
}

// halfUp returns the offset that rounds to the nearest code, if the bias is the channel's own.
func (s lineSearch) halfUp(r channelRange) int64 {
	return int64(r.out.Zero-s.base)<<s.shift + 1<<s.shift>>1
}

// line returns the constants, and whether 32 bits hold all that is computed with them.
func (s lineSearch) line(r channelRange, bias, multiplier, offset int64) (scaling, bool) {
	room := int64(math.MaxInt32) >> s.scale
	sums := interval{r.sums.low + bias, r.sums.high + bias}
	ok := sums.magnitude() <= room && max(offset, -offset) <= room/2 && multiplier <= math.MaxInt32
	return scaling{int32(bias), 1, int32(multiplier), int32(offset), int32(s.shift)}, ok
}

// own returns the channel's own line, if it rounds once and its multiplier loses no bit to the shared shift.
func (s lineSearch) own(r channelRange) (scaling, bool) {
	up := 32 + s.shift - r.Rescale.Shift
	multiplier := int64(r.Rescale.Multiplier) * int64(r.Factor)
	exact := up >= 0 || multiplier%(1<<-up) == 0
	if roundsTwice(r.Rescale) || s.shift == 0 || !exact {
		return scaling{}, false
	}
	multiplier = multiplier << max(up, 0) >> max(-up, 0)
	return s.line(r, r.bias, multiplier, s.halfUp(r))
}

// throughStairs returns a line of nearly the channel's slope that steps at the same sums.
func (s lineSearch) throughStairs(r channelRange) (scaling, bool) {
	stairs, nearest := r.stairs(), int64(math.Ceil(math.Ldexp(r.slope(), 32+s.shift)))
	line, ok := s.withIntercept(r, nearest, s.intercepts(r, stairs, nearest))
	if ok {
		return line, true
	}
	// The room for the intercept is concave in the multiplier.
	room := func(multiplier int64) int64 {
		c := s.intercepts(r, stairs, multiplier)
		return c.high - c.low
	}
	const farthest = 1 << 12
	least := max(nearest-farthest, 1)
	roomiest := least + int64(sort.Search(2*farthest, func(i int) bool {
		return room(least+int64(i)) >= room(least+int64(i)+1)
	}))
	roomiest = min(roomiest, math.MaxInt32)
	return s.withIntercept(r, roomiest, s.intercepts(r, stairs, roomiest))
}

// withIntercept returns a line for which bias × multiplier + offset × 2^32 is one of the intercepts.
// Each offset leaves another remainder to the bias.
func (s lineSearch) withIntercept(r channelRange, multiplier int64, intercepts interval) (scaling, bool) {
	const tries = 1 << 14
	for i := 0; i < tries && multiplier > 0 && intercepts.low <= intercepts.high; i++ {
		offset := intercepts.low>>32 + outward(i-1)
		if i == 0 { // evenly spaced stairs may leave no other
			offset = s.halfUp(r)
		}
		bias := floorDiv(intercepts.high-offset<<32, multiplier)
		if bias*multiplier+offset<<32 < intercepts.low {
			continue
		}
		line, ok := s.line(r, bias, multiplier, offset)
		if ok {
			return line, true
		}
	}
	return scaling{}, false
}

// intercepts returns the c for which (sum × multiplier + c) >> (32 + shift) saturates to the channel's codes.
func (s lineSearch) intercepts(r channelRange, stairs []int64, multiplier int64) interval {
	reaching := func(code int32, sum int64) int64 { return int64(code-s.base)<<(32+s.shift) - sum*multiplier }
	c := interval{math.MinInt64, math.MaxInt64}
	if r.least > r.out.Min {
		c.low = reaching(r.least, r.sums.low)
	}
	if r.most < r.out.Max {
		c.high = reaching(r.most+1, r.sums.high) - 1
	}
	for i, sum := range stairs {
		code := r.least + 1 + int32(i)
		c.low, c.high = max(c.low, reaching(code, sum)), min(c.high, reaching(code, sum-1)-1)
	}
	return c
}

func (r channelRange) slope() float64 { return r.Rescale.Real() * float64(r.Factor) }

// stairs returns the least sum that reaches each code above the least.
func (r channelRange) stairs() (sums []int64) {
	run := 1 / r.slope()
	for code := r.least + 1; code <= r.most; code++ {
		guess := int64((float64(code-r.out.Zero)-0.5)*run) - r.bias
		near := interval{max(guess-2, r.sums.low), min(guess+2, r.sums.high)}
		if near.low >= near.high || r.code(near.low) >= code || r.code(near.high) < code {
			near = r.sums
		}
		sums = append(sums, r.firstWith(code, near))
	}
	return sums
}

// firstWith returns the least of some sums that reaches a code, which the greatest does.
func (r channelRange) firstWith(code int32, sums interval) int64 {
	reaches := func(i int) bool { return r.code(sums.low+int64(i)) >= code }
	return sums.low + int64(sort.Search(int(sums.high-sums.low), reaches))
}

// outward returns 0, 1, −1, 2, −2 and so on.
func outward(i int) int64 { return int64((i + 1) / 2 * (i%2*2 - 1)) }

func floorDiv(a, b int64) int64 { return (a - (a%b+b)%b) / b }
