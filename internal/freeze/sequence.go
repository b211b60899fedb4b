package freeze

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/cell"
	"github.com/go-qat/qat/internal/graph"
	"github.com/go-qat/qat/internal/parallel"
	"github.com/go-qat/qat/internal/shapes"
	"github.com/go-qat/qat/quantizers"
)

// An int16Freezer adds the layers of a block that works in int16.
type int16Freezer struct {
	*freezer
	block *graph.Block
	count int
}

// wide returns the op that ends a block of the role [graph.Wide], and its inputs.
func (f *freezer) wide(b *graph.Block, in []*integer.Tensor, out *integer.Tensor) (integer.Op, []*integer.Tensor) {
	w := &int16Freezer{freezer: f, block: b}
	var y *integer.Tensor
	switch op := b.Op.(type) {
	case graph.Gather:
		table := &integer.Lookup{Codes: make([]int16, len(op.Table.Data))}
		for i, v := range op.Table.Data {
			table.Codes[i] = int16(out.Quantize(v))
		}
		return table, in
	case graph.Standardize:
		norm := integer.NewStandardize(in[0].Format, out.Format, out.Channels(), op.Uncentred, op.Epsilon, op.Gain)
		if f.refines(b) && isWide(in[0]) {
			norm.Stretch(in[0].Format, out.Channels())
		}
		return norm, in
	case graph.MatMul:
		y = w.matMul(w.heads(in[0], 1, 1, 0, 2), w.heads(in[1], 1, 1, 0, 2), reach(out)/math.MaxInt16)
	case graph.Attention:
		y = w.attention(op, in, out)
	case graph.Recurrent:
		y = w.recurrent(op, in, out)
	}
	return integer.NewRequantize(y.Format, out.Format), []*integer.Tensor{w.shaped(y, out.Shape...)}
}

// differs returns the table of a comparison, and its input.
func (f *freezer) differs(b *graph.Block, value float32, x, out *integer.Tensor) (integer.Op, []*integer.Tensor, error) {
	if x.Type == integer.Int32 {
		if value != float32(int8(value)) || value == math.MinInt8 {
			return nil, nil, fmt.Errorf("want to compare indices with a whole number within ±127, got %v", value)
		}
		format := quantizers.Format{Scale: 1, Zero: -int32(value), Min: math.MinInt8, Max: math.MaxInt8}
		near := &integer.Tensor{Name: out.Name + "/near", Shape: x.Shape, Format: format}
		x = f.Add(b.Name(), integer.NewRequantize(x.Format, near.Format), near, x)
	}
	code := x.Dequantize(x.Quantize(value))
	return tabulate(graph.Function{F: func(v float32) float32 {
		if v == code {
			return 0
		}
		return 1
	}}, x, out), []*integer.Tensor{x}, nil
}

func reach(t *integer.Tensor) float64 { return float64(t.Reach()) * float64(t.Scale) }

// wideFormat returns the int16 format with a scale.
func wideFormat(scale float32) quantizers.Format {
	return quantizers.Format{Scale: scale, Min: math.MinInt16, Max: math.MaxInt16}
}

func (w *int16Freezer) name() string {
	w.count++
	return fmt.Sprintf("%s/wide%d", w.block.Out.Name, w.count)
}

func (w *int16Freezer) tensor(shape []int, f quantizers.Format) *integer.Tensor {
	return &integer.Tensor{Name: w.name(), Shape: shape, Type: integer.Int16, Format: f}
}

func (w *int16Freezer) like(x *integer.Tensor, shape []int) *integer.Tensor {
	y := x.Like(shape)
	y.Name = w.name()
	return y
}

func (w *int16Freezer) layer(op integer.Op, out *integer.Tensor, in ...*integer.Tensor) *integer.Tensor {
	return w.Add(w.block.Name(), op, out, in...)
}

