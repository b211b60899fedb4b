package quantizeml

import (
	"math"
	"math/bits"
	"slices"

	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/shapes"
	"github.com/go-qat/qat/quantizers"
)

func (w *writer) input(t *integer.Tensor) {
	w.Layer = &integer.Layer{Name: t.Name}
	if len(t.Shape) != 1 && len(t.Shape) != 3 {
		w.notef("Akida takes vectors and images, not shape %v", t.Shape)
	}
	shape := append([]any{nil}, each(len(t.Shape), func(i int) any { return t.Shape[i] })...)
	name := w.add("InputLayer", t.Name, object{"batch_input_shape": shape, "dtype": "float32"}).Name
	w.file.Inputs = append(w.file.Inputs, name)

	// An unsigned input becomes a QFloat, which only convolutions and dense layers
	// take. If another layer reads it, it needs a sign bit.
	valueBits := max(bits.Len64(uint64(t.Reach()-1)), fracBits(t))
	w.isQFloat[t] = t.Min == t.Zero && w.onlyMultiplied(t)
	c := object{"bitwidth": valueBits + 1, "signed": !w.isQFloat[t], "axis": "per-tensor"}
	if w.isQFloat[t] {
		c["bitwidth"] = valueBits
	}
	if t.Min == t.Zero && !w.isCameraInput(t) {
		w.notef("Akida takes an input that is never negative only as 1 or 3 channels into one convolution")
	}
	q := w.add("InputQuantizer", "input_quantizer", c, name)
	q.Weights, w.names[t] = []*savedWeight{scalar("range_min", 0), rangeMax(t, valueBits)}, q.Name
}

func (w *writer) onlyMultiplied(t *integer.Tensor) bool {
	return !slices.ContainsFunc(w.readers[t], func(l *integer.Layer) bool {
		switch l.Op.(type) {
		case *integer.Conv, *integer.Dense:
			return false
		case *integer.Reshape:
			return !w.onlyMultiplied(l.Output)
		}
		return true
	})
}

// isCameraInput reports whether t is what Akida's input stage takes.
func (w *writer) isCameraInput(t *integer.Tensor) bool {
	_, conv := w.soleReader(t).Op.(*integer.Conv)
	return conv && t.Min == t.Zero && (t.Channels() == 1 || t.Channels() == 3) && slices.Contains(w.model.Inputs, t)
}

// inputStage writes a convolution of an image that has no ReLU, such as a
// Rescaling, although Akida's input stage must have one. If a ReLU would change
// the result, that stage splits each pixel x into three parts that fit a signed
// byte and add up to it: the nearest integers to (x−1)/3, x/3 and (x+1)/3.
func (w *writer) inputStage(op *integer.Conv) error {
	l, in, out := *w.Layer, w.Inputs[0], *w.Output
	if slices.Min(op.Codes) >= 0 && slices.Min(op.Bias) >= 0 {
		out.Min = out.Zero
		w.Layer = &integer.Layer{Name: l.Name, Inputs: l.Inputs, Output: &out}
		defer func() { w.names[l.Output] = w.names[&out] }()
		return w.conv(op)
	}
	n, filters := in.Channels(), out.Channels()
	third := quantizers.Channel{Factor: 1, Rescale: quantizers.NewRescale(1.0/3/math.MaxInt8, 8, quantizers.HalfUp)}
	format := quantizers.Format{Scale: max(in.Scale, 0x1p-7), Max: math.MaxInt8}
	parts := &integer.Tensor{Shape: []int{in.Shape[0], in.Shape[1], 3 * n}, Format: format}
	split := &integer.Conv{Window: shapes.Point, Groups: n, Weights: integer.Weights{
		Codes: slices.Repeat([]int8{math.MaxInt8}, 3*n), Bits: 8,
		Bias: slices.Repeat([]int64{-128, 0, 128}, n), Channels: slices.Repeat([]quantizers.Channel{third}, 3*n),
	}}
	w.Layer = &integer.Layer{Name: l.Name + "_thirds", Inputs: l.Inputs, Output: parts}
	if err := w.conv(split); err != nil {
		return err
	}
	joined := *op
	joined.Groups, joined.Codes = 1, nil
	for row := range slices.Chunk(shapes.Ungroup(op.Codes, n/op.Groups, op.Groups, filters), filters) {
		joined.Codes = append(joined.Codes, slices.Repeat(row, 3)...)
	}
	l.Inputs, w.Layer = []*integer.Tensor{parts}, &l
	return w.conv(&joined)
}
