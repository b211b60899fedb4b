package freeze

import (
	"math"
	"slices"

	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/graph"
	"github.com/go-qat/qat/quantizers"
)

// A feature is what a norm does to one channel of a 16-bit tensor: gain × x + offset.
type feature struct {
	gain, offset float64
	mean         float64 // of x
	varies       bool
}

// normalize brings a 16-bit input to bytes, with a gain and an offset for each
// channel. All its rescales are powers of two, on which every runtime agrees.
func (f *freezer) normalize(b *graph.Block, x, out *integer.Tensor) *integer.Tensor {
	w, features := &int16Freezer{freezer: f, block: b}, make([]feature, x.Channels())
	for c := range features {
		gain, offset := b.Affine(c)
		features[c] = feature{gain, offset, float64(b.Norm.Mean.Data[c]), b.Varies(c)}
	}
	m := newMultiplyAdd(features, x, out)
	if b.Refined && !m.suffices(b, x, out) {
		x = w.centreAndScale(b, features, x, out)
		m = newMultiplyAdd(features, x, out)
	}
	y := w.multiply(x, w.perChannel(x, m.gains, m.gainFormat), m.sumFormat)
	y = w.shift(y, m.offsets)
	return w.layer(integer.NewRequantize(y.Format, out.Format), out, w.shaped(y, out.Shape...))
}

// A multiplyAdd holds the codes of the features' gains and offsets.
type multiplyAdd struct {
	gains, offsets        []int32
	gainFormat, sumFormat quantizers.Format
}

func newMultiplyAdd(features []feature, x, out *integer.Tensor) multiplyAdd {
	steepest, farthest := 0x1p-60, 0.0
	for _, f := range features {
		if f.varies {
			steepest, farthest = max(steepest, math.Abs(f.gain)), max(farthest, math.Abs(f.offset))
		}
	}
	step := x.Scale * float32(math.Exp2(math.Ceil(math.Log2(1.1*(farthest+reach(out))/reach(x)))))
	m := multiplyAdd{gainFormat: quantizers.WideFormat(quantizers.WideBits(steepest * 1.001)), sumFormat: wideFormat(step)}
	for _, f := range features {
		code := int32(0)
		if f.varies {
			code = m.gainFormat.Quantize(float32(f.gain))
		}
		// What the gain lost in rounding is made up for at the channel's mean.
		lost := f.gain - float64(m.gainFormat.Dequantize(code))
		m.gains = append(m.gains, code)
		m.offsets = append(m.offsets, m.sumFormat.Quantize(float32(f.offset+lost*f.mean)))
	}
	return m
}

// suffices reports whether every channel is within half a code of the block's
// function, and no product can overflow 32 bits as it is rescaled.
func (m multiplyAdd) suffices(b *graph.Block, x, out *integer.Tensor) bool {
	step := float64(m.sumFormat.Scale) / float64(out.Scale)
	for c, code := range m.gains {
		frozen := graph.AffineMap{
			Gain:   float64(m.gainFormat.Dequantize(code)) * float64(x.Scale) / float64(out.Scale),
			Offset: float64(m.offsets[c]) * step,
		}
		// The product is rounded too.
		if b.Varies(c) && b.CodeMap(c, x.Format, out.Format).Distance(frozen, x.Format, out.Format)+step/2 > 0.5 {
			return false
		}
	}
	return x.Scale*m.gainFormat.Scale < m.sumFormat.Scale/2
}

// centreAndScale centres each channel of x, and multiplies it by a power of two, until the
// codes that the output tells apart fill an int16. Both are exact. It rewrites the
// features for the result, where their gains are alike and their offsets small.
func (w *int16Freezer) centreAndScale(b *graph.Block, features []feature, x, out *integer.Tensor) *integer.Tensor {
	const largestFactor = 1 << 13
	bottom, top := float64(out.Min-out.Zero), float64(out.Max-out.Zero)
	shifts, factors := make([]int32, len(features)), make([]int32, len(features))
	for c, f := range features {
		exact := b.CodeMap(c, x.Format, out.Format)
		if !f.varies {
			exact = graph.AffineMap{Offset: (f.gain*f.mean + f.offset) / float64(out.Scale)}
		}
		lo, hi := exact.Span(x.Format, out.Format)
		centre := max(math.Round((lo+hi)/2), -math.MaxInt16)
		factor := 1.0
		for factor < largestFactor && 2*factor*((hi-lo)/2+2) <= math.MaxInt16 {
			factor *= 2
		}
		// A gain that crosses the whole output in one code need be no steeper.
		gain := min(max(exact.Gain, bottom-top), top-bottom)
		shifts[c], factors[c] = -int32(centre), int32(factor)
		features[c] = feature{
			gain:   gain / factor * float64(out.Scale) / float64(x.Scale),
			offset: min(max(exact.At(centre), bottom), top) * float64(out.Scale),
			varies: true,
		}
	}
	whole := quantizers.Format{Scale: 1, Min: -largestFactor, Max: largestFactor}
	return w.multiply(w.shift(x, shifts), w.perChannel(x, factors, whole), x.Format)
}

// perChannel returns a constant that broadcasts to x.
func (w *int16Freezer) perChannel(x *integer.Tensor, codes []int32, f quantizers.Format) *integer.Tensor {
	t := w.tensor(append(slices.Repeat([]int{1}, len(x.Shape)-1), len(codes)), f)
	t.Constant = codes
	return t
}

// shift adds a code to each channel.
func (w *int16Freezer) shift(x *integer.Tensor, codes []int32) *integer.Tensor {
	sum := &integer.Add{Sum: quantizers.NewSum(x.Scale, x.Scale, x.Scale, 15)}
	return w.layer(sum, w.tensor(x.Shape, x.Format), x, w.perChannel(x, codes, x.Format))
}

func (w *int16Freezer) multiply(x, factors *integer.Tensor, out quantizers.Format) *integer.Tensor {
	product := &integer.Mul{Rescale: quantizers.NewRescale(float64(x.Scale/out.Scale*factors.Scale), 31, quantizers.Double)}
	return w.layer(product, w.tensor(x.Shape, out), x, factors)
}