func (w *int16Freezer) shaped(x *integer.Tensor, shape ...int) *integer.Tensor {
	return w.Reshape(w.name(), x, shape)
}

func (w *int16Freezer) requantize(x *integer.Tensor, f quantizers.Format) *integer.Tensor {
	if x.Type == integer.Int16 && x.Format == f {
		return x
	}
	return w.layer(integer.NewRequantize(x.Format, f), w.tensor(x.Shape, f), x)
}

// transpose reorders the three axes of x.
func (w *int16Freezer) transpose(x *integer.Tensor, order ...int) *integer.Tensor {
	shape := []int{x.Shape[order[0]], x.Shape[order[1]], x.Shape[order[2]]}
	if slices.IsSorted(slices.DeleteFunc(slices.Clone(order), func(axis int) bool { return x.Shape[axis] == 1 })) {
		return w.shaped(x, shape...)
	}
	return w.layer(&integer.Transpose{Order: order}, w.like(x, shape), x)
}

// heads cuts a sequence into positions, heads and channels, and reorders those.
func (w *int16Freezer) heads(x *integer.Tensor, heads int, order ...int) *integer.Tensor {
	return w.transpose(w.shaped(x, x.Shape[0], heads, x.Channels()/heads), order...)
}

// matMul multiplies a and b. The result has the smallest scale, no less than step,
// that a shift alone can reach.
func (w *int16Freezer) matMul(a, b *integer.Tensor, step float64) *integer.Tensor {
	unit := float64(a.Scale) * float64(b.Scale)
	exact := math.Ldexp(unit, max(int(math.Ceil(math.Log2(step/unit))), 0))
	// A multiplier just under a power of two would not round to it in 15 bits.
	scale := float32(exact)
	if float64(scale) > exact {
		scale = math.Nextafter32(scale, 0)
	}
	op := &integer.MatMul{Rescale: quantizers.NewRescale(unit/exact, 15, quantizers.HalfUp)}
	a, b = w.requantize(a, wideFormat(a.Scale)), w.requantize(b, wideFormat(b.Scale))
	return w.layer(op, w.tensor([]int{a.Shape[0], a.Shape[1], b.Shape[1]}, wideFormat(scale)), a, b)
}

func (w *int16Freezer) attention(op graph.Attention, in []*integer.Tensor, out *integer.Tensor) *integer.Tensor {
	q, k := w.heads(in[0], op.Heads, 1, 0, 2), w.heads(in[1], op.Heads, 1, 0, 2)
	// Scores use half of the int16 range, so that a masked score, at the bottom, gets
	// no weight. A step above 0.25 would overflow the softmax of TFLite.
	step := float64(q.Channels()) * reach(q) * reach(k) / (1 << 14)
	scores := w.matMul(q, k, min(max(step, 0x1p-10), 0.25))
	seen := w.visibility(op, in[3:], scores)
	limit := func(x *integer.Tensor) *integer.Tensor {
		return w.layer(&integer.Extremum{Minimum: true}, w.like(x, x.Shape), x, w.requantize(seen, x.Format))
	}
	if seen != nil {
		scores = limit(scores)
	}
	weights := w.layer(w.softmax16(w.block, scores), w.tensor(scores.Shape, integer.Probability16), scores)
	if seen != nil && (op.Blank || len(in) == 3) {
		weights = limit(weights)
	}
	if op.Weights {
		return weights
	}
	return w.transpose(w.matMul(weights, w.heads(in[2], op.Heads, 1, 2, 0), reach(out)/math.MaxInt16), 1, 0, 2)
}

