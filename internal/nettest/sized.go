package nettest

import (
	"fmt"
	"math"
	"slices"

	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/cell"
	"github.com/go-qat/qat/internal/spectrum"
	"github.com/go-qat/qat/quantizers"
)

// sizedDraws append a layer of each kind to a network, and return its output or nil. Some have several turns.
var sizedDraws = []func(*builder) *integer.Tensor{
	(*builder).sizedConv, (*builder).sizedConv, (*builder).sizedConv, (*builder).sizedConv,
	(*builder).sizedDepthwise, (*builder).sizedDepthwise, (*builder).sizedGroups, (*builder).sizedDense,
	(*builder).sizedDense, (*builder).sizedPool, (*builder).sizedPool, (*builder).sizedRecurrent,
	(*builder).sizedRecurrent, (*builder).sizedMatMul, (*builder).sizedRows, (*builder).sizedRows,
	(*builder).sizedRequantize, (*builder).sizedSpectrogram, (*builder).sizedSpectrogram,
	(*builder).sizedShallow, (*builder).sizedSoftmax16, (*builder).sizedActivation, (*builder).sizedActivation,
	(*builder).sizedWidening, (*builder).sizedGate, (*builder).sizedProjection,
	onImage((*builder).add), onImage((*builder).add), onImage((*builder).mul), onImage((*builder).extremum),
	onImage((*builder).table), onImage((*builder).concat), onImage((*builder).pad),
	onImage((*builder).transpose), onImage((*builder).take),
}

// SizedKinds is the number of seeds in a row for which [Sized] draws every kind of layer.
var SizedKinds = len(sizedDraws)

// Sized returns a valid model of one layer that is about as large as those of a microcontroller's networks,
// for measuring its time. It depends only on the seed.
func Sized(seed int) *integer.Model {
	r := source(seed, 9)
	o := Options{Wide: r.IntN(4) == 0}
	target := quantizers.Targets()[r.IntN(3)]
	for o.Wide && target.MaxActivationBits() < 16 {
		target = quantizers.Targets()[r.IntN(3)]
	}
	small := r.IntN(3) == 0
	for {
		b := newBuilder(r, o, target, &integer.Model{Target: target.Name()})
		b.narrow()
		if sizedDraws[seed%SizedKinds](b) == nil {
			continue
		}
		m := Alone(b.model.Layers[len(b.model.Layers)-1])
		m.Name, m.Small = fmt.Sprint("sized", seed), small
		operands := m.Layers[0].Inputs
		doubled := len(operands) == 2 && operands[0] == operands[1] // which compilers simplify
		if len(m.Inputs) > 0 && !doubled && m.Validate() == nil {
			return m
		}
	}
}

// Alone returns a model of just one layer.
func Alone(l *integer.Layer) *integer.Model {
	m := &integer.Model{Layers: []*integer.Layer{l}, Outputs: []*integer.Tensor{l.Output}}
	for _, x := range l.Inputs {
		if x.Constant == nil && !slices.Contains(m.Inputs, x) {
			m.Inputs = append(m.Inputs, x)
		}
	}
	return m
}

// width returns a number of channels up to most, which half the time is a multiple of 8.
func (b *builder) width(most int) int {
	n := int(math.Round(math.Pow(float64(most), math.Sqrt(b.Float64()))))
	if b.oneIn(2) {
		n = (n + 7) &^ 7
	}
	return n
}

func (b *builder) signal(shape ...int) *integer.Tensor {
	bits := []int{8, 8, 4}[b.IntN(3)]
	return b.input(shape, b.format(-4*b.Float64()*float64(b.IntN(2)), 0.5+4*b.Float64(), bits))
}

// image returns an input of a few hundred pixels at most, which sometimes are one row.
func (b *builder) image(channels int) *integer.Tensor {
	if b.oneIn(5) {
		return b.signal(1, b.between(16, 128), channels)
	}
	return b.signal(b.between(4, 20), b.between(4, 20), channels)
}

func onImage(draw func(*builder, *integer.Tensor) *integer.Tensor) func(*builder) *integer.Tensor {
	return func(b *builder) *integer.Tensor { return draw(b, b.image(b.width(48))) }
}

// convolve appends a convolution of at most a million products.
func (b *builder) convolve(x *integer.Tensor, groups, n int) *integer.Tensor {
	w, out, ok := b.window(x, true)
	if !ok || out[0]*out[1]*n*w.Taps()*x.Channels()/groups > 1<<20 || x.Shape[0] < w.Size[0] {
		return nil
	}
	f := b.weightedFormat()
	op := &integer.Conv{Window: w, Groups: groups, Weights: b.weights(x, f, w.Taps(), groups, n, false)}
	return b.append(op, []int{out[0], out[1], n}, f, x)
}

func (b *builder) sizedConv() *integer.Tensor {
	return b.convolve(b.image(b.width(64)), 1, b.width(64))
}

func (b *builder) sizedDepthwise() *integer.Tensor {
	n := b.width(96)
	return b.convolve(b.image(n), n, n*[]int{1, 1, 1, b.between(2, 4)}[b.IntN(4)])
}

