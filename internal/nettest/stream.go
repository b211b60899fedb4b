package nettest

import (
	"fmt"
	"slices"

	"gorgonia.org/tensor"

	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/cell"
	"github.com/go-qat/qat/internal/shapes"
	"github.com/go-qat/qat/quantizers"
)

// Causal returns a valid model of whole windows that can stream. Time is the first axis of its inputs.
// Any five seeds in a row have all the heads. Of the options it heeds only Wide.
func Causal(seed int, target quantizers.Target, o Options) *integer.Model {
	m := &integer.Model{Name: fmt.Sprint("causal", seed), Target: target.Name()}
	b := newBuilder(source(seed, 3), o, target, m)
	b.causal = true
	b.narrow()
	x := b.input([]int{b.between(12, 60), b.between(1, 4), b.between(1, 6)}, b.format(-1-b.Float64(), 2, 8))
	draws := []func(*integer.Tensor) *integer.Tensor{
		b.conv, b.conv, b.conv, b.pool, b.dense, b.table, b.residual, b.residual, b.lead, b.resample, b.regroup,
		b.distributed,
	}
	for steps := 2 + seed%4; steps > 0; {
		before := *m
		y := draws[b.IntN(len(draws))](x)
		if y == nil || y.Shape[0] < 2 {
			*m = before
			continue
		}
		x, steps = y, steps-1
	}
	heads := []func(*integer.Tensor) *integer.Tensor{b.steps, b.flattened, b.pooled, b.lastStep, b.cell}
	m.Outputs = []*integer.Tensor{heads[seed%len(heads)](x)}
	if b.oneIn(3) {
		m.Outputs = append(m.Outputs, b.steps(x))
	}
	return m
}

// crop returns n steps of x, from the first on.
func (b *builder) crop(x *integer.Tensor, first, n, stride int) *integer.Tensor {
	op := new(integer.Take)
	for i := range n {
		op.Indices = append(op.Indices, first+i*stride)
	}
	return b.move(op, shapes.Take(*op), x)
}

// residual adds x to a convolution of it along time. That is valid, causal, or
// padded on both sides and then cut short, as PyTorch's users make it causal.
func (b *builder) residual(x *integer.Tensor) *integer.Tensor {
	w := shapes.Point
	w.Size[0], w.Dilation[0] = b.between(2, 3), b.between(1, 4)
	margin, steps, n := w.Span(0)-1, x.Shape[0], x.Channels()
	w.Pad[0] = [][2]int{{}, {margin, 0}, {margin, margin}}[b.IntN(3)]
	out, err := w.Output(steps, x.Shape[1])
	if err != nil {
		return nil
	}
	f := b.weightedFormat()
	op := &integer.Conv{Window: w, Groups: 1, Weights: b.weights(x, f, w.Taps(), 1, n, false)}
	y := b.try(op, []int{out[0], out[1], n}, f, x)
	switch {
	case y == nil:
	case out[0] > steps:
		y = b.crop(y, 0, steps, 1)
	case out[0] < steps:
		x = b.crop(x, b.between(0, margin), out[0], 1)
	}
	if x == nil || y == nil {
		return nil
	}
	return b.sum(x, y, x.Shape)
}

// lead pads the start, and then uses up that padding in two valid convolutions.
func (b *builder) lead(x *integer.Tensor) *integer.Tensor {
	pad := &integer.Pad{Amounts: [][2]int{{3, 0}, {b.IntN(2), 0}, {}}}
	x = b.move(pad, shapes.Pad(*pad), x)
	for _, taps := range []int{2, 3} {
		if x == nil {
			return nil
		}
		w, f, n := shapes.Point, b.weightedFormat(), b.between(1, 6)
		w.Size[0] = taps
		op := &integer.Conv{Window: w, Groups: 1, Weights: b.weights(x, f, taps, 1, n, false)}
		x = b.try(op, []int{x.Shape[0] - taps + 1, x.Shape[1], n}, f, x)
	}
	return x
}

// resample skips steps, or repeats them.
func (b *builder) resample(x *integer.Tensor) *integer.Tensor {
	if b.oneIn(2) {
		return b.crop(x, b.IntN(2), x.Shape[0]/2, 2)
	}
	op := new(integer.Take)
	for i := range 2 * x.Shape[0] {
		op.Indices = append(op.Indices, i/2)
	}
	return b.move(op, shapes.Take(*op), x)
}

// regroup joins pairs of steps, and passes through a layout with time on another axis.
func (b *builder) regroup(x *integer.Tensor) *integer.Tensor {
	if x.Shape[0]%2 == 0 {
		x = b.try(&integer.Reshape{}, []int{x.Shape[0] / 2, 2 * x.Shape[1], x.Channels()}, x.Format, x)
	}
	swap := &integer.Transpose{Order: []int{1, 0, 2}}
	for _, time := range []int{1, 0} {
		if x == nil || x.Shape[1-time] < 2 {
			return nil
		}
		x, b.time = b.move(swap, shapes.Transpose(*swap), x), time
		if x != nil && time == 1 {
			x = b.conv(x)
		}
		b.time = 0
	}
	return x
}

