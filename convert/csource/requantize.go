package csource

import (
	"math"
	"slices"

	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/quantizers"
)

// A requantizer turns the sums of a layer of bytes into codes, with one 32-bit multiplication.
// A sum adds up weight × (code − origin), so the input's zero point is in the bias:
//
//	x = bias + (factor × sum << up)
//	y = ((x × multiplier >> 32) + offset) >> shift, limited to the output's range.
//
// The offset holds the rounding and the output's zero point.
type requantizer struct {
	up int
	// ties is set if halves go away from zero, and a negative one can reach the output. Then up
	// is 1, the product is rounded to the nearest, and a negative x takes 1 from the offset.
	ties    bool
	factors bool // some factor is not 1
	// straight is set if the channels are lines of one shift. Then up is 0, and the offsets are less a base.
	straight  bool
	low, high int32
	channels  []scaling
	reach     int64 // no sum that matters is larger in magnitude
}

// A scaling is the constants of one output channel.
type scaling struct{ bias, factor, multiplier, offset, shift int32 }

// An interval is the least and the greatest of some values.
type interval struct{ low, high int64 }

// products returns the range of a sum of the weights' products with values in x.
func (x interval) products(weights []int8) (sum interval) {
	for _, weight := range weights {
		a, b := int64(weight)*x.low, int64(weight)*x.high
		sum.low, sum.high = sum.low+min(a, b), sum.high+max(a, b)
	}
	return sum
}

func (x interval) magnitude() int64 { return max(-x.low, x.high) }

func total(weights []int8) int64 { return interval{1, 1}.products(weights).low }

// codes returns the range of the input's codes, padding included.
func (w weighted) codes() interval {
	x := w.Inputs[0]
	return interval{int64(min(x.Min, x.Zero)), int64(max(x.Max, x.Zero))}
}

// filters returns the weights of each output channel.
func (w weighted) filters() [][]int8 { return slices.Collect(slices.Chunk(w.rows(), w.depth())) }

// requantizer returns the constants that give exactly the layer's codes for every possible input,
// or false if there are none.
func (w weighted) requantizer(origin int64) (requantizer, bool) {
	y := w.Output
	channels, ok := w.channelRanges(origin)
	if !ok || y.Type != integer.Int8 {
		return requantizer{}, false
	}
	q := requantizer{up: 2, low: y.Min, high: y.Max}
	for _, r := range channels {
		if r.least != r.most {
			q.up, q.reach = max(q.up, 33-r.Rescale.Shift), max(q.reach, r.sums.magnitude())
			q.ties = q.ties || roundsTwice(r.Rescale) && r.least < y.Zero
		}
	}
	if q.ties {
		q.up = 1
	}
	// A channel of one or two codes can do without its own multiplier, however small that is.
	for _, r := range channels {
		s, ok := q.scale(r, int64(y.Zero))
		if r.least == r.most && (!ok || r.sums.magnitude() > q.reach) {
			s, ok = scaling{factor: 1, offset: r.least<<2 + 2, shift: 2}, true
		} else if !ok && r.most == r.least+1 {
			s, ok = q.step(r)
		}
		if !ok {
			return q, false
		}
		q.channels, q.factors = append(q.channels, s), q.factors || s.factor != 1
	}
	return q, true
}

// A channelRange is an output channel with the range of its sums, and of the codes that they give.
type channelRange struct {
	quantizers.Channel
	bias        int64
	sums        interval
	least, most int32
	out         quantizers.Format
}

func (r channelRange) code(sum int64) int32 {
	return r.out.Saturate(r.Rescale.Apply(int64(r.Factor) * (r.bias + sum)))
}

// channelRanges returns each output channel, for sums of weight × (code − origin), or false if the layer's
// types or roundings need the general kernels.
func (w weighted) channelRanges(origin int64) (all []channelRange, ok bool) {
	x, y, codes := w.Inputs[0], w.Output, w.codes()
	least, most := x.Type.Limits()
	if x.Type != y.Type || x.Type == integer.Int32 || codes.low < int64(least) || codes.high > int64(most) {
		return nil, false
	}
	for c, filter := range w.filters() {
		if w.Channels[c].Rescale.Rounding == quantizers.Float32 || w.Channels[c].Rescale.Multiplier < 0 {
			return nil, false
		}
		r := channelRange{
			Channel: w.Channels[c],
			bias:    w.Bias[c] + (origin-int64(x.Zero))*total(filter),
			sums:    interval{codes.low - origin, codes.high - origin}.products(filter),
			out:     y.Format,
		}
		if !w.wide() {
			r.Channel = folded(r.Channel)
		}
		r.least, r.most = r.code(r.sums.low), r.code(r.sums.high)
		all = append(all, r)
	}
	return all, true
}

// folded moves as much of a channel's factor and shift into its multiplier as changes no result.
func folded(c quantizers.Channel) quantizers.Channel {
	if roundsTwice(c.Rescale) {
		return c
	}
	c.Rescale.Rounding = quantizers.HalfUp
	product := int64(c.Rescale.Multiplier) * int64(c.Factor)
	if product <= math.MaxInt32 {
		c.Rescale.Multiplier, c.Factor = int32(product), 1
	}
	for c.Rescale.Shift < 32 && c.Rescale.Multiplier < 1<<30 {
		c.Rescale.Multiplier, c.Rescale.Shift = 2*c.Rescale.Multiplier, c.Rescale.Shift+1
	}
	return c
}

// maxShift leaves the offset room for a zero point less any code, beside a product of 30 bits.
const maxShift = 21

// fits reports whether x stays within 32 bits, and what multiplies the sum within 16.
func (q requantizer) fits(factor, bias int64, sums interval) bool {
	limit := int64(math.MaxInt32) >> q.up
	if q.up >= 16 || factor<<q.up > math.MaxInt16 {
		return false
	}
	return factor*(bias+sums.low) >= -limit && factor*(bias+sums.high) <= limit
}

// scale returns the constants for a channel's own multiplier, if they fit.
func (q requantizer) scale(r channelRange, zero int64) (scaling, bool) {
	shift, factor := r.Rescale.Shift+q.up-32, int64(r.Factor)
	roundsAlike := !q.ties || roundsTwice(r.Rescale)
	if !roundsAlike || shift < 1 || shift > maxShift || !q.fits(factor, r.bias, r.sums) {
		return scaling{}, false
	}
	offset := zero<<shift + 1<<(shift-1)
	if roundsTwice(r.Rescale) && !q.ties {
		offset += 1 << (q.up - 2) // the first rounding's half
	}
	bias := int32(factor * r.bias << q.up)
	return scaling{bias, r.Factor, r.Rescale.Multiplier, int32(offset), int32(shift)}, true
}

// step returns the constants for a channel of two codes, which the sign of x tells apart.
func (q requantizer) step(r channelRange) (scaling, bool) {
	first := r.firstWith(r.most, r.sums)
	// With a multiplier of 1, the product's high word is −1 or 0, or else rounds to 0.
	s := scaling{bias: int32(-first << q.up), factor: 1, multiplier: 1, offset: r.most << 2, shift: 2}
	return s, q.fits(1, -first, r.sums)
}

// shared reports whether all channels differ only in their biases.
func (q requantizer) shared() bool {
	return !q.factors && !q.straight && !slices.ContainsFunc(q.channels, func(s scaling) bool {
		s.bias = q.channels[0].bias
		return s != q.channels[0]
	})
}
