package tflite

import (
	"math"
	"slices"

	"github.com/go-qat/qat/convert/tflite/internal/dataflow"
	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/shapes"
	"github.com/go-qat/qat/internal/sigmoid16"
	"github.com/go-qat/qat/quantizers"
)

// lstm unrolls an LSTM into layers on int16, which the steps share. Codes of
// int8 keep their values in the wider type.
func (r *reader) lstm(n *dataflow.Node) {
	steps, depth, err := n.Sequence()
	if !r.ok(err) {
		return
	}
	in, y := r.operand(n.Inputs[0]), r.describe(n.Outputs[0])
	hidden, cell := r.describe(n.Inputs[dataflow.LSTMHidden]), r.describe(n.Inputs[dataflow.LSTMCell])
	units := hidden.Channels()
	if cell.Type != integer.Int16 {
		r.fail("want an int16 cell, got %v", cell.Type)
	}
	linear := &integer.Tensor{
		Type: integer.Int16, Format: quantizers.Format{Scale: 1.0 / 4096, Min: math.MinInt16, Max: math.MaxInt16},
	}
	squashed := linear.Like([]int{1, units})
	squashed.Scale = 1.0 / 32768
	fromInput := r.gates(n, linear, in, dataflow.LSTMWeights, units)
	fromHidden := r.gates(n, linear, hidden, dataflow.LSTMRecurrent, units)
	if !r.spend(3 << 18) {
		return
	}

	// The kernel takes the cell's scale for the nearest power of two.
	doublings := min(max(int(math.Round(math.Log2(float64(cell.Scale))))+12, -30), 30)
	sigmoid := tabulate("sigmoid", squashed, linear, sigmoid16.Logistic(sigmoid16.Stretch{Multiplier: 3}))
	tanhGate := tabulate("tanh", squashed, linear, sigmoid16.Tanh(sigmoid16.Stretch{Multiplier: 3}))
	tanhCell := tabulate("tanh", squashed, linear, sigmoid16.Tanh(sigmoid16.Stretch{
		Multiplier: 3 << max(doublings, 0), Shift: max(-doublings, 0),
	}))
	hidden.Type, hidden.Shape, cell.Shape = integer.Int16, squashed.Shape, squashed.Shape
	clipped := cell.Like(cell.Shape)
	if n.CellClip > 0 {
		clipped.Max = int32(min(float64(n.CellClip)/float64(cell.Scale), math.MaxInt16))
		clipped.Min = -clipped.Max
	}
	times := func(kind, p, q *integer.Tensor) *integer.Tensor {
		return r.layer(&integer.Mul{Rescale: productRescale(p.Scale, q.Scale, kind.Scale)}, kind.Like(kind.Shape), p, q)
	}
	squash := func(f *integer.Table, x *integer.Tensor) *integer.Tensor {
		return r.layer(f, squashed.Like(x.Shape), x)
	}

	x := r.retyped(r.view(in, steps, depth), integer.Int16)
	driven := r.layer(fromInput, linear.Like([]int{steps, 4 * units}), x)
	h, c := r.filled(hidden, hidden.Shape, hidden.Zero), r.filled(cell, cell.Shape, 0)
	var sequence []*integer.Tensor
	for step := 0; step < steps && r.err == nil; step++ {
		recurrent := r.layer(fromHidden, linear.Like([]int{1, 4 * units}), h)
		present := r.taken(driven, 0, []int{step})
		sums := r.layer(&integer.Add{Sum: plainSum}, linear.Like(recurrent.Shape), present, recurrent)
		opened := squash(sigmoid, sums)
		gate := func(x *integer.Tensor, i int) *integer.Tensor { return r.taken(x, 1, dataflow.Ramp(i*units, units)) }
		kept, added := times(cell, gate(opened, 1), c), times(cell, gate(opened, 0), squash(tanhGate, gate(sums, 2)))
		c = r.layer(&integer.Add{Sum: plainSum}, clipped.Like(cell.Shape), kept, added)
		h = times(hidden, gate(opened, 3), squash(tanhCell, c))
		sequence = append(sequence, h)
	}
	if r.err == nil {
		// The output has the hidden state's codes, whatever its own scale.
		all := r.joined(0, sequence...)
		r.define(n.Outputs[0], r.mapped(y, all, func(v int64) int64 { return v + int64(all.Zero-y.Zero) }))
	}
}

// retyped returns the codes of x in another container.
func (r *reader) retyped(x *integer.Tensor, t integer.Type) *integer.Tensor {
	if x.Type == t {
		return x
	}
	return r.mapped(&integer.Tensor{Type: t, Format: x.Format}, x, func(v int64) int64 { return v })
}

// gates returns one dense layer for the four sets of weights from operand first.
func (r *reader) gates(n *dataflow.Node, y, x *integer.Tensor, first, units int) *integer.Dense {
	all := &integer.Dense{Weights: integer.Weights{Bits: 8}}
	for gate := range 4 {
		filter, bias := n.Inputs[first+gate], n.Inputs[dataflow.LSTMBiases+gate]
		if first == dataflow.LSTMRecurrent {
			bias = nil
		}
		if !slices.Equal(filter.Shape, []int{units, x.Channels()}) || len(filter.Scale) != 1 {
			r.fail("want %d×%d weights with one scale, got %v with %d",
				units, x.Channels(), filter.Shape, len(filter.Scale))
		}
		w := r.weights(y, x, filter, bias, 2, 0, x.Type == integer.Int16)
		if r.err != nil {
			return all
		}
		all.Codes = append(all.Codes, shapes.Transposed(w.Codes, units)...)
		all.Bias, all.Channels = append(all.Bias, w.Bias...), append(all.Channels, w.Channels...)
	}
	all.Codes = shapes.Transposed(all.Codes, x.Channels())
	return all
}
