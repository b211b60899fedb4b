package tflite

import (
	"math"
	"math/bits"

	"github.com/go-qat/qat/convert/tflite/internal/dataflow"
	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/quantizers"
)

// bilinear blends neighbours along each axis in turn, in int16, and rounds once.
// TFLite Micro's weights have 10 fractional bits, of which there is room for 8
// on both axes together: enough to enlarge by 2, 4 or 8.
func (r *reader) bilinear(n *dataflow.Node) {
	narrow, y := r.aligned(n.Inputs[0], n.Outputs[0]), r.result(n)
	if len(narrow.Shape) != 3 || len(y.Shape) != 3 || y.Type != integer.Int8 {
		r.fail("want one int8 image, got %v of shape %v", narrow.Type, narrow.Shape)
		return
	}
	wide := &integer.Tensor{
		Type: integer.Int16, Format: quantizers.Format{Scale: y.Scale, Min: math.MinInt16, Max: math.MaxInt16},
	}
	x := r.mapped(wide.Like(nil), narrow, func(v int64) int64 { return v + int64(narrow.Zero) })
	fractional := 0
	for axis := range 2 {
		sources, weights, used := neighbours(n, x.Shape[axis], y.Shape[axis])
		var terms [2]*integer.Tensor
		for side := range terms {
			factor := wide.Like(with([]int{1, 1, 1}, axis, y.Shape[axis]))
			factor.Name, factor.Constant = r.name, weights[side]
			source := r.taken(x, axis, sources[side])
			terms[side] = r.layer(&integer.Mul{Rescale: unit}, wide.Like(source.Shape), source, factor)
		}
		x, fractional = r.layer(&integer.Add{Sum: plainSum}, wide.Like(terms[0].Shape), terms[:]...), fractional+used
	}
	if fractional > 8 {
		r.fail("can only resize by powers of two, up to 8, got %v to %v", narrow.Shape, y.Shape)
	}
	r.define(n.Outputs[0], r.mapped(y, x, func(v int64) int64 { return away(v, fractional) - int64(y.Zero) }))
}

// neighbours returns the two sources of each position and their weights, which
// have as few fractional bits as will do.
func neighbours(n *dataflow.Node, from, to int) (sources [2][]int, weights [2][]int32, fractional int) {
	const one = 1 << 10
	step := (one*from + to/2) / to
	if n.AlignCorners && to > 1 {
		step = (one*(from-1) + (to-1)/2) / (to - 1)
	}
	present := uint(one)
	for i := range to {
		at := min(max(i*step+count(n.HalfPixel)*(step/2-one/2), 0), (from-1)*one)
		sources[0], sources[1] = append(sources[0], at/one), append(sources[1], (at+one-1)/one)
		weights[0], weights[1] = append(weights[0], int32(one-at%one)), append(weights[1], int32(at%one))
		present |= uint(at % one)
	}
	idle := bits.TrailingZeros(present)
	for _, side := range weights {
		for i := range side {
			side[i] >>= idle
		}
	}
	return sources, weights, 10 - idle
}
