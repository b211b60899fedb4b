package nettest

import (
	"fmt"
	"math"

	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/cell"
	"github.com/go-qat/qat/quantizers"
)

// Sequence returns a valid model of the layers that [Network] leaves out: it
// looks up rows, standardizes them, runs a cell over them, and attends to the
// result. Each stage is an output. Any four seeds in a row have all the cells.
func Sequence(seed int, target quantizers.Target, o Options) *integer.Model {
	m := &integer.Model{Name: fmt.Sprint("sequence", seed), Target: target.Name()}
	b := newBuilder(source(seed, 2), o, target, m)
	b.typ = integer.Int32
	kind := []cell.Kind{cell.Simple, cell.LSTM, cell.GRU, cell.EarlyGRU}[seed%4]
	steps, n, rows := b.between(1, 14), kind.Gates()*(1+b.channels()), b.between(2, 400)
	indices := b.input([]int{steps}, quantizers.Format{Scale: 1, Min: -1, Max: int32(rows)})

	b.narrow()
	f := b.format(-1-b.Float64(), 1+b.Float64(), b.bits())
	x := b.append(&integer.Lookup{Codes: convert[int16](randomCodes(b.Rand, f, rows*n))}, []int{steps, n}, f, indices)
	f = b.format(-3, 3, 8)
	norm := integer.NewStandardize(x.Format, f, n, b.oneIn(3), math.Pow(10, -6*b.Float64()), 1)
	if seed%5 != 0 {
		norm.Stretch(x.Format, n)
	}
	x = b.append(norm, x.Shape, f, x)
	y := b.recurrent(kind, x)
	m.Outputs = []*integer.Tensor{m.Layers[0].Output, x, b.publish(y, -1, 1)}

	b.typ = integer.Int16
	y = b.append(&integer.Reshape{}, []int{1, y.Size() / y.Channels(), y.Channels()}, y.Format, y)
	keys := b.constant([]int{1, b.between(1, 40), y.Channels()}, quantizers.WideFormat(15))
	shape := []int{1, y.Shape[1], keys.Shape[1]}
	shift := quantizers.NewRescale(float64(y.Scale)*0x1p-15/0x1p-11, 15, quantizers.HalfUp)
	y = b.append(&integer.MatMul{Rescale: shift}, shape, quantizers.WideFormat(11), y, keys)
	weights := b.append(integer.NewSoftmax16(float64(y.Scale)), shape, integer.Probability16, y)
	m.Outputs = append(m.Outputs, b.publish(y, -2, 2), b.publish(weights, 0, 2/float64(shape[2])))
	return m
}

func (b *builder) narrow() {
	b.typ = integer.Int8
	if b.Wide {
		b.typ = integer.Int16
	}
}

// publish takes x to the network's own type.
func (b *builder) publish(x *integer.Tensor, lo, hi float64) *integer.Tensor {
	b.narrow()
	return b.requantize(x, b.format(lo, hi, 8))
}

func (b *builder) requantize(x *integer.Tensor, f quantizers.Format) *integer.Tensor {
	return b.append(integer.NewRequantize(x.Format, f), x.Shape, f, x)
}

func (b *builder) squash(usual string, bits int) integer.Squash {
	functions := map[string]func(float64) float64{
		"sigmoid": func(x float64) float64 { return 1 / (1 + math.Exp(-x)) },
		"ramp":    func(x float64) float64 { return min(max(x/5+0.5, 0), 1) },
		"tanh":    math.Tanh,
		"relu":    func(x float64) float64 { return max(x, 0) },
	}
	if b.oneIn(3) {
		usual = map[string]string{"sigmoid": "ramp", "tanh": "relu"}[usual]
	}
	return integer.NewSquash(usual, func(x float32) float32 { return float32(functions[usual](float64(x))) }, bits, 0)
}

func (b *builder) recurrent(kind cell.Kind, x *integer.Tensor) *integer.Tensor {
	op := &integer.Recurrent{
		Cell: kind, Yield: []cell.Yield{cell.Sequence, cell.Sequence, cell.Last}[b.IntN(3)], Masked: b.oneIn(2) && !b.causal,
		SumBits: b.between(6, 10),
	}
	if kind == cell.LSTM && b.oneIn(4) {
		op.Yield = cell.Memory
	}
	op.Gate, op.Activation, op.Bits = b.squash("sigmoid", op.SumBits), b.squash("tanh", op.SumBits), b.bits()
	steps, units, largest := x.Shape[0], x.Channels()/kind.Gates(), int32(1)<<(op.Bits-1)-1
	hidden, sums := op.Format(cell.Hidden), op.Format(cell.Sum)
	op.Codes = convert[int8](randomCodes(b.Rand, quantizers.Format{Min: -largest, Max: largest}, units*x.Channels()))
	for range x.Channels() {
		c := quantizers.Wide.Channel(hidden, sums, (0.5+b.Float64())/float64(largest)/math.Sqrt(float64(units)), largest)
		op.Channels = append(op.Channels, c)
		op.Bias = append(op.Bias, int64(b.NormFloat64()/4/c.Step()/float64(hidden.Scale)))
	}

	// extra adds an input, and returns it in one of the cell's formats.
	extra := func(size int, from, to quantizers.Format) *integer.Tensor {
		b.narrow()
		source := b.input
		if b.causal {
			source = b.constant
		}
		t := source([]int{size}, from)
		b.typ = integer.Int16
		return b.requantize(t, to)
	}
	b.typ = integer.Int16
	inputs, code := []*integer.Tensor{b.requantize(x, sums)}, op.Equations().Code
	if op.Masked {
		inputs = append(inputs, extra(steps, b.format(0, 1, 8), op.Format(cell.Flag).Clamp(0, 1)))
	}
	for state := range kind.States() * b.IntN(2) {
		inputs = append(inputs, extra(units, b.format(-1, 1, 8), op.Format(code[state].Scale)))
	}
	shape := []int{units}
	if op.Yield == cell.Sequence {
		shape = []int{steps, units}
	}
	return b.append(op, shape, op.Format(code[op.Yield.State()].Scale), inputs...)
}
