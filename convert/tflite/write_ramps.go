package tflite

import (
	"math"

	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/quantizers"
)

// An Ethos-U has no operator for a table. But a table is a polyline, rounded, and
// a polyline is a sum of ramps max(x − knot, 0), which two convolutions compute.

// maxRamps bounds the memory, which is so many times that of the table's input.
const maxRamps = 256

// A rampSum is start plus the sum of its ramps, each times its weight.
type rampSum struct {
	divisor, start int
	knots          []int // counted from the first code
	weights        []int8
}

// fit returns a sum that, over the divisor, rounds to the codes by any rule.
// Each segment takes the slope with which it goes the farthest.
func fit(codes []int32, divisor int) rampSum {
	p := rampSum{divisor: divisor, start: divisor * int(codes[0])}
	slack := divisor/2 - 2 // a double rounding moves a threshold by up to 1
	for at, value, slope := 0, p.start, 0; at < len(codes)-1; {
		lo, hi, end := math.MinInt, math.MaxInt, at
		for ; end < len(codes)-1; end++ {
			rise, run := float64(divisor*int(codes[end+1])-value), float64(end+1-at)
			l := max(lo, int(math.Ceil((rise-float64(slack))/run)))
			h := min(hi, int(math.Floor((rise+float64(slack))/run)))
			if l > h {
				break
			}
			lo, hi = l, h
		}
		next := min(max(slope, lo), hi)
		for slope != next {
			weight := min(max(next-slope, -math.MaxInt8), math.MaxInt8)
			p.knots, p.weights, slope = append(p.knots, at), append(p.weights, int8(weight)), slope+weight
		}
		at, value = end, value+slope*(end-at)
	}
	if p.knots == nil {
		p.knots, p.weights = []int{0}, []int8{0}
	}
	return p
}

// ramps writes a table of int8 as two convolutions, and reports whether it could.
// The codes are those for x.Min and on.
func (b *builder) ramps(y, x *integer.Tensor, codes []int32) bool {
	p := fit(codes, 8)
	for divisor := 16; divisor <= 512; divisor *= 2 {
		other := fit(codes, divisor)
		if len(other.knots) < len(p.knots) {
			p = other
		}
	}
	if len(p.knots) > maxRamps {
		return false
	}
	channel := func(scale, out float32) quantizers.Channel {
		return quantizers.Channel{Factor: 1, Scale: scale, Rescale: productRescale(x.Scale, scale, out)}
	}
	first := &integer.Conv{Window: point, Groups: 1, Weights: integer.Weights{Bits: 8}}
	for _, knot := range p.knots {
		first.Codes, first.Channels = append(first.Codes, 1), append(first.Channels, channel(1, x.Scale))
		first.Bias = append(first.Bias, int64(x.Zero-x.Min)-int64(knot))
	}
	second := &integer.Conv{Window: point, Groups: 1, Weights: integer.Weights{
		Codes: p.weights, Bits: 8, Bias: []int64{int64(p.start - p.divisor*int(y.Zero))},
		Channels: []quantizers.Channel{channel(y.Scale/x.Scale/float32(p.divisor), y.Scale)},
	}}
	// Many rows let the NPU hold only a few of them at a time.
	rows := x.Size() / x.Channels()
	if len(x.Shape) > 2 && x.Size()/x.Shape[0] < 1<<16 {
		rows = x.Shape[0]
	}
	image := b.view(x, rows, x.Size()/rows, 1)
	risen, result := whole(x.Like(with(image.Shape, 2, len(p.knots)))), whole(y.Like(image.Shape))
	risen.Zero, result.Name = math.MinInt8, y.Name
	if b.conv(risen, image, first) != nil || b.conv(result, risen, second) != nil {
		return false
	}
	b.reshape(y, result)
	return true
}