func (b *builder) sizedGroups() *integer.Tensor {
	groups := b.between(2, 8)
	return b.convolve(b.image(groups*b.between(1, 8)), groups, groups*b.between(2, 8))
}

func (b *builder) sizedDense() *integer.Tensor {
	return b.multiply(b.signal([]int{1, 1, b.between(2, 40)}[b.IntN(3)], b.width(400)))
}

// sizedShallow appends a dense layer of fewer inputs than a word holds.
func (b *builder) sizedShallow() *integer.Tensor { return b.multiply(b.signal(1, b.between(1, 3))) }

func (b *builder) multiply(x *integer.Tensor) *integer.Tensor {
	n := b.width(128)
	f := b.weightedFormat()
	op := &integer.Dense{Weights: b.weights(x, f, 1, 1, n, b.oneIn(3))}
	return b.append(op, []int{x.Shape[0], n}, f, x)
}

func (b *builder) sizedPool() *integer.Tensor {
	x := b.image([]int{b.between(1, 7), b.width(64), b.width(64)}[b.IntN(3)])
	if !b.oneIn(4) {
		return b.pool(x)
	}
	whole := integer.Window{Size: [2]int(x.Shape), Stride: [2]int{1, 1}, Dilation: [2]int{1, 1}}
	op := []integer.Op{&integer.MaxPool{Window: whole}, &integer.AveragePool{Window: whole}}[b.IntN(2)]
	return b.append(op, []int{1, 1, x.Channels()}, x.Format, x)
}

func (b *builder) sizedRecurrent() *integer.Tensor {
	kind := []cell.Kind{cell.Simple, cell.LSTM, cell.GRU, cell.EarlyGRU}[b.IntN(4)]
	return b.recurrent(kind, b.signal(b.between(2, 12), kind.Gates()*max(b.width(64), 4)))
}

func (b *builder) sizedMatMul() *integer.Tensor {
	b.typ = integer.Int16
	stack, rows, columns, depth := b.between(1, 3), b.width(32), b.width(32), b.width(64)
	p := b.input([]int{stack, rows, depth}, quantizers.WideFormat(12))
	q := b.input([]int{stack, columns, depth}, quantizers.WideFormat(12))
	op := &integer.MatMul{Rescale: quantizers.NewRescale(math.Exp2(-22+8*b.Float64()), 15, quantizers.HalfUp)}
	return b.append(op, []int{stack, rows, columns}, quantizers.WideFormat(8), p, q)
}

// sizedRows appends a layer that works on rows: a softmax, a normalization or a lookup.
func (b *builder) sizedRows() *integer.Tensor {
	rows, n := b.between(1, 24), max(b.width(96), 2)
	f := b.format(-3, 3, 8)
	switch b.IntN(4) {
	case 0:
		typ := b.typ
		b.typ = integer.Int32
		indices := b.input([]int{rows}, quantizers.Format{Scale: 1, Max: 49})
		b.typ = typ
		op := &integer.Lookup{Codes: convert[int16](randomCodes(b.Rand, f, 50*n))}
		return b.append(op, []int{rows, n}, f, indices)
	case 1:
		return b.softmax(b.signal(rows, n))
	}
	x := b.signal(rows, n)
	op := integer.NewStandardize(x.Format, f, n, b.oneIn(3), 1e-3, 1)
	if b.oneIn(2) {
		op.Stretch(x.Format, n)
	}
	return b.append(op, x.Shape, f, x)
}

// sizedRequantize appends a change of format, and perhaps of type.
func (b *builder) sizedRequantize() *integer.Tensor {
	draw := func() {
		b.Wide = b.target.MaxActivationBits() == 16 && !b.oneIn(3)
		b.narrow()
	}
	draw()
	x := b.signal(b.between(1, 16), b.width(128))
	draw()
	return b.requantize(x, b.format(-4*b.Float64(), 0.5+4*b.Float64(), 8))
}

func (b *builder) sizedSpectrogram() *integer.Tensor {
	size := []int{128, 128, 224, 256, 256, 400, 480, 512, 512, 640}[b.IntN(10)]
	s, reach := b.spectrum(size, b.IntN(7))
	if s.Kernels[0] != nil && size > 128 {
		return nil
	}
	if s.Bands != nil {
		bands := b.between(10, 40)
		s.Bands = spectrum.Mel(bands, size, 8000, 0, 4000)
		if s.Cosines != nil {
			s.Cosines = spectrum.Cosines(b.between(8, bands), bands)
		}
	}
	b.typ = integer.Int16
	x := b.input([]int{size * b.between(6, 12), 1 + b.IntN(4)/3}, quantizers.WideFormat(15))
	f := quantizers.Format{Scale: float32(reach / math.MaxInt16), Min: math.MinInt16, Max: math.MaxInt16}
	op := &integer.Spectrogram{Analysis: *s.Fixed(float64(x.Scale), float64(f.Scale))}
	return b.append(op, must(op.Shape(x.Shape)), f, x)
}
