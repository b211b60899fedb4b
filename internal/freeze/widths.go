package freeze

import (
	"fmt"
	"math"
	"slices"

	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/graph"
	"github.com/go-qat/qat/quantizers"
)

func isWide(t *integer.Tensor) bool { return t.Type == integer.Int16 }

// widen returns the operands and the result of a block's layer. Where it mixes bytes with
// int16, all are int16: a byte keeps its scale there, so that the layer rounds only once.
func (f *freezer) widen(
	b *graph.Block, in []*integer.Tensor, out *integer.Tensor,
) ([]*integer.Tensor, *integer.Tensor) {
	if function, ok := b.Op.(graph.Function); ok && f.refines(b) && isWide(in[0]) && !isWide(out) {
		// Between knots of whole bytes, a line would be up to a code off.
		result := wideTwin(out, b.Out.Name+"/wide")
		result.Format = wideFormat(out.Scale / 128)
		if function.Name == "sigmoid" || function.Name == "tanh" {
			result.Format = quantizers.WideFormat(15)
		}
		return in, result
	}
	if sumsAlike(b) {
		return f.alike(b, in, out)
	}
	_, softmax := b.Op.(graph.Softmax)
	_, standardizes := b.Op.(graph.Standardize)
	uniform := b.Folds() || b.Op.Role() == graph.Combining || softmax || standardizes
	if !uniform || !isWide(out) && !slices.ContainsFunc(in, isWide) {
		return in, out
	}
	for i, x := range in {
		if !isWide(x) {
			y := wideTwin(x, fmt.Sprintf("%s/operand%d", b.Out.Name, i))
			in[i] = f.Add(b.Name(), integer.NewRequantize(x.Format, y.Format), y, x)
		}
	}
	if !isWide(out) {
		out = wideTwin(out, b.Out.Name+"/wide")
		out.Min, out.Max = math.MinInt16, math.MaxInt16
	}
	return in, out
}

// sumsAlike reports whether a block is a sum inside a cell. As in a recurrent layer, its operands
// and its result then have one scale, at which all runtimes add alike.
func sumsAlike(b *graph.Block) bool {
	_, adds := b.Op.(graph.Add)
	return adds && b.Precise && b.Output.Bits == graph.WideBits
}

// alike is [freezer.widen] for such a sum. The scale is the result's, unless an operand reaches much farther.
func (f *freezer) alike(
	b *graph.Block, in []*integer.Tensor, out *integer.Tensor,
) ([]*integer.Tensor, *integer.Tensor) {
	const slack = 1.25
	w, farthest := &int16Freezer{freezer: f, block: b}, max(reach(in[0]), reach(in[1]))
	if farthest > slack*reach(out) {
		out = w.tensor(out.Shape, wideFormat(float32(farthest/math.MaxInt16)))
	}
	return []*integer.Tensor{w.requantize(in[0], out.Format), w.requantize(in[1], out.Format)}, out
}

// wideTwin returns an int16 for the codes of t, less their zero point.
func wideTwin(t *integer.Tensor, name string) *integer.Tensor {
	format := quantizers.Format{Scale: t.Scale, Min: t.Min - t.Zero, Max: t.Max - t.Zero}
	return &integer.Tensor{Name: name, Shape: t.Shape, Type: integer.Int16, Format: format}
}

// refines reports whether a block that works in int16 is frozen in the forms that [graph.Block.Refined] allows.
func (f *freezer) refines(b *graph.Block) bool { return b.Refined && f.target.Rules().WideTensors }

// sum returns a block's sum, and its operands. A difference of int16 adds a negative, since
// TFLite Micro derives the multipliers of a SUB in float32, and other runtimes do not.
func (f *freezer) sum(b *graph.Block, source graph.Add, in []*integer.Tensor) (integer.Op, []*integer.Tensor) {
	op := &integer.Add{Sum: f.Sums[b], Subtract: source.Subtract, Average: source.Average}
	if sumsAlike(b) {
		op.Sum = quantizers.NewSum(in[0].Scale, in[0].Scale, in[0].Scale, 15)
	}
	if op.Subtract && f.refines(b) && isWide(in[1]) {
		w, x := &int16Freezer{freezer: f, block: b}, in[1]
		minusOne := w.perChannel(x, []int32{-1 << 14}, quantizers.WideFormat(14))
		op.Subtract, in[1] = false, w.multiply(x, minusOne, wideFormat(x.Scale))
	}
	return op, in
}

// manyClasses is the length from which the least exponentials of TFLite's softmax add up to over 0.5%.
const manyClasses = 128

// softmax16 returns the softmax of int16 logits.
func (f *freezer) softmax16(b *graph.Block, logits *integer.Tensor) *integer.Softmax16 {
	if f.refines(b) && logits.Channels() >= manyClasses {
		return integer.NewDeepSoftmax16(float64(logits.Scale))
	}
	return integer.NewSoftmax16(float64(logits.Scale))
}