// visibility returns 1 where a query sees a key and else −1, at a scale that saturates
// the scores, or nil if all see all.
func (w *int16Freezer) visibility(op graph.Attention, masks []*integer.Tensor, scores *integer.Tensor) *integer.Tensor {
	var seen *integer.Tensor
	sign := quantizers.Format{Scale: scores.Scale * (1 << 15), Min: -1, Max: 1}
	if op.Causal {
		ramp := func(shape []int, first, stride int32) *integer.Tensor {
			t := w.tensor(shape, wideFormat(sign.Scale))
			for i := range int32(t.Size()) {
				t.Constant = append(t.Constant, first+i*stride)
			}
			return t
		}
		queries, keys := scores.Shape[1], scores.Shape[2]
		sum := &integer.Add{Sum: quantizers.NewSum(sign.Scale, sign.Scale, sign.Scale, 15)}
		// 2 × (query − key) + 1 saturates at ±1.
		visible := w.tensor([]int{1, queries, keys}, sign)
		seen = w.layer(sum, visible, ramp([]int{1, queries, 1}, 1, 2), ramp([]int{1, 1, keys}, 0, -2))
	}
	for _, mask := range masks {
		given := w.tensor(mask.Shape, sign)
		signOf := func(v float32) float32 { return float32(math.Copysign(float64(sign.Scale), float64(v-0.5))) }
		w.layer(tabulate(graph.Function{F: signOf}, mask, given), given, mask)
		if seen == nil {
			return given
		}
		shape, _ := shapes.Broadcast(seen.Shape, given.Shape) // both fit the scores
		seen = w.layer(&integer.Extremum{Minimum: true}, w.tensor(shape, sign), seen, given)
	}
	return seen
}

func (w *int16Freezer) recurrent(source graph.Recurrent, in []*integer.Tensor, out *integer.Tensor) *integer.Tensor {
	op := &integer.Recurrent{Cell: source.Cell, Yield: source.Yield, Masked: source.Masked}
	initial := op.Initial(&integer.Layer{Inputs: in})

	// The sums reach far past where tanh saturates. States that an activation
	// does not bound get room beyond what calibration saw.
	sums, hidden := max(cell.LeastReach, 2*reach(in[0]), 2*reach(out)), 0.0
	f := source.Activation.F
	if max(f(64), -f(-64)) > 2 {
		sums = max(2*sums, 8*reach(out))
	}
	for state, t := range initial {
		// A state from another cell lies within ±1, though its format goes a little further.
		sums = max(sums, reach(t))
		if state == 0 {
			hidden = min(reach(t), float64(cmp.Or(w.block.StartReach, math.MaxFloat32))) / 1.05
		}
	}
	// The states get room beyond what calibration saw, as far as the cell has any.
	const headroom, farthest = 1.5, 1 << 17
	sums = max(sums, min(headroom*float64(w.block.StateReach), farthest))
	op.SumBits = quantizers.WideBits(cmp.Or(float64(w.block.Limit), sums))
	op.Activation = integer.NewSquash(source.Activation.Name, source.Activation.F, op.SumBits, hidden)
	op.Gate = integer.NewSquash(source.Gate.Name, source.Gate.F, op.SumBits, 0)

	state := op.Format(cell.Hidden)
	op.Weights = foldWeights(w.block, quantizers.Wide, state, op.Format(cell.Sum), new(parallel.Scratch))
	op.Channels = slices.Repeat(op.Channels, op.Cell.Gates())
	op.Bias = make([]int64, len(op.Channels))
	if source.Bias != nil {
		for c, bias := range source.Bias.Data {
			op.Bias[c] = int64(math.Round(float64(bias) / (float64(state.Scale) * op.Channels[c].Step())))
		}
	}

	inputs, code := []*integer.Tensor{w.requantize(in[0], op.Format(cell.Sum))}, op.Equations().Code
	if op.Masked {
		inputs = append(inputs, w.requantize(in[1], op.Format(cell.Flag).Clamp(0, 1)))
	}
	for state, t := range initial {
		inputs = append(inputs, w.requantize(t, op.Format(code[state].Scale)))
	}
	return w.layer(op, w.tensor(out.Shape, op.Format(code[op.Yield.State()].Scale)), inputs...)
}