// distributed repeats a table on each step alone, as TimeDistributed does.
func (b *builder) distributed(x *integer.Tensor) *integer.Tensor {
	const mostSteps = 20
	if x.Shape[0] > mostSteps {
		return nil
	}
	y := b.table(x)
	if y == nil {
		return nil
	}
	whole, step := b.model.Layers[len(b.model.Layers)-1], []int{1, x.Shape[1], x.Channels()}
	b.model.Layers = b.model.Layers[:len(b.model.Layers)-1]
	var parts []*integer.Tensor
	for i := range x.Shape[0] {
		row := b.append(&integer.Take{Indices: []int{i}}, step, x.Format, x)
		parts = append(parts, b.append(whole.Op, step, y.Format, row))
	}
	joined := b.append(&integer.Concat{}, y.Shape, y.Format, parts...)
	b.trial[joined] = b.trial[y]
	return joined
}

func (b *builder) steps(x *integer.Tensor) *integer.Tensor {
	b.typ = x.Type
	return b.append(&integer.Reshape{}, []int{x.Shape[0], x.Size() / x.Shape[0]}, x.Format, x)
}

// viewed returns x in another shape, with its codes on the trial batch.
func (b *builder) viewed(x *integer.Tensor, shape ...int) *integer.Tensor {
	y := b.append(&integer.Reshape{}, shape, x.Format, x)
	batch := append([]int{trialBatch}, shape...)
	b.trial[y] = tensor.New(tensor.WithShape(batch...), tensor.WithBacking(b.trial[x].Data()))
	return y
}

// projected is [builder.project] for a layer that must be kept.
func (b *builder) projected(x *integer.Tensor, n int) *integer.Tensor {
	f, shape := b.weightedFormat(), slices.Clone(x.Shape)
	shape[len(shape)-1] = n
	return b.append(&integer.Dense{Weights: b.weights(x, f, 1, 1, n, true)}, shape, f, x)
}

func (b *builder) flattened(x *integer.Tensor) *integer.Tensor {
	return b.projected(b.viewed(x, x.Size()), 4)
}

func (b *builder) pooled(x *integer.Tensor) *integer.Tensor {
	w := shapes.Point
	w.Size = [2]int(x.Shape)
	w.Stride = w.Size
	op := []integer.Op{&integer.MaxPool{Window: w}, &integer.AveragePool{Window: w}}[b.IntN(2)]
	return b.append(op, []int{1, 1, x.Channels()}, x.Format, x)
}

// lastStep compares the last step with an earlier one, which is ready sooner.
func (b *builder) lastStep(x *integer.Tensor) *integer.Tensor {
	shape := []int{1, x.Shape[1], x.Channels()}
	last := b.append(&integer.Take{Indices: []int{x.Shape[0] - 1}}, shape, x.Format, x)
	earlier := b.append(&integer.Take{Indices: []int{b.IntN(x.Shape[0])}}, shape, x.Format, x)
	return b.append(&integer.Extremum{}, shape, x.Format, last, earlier)
}

func (b *builder) cell(x *integer.Tensor) *integer.Tensor {
	kind := []cell.Kind{cell.Simple, cell.LSTM, cell.LSTM, cell.GRU, cell.EarlyGRU}[b.IntN(5)]
	x = b.projected(b.viewed(x, x.Shape[0], x.Size()/x.Shape[0]), kind.Gates()*b.between(1, 6))
	return b.publish(b.recurrent(kind, x), -1, 1)
}

// Streaming returns a valid model that keeps state: that of [Causal], a few frames at a time.
func Streaming(seed int, target quantizers.Target, o Options) *integer.Model {
	m, _, err := Causal(seed, target, o).Streaming(integer.StreamOptions{})
	return must(m, err)
}

// Tangled returns a valid model with each odd kind of state: two that swap, one that takes
// the input, one that is an output, two that share their next value, one that never changes,
// and one that is set to a constant. The outputs show them all.
func Tangled(target quantizers.Target) *integer.Model {
	m := &integer.Model{Name: "tangled", Target: target.Name()}
	b := newBuilder(source(0, 4), Options{}, target, m)
	x := b.input([]int{3}, b.format(-1, 2, 8))
	var kept []*integer.Tensor
	for i := range 8 {
		kept = append(kept, &integer.Tensor{Name: fmt.Sprint("state", i), Shape: x.Shape, Format: x.Format})
	}
	peak := b.append(&integer.Extremum{}, x.Shape, x.Format, x, kept[3])
	least := b.append(&integer.Extremum{Minimum: true}, x.Shape, x.Format, x, kept[2])
	all := b.append(&integer.Concat{}, []int{3 * len(kept)}, x.Format, kept...)
	m.Outputs = []*integer.Tensor{all, peak, kept[2]}
	for i, next := range []*integer.Tensor{
		kept[1], kept[0], x, peak, least, least, kept[6], b.constant(x.Shape, x.Format),
	} {
		initial := randomCodes(b.Rand, x.Format, x.Size())
		m.States = append(m.States, integer.State{Input: kept[i], Output: next, Initial: initial})
	}
	m.States[2].Initial = nil
	return m
}
