package quantizeml

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/shapes"
	"github.com/go-qat/qat/quantizers"
)

// take picks positions on an axis of v. With single it drops that axis.
func (r *reader) take(v value, axis int, positions []int, single bool) (value, error) {
	op := integer.Take{Axis: axis, Indices: positions}
	shape, err := shapes.Take(op).Shape(v.shape)
	if err != nil {
		return v, err
	}
	t := r.tensor(v)
	if axis == len(shape)-1 && !uniform(t.Scales) || single && len(shape) == 1 {
		return v, errors.New("want another axis than the channels, or one format for all of them")
	}
	t = r.build.Add(r.Name, &op, t.Like(shape), t)
	if single {
		t = r.build.Reshape(r.Name, t, slices.Delete(slices.Clone(shape), axis, axis+1))
	}
	return v.heldIn(t), nil
}

func (r *reader) extract(v value) (value, error) {
	token := 0
	if json.Unmarshal(r.Token, &token) == nil {
		return r.take(v, r.axis(v), []int{token}, true)
	}
	var tokens []int
	if err := json.Unmarshal(r.Token, &tokens); err != nil {
		return v, fmt.Errorf("token: %w", err)
	}
	return r.take(v, r.axis(v), tokens, false)
}

// subsample keeps the last of every Subsample steps.
func (r *reader) subsample(v value) (value, error) {
	n := r.Subsample
	if n < 2 {
		return v, nil
	}
	return r.take(v, 0, each(v.shape[0]/n, func(i int) int { return i*n + n - 1 }), false)
}

// buffered turns a temporal convolution into a pointwise one. It returns the last
// frames side by side, with zeros before the first, and the kernel and groups for them.
func (r *reader) buffered(v value, w *savedWeight) (_ value, _ *savedWeight, groups int, err error) {
	n, depthwise := v.channels(), len(w.Shape) == 2
	taps := len(w.Values) / w.Shape[len(w.Shape)-1]
	if !depthwise {
		taps /= n
	}
	if len(v.shape) != 3 || taps == 0 || depthwise && w.Shape[1] != n {
		return v, w, 0, fmt.Errorf("its kernel of shape %v does not fit frames of shape %v", w.Shape, v.shape)
	}
	frames := append(r.buffers[r.Name], r.tensor(v))
	frames = frames[max(len(frames)-taps, 0):]
	r.buffers[r.Name] = frames
	wide := func(frames int) *integer.Tensor { return v.source.Like([]int{v.shape[0], v.shape[1], frames * n}) }
	t := r.build.Add(r.Name, &integer.Concat{Axis: 2}, wide(len(frames)), frames...)
	missing := taps - len(frames)
	if missing > 0 {
		t = r.build.Add(r.Name, &integer.Pad{Amounts: [][2]int{{}, {}, {missing * n, 0}}}, wide(taps), t)
	}
	if !depthwise {
		return v.heldIn(t), w, 1, nil
	}
	byChannel := each(taps*n, func(i int) int { return i%taps*n + i/taps })
	t = r.build.Add(r.Name, &integer.Take{Axis: 2, Indices: byChannel}, wide(taps), t)
	return v.heldIn(t), &savedWeight{Shape: []int{1, 1, taps, n}, Values: w.Values}, n, nil
}

// recurrent multiplies a complex state by a factor at each step, and adds the input.
// Its products have 31 bits, of
// which QuantizeML's float32 keeps 24, so only an emulator gives its integers.
func (r *reader) recurrent(v value) (value, error) {
	n, c := v.channels(), r.Quant.Output
	factors := [2]*savedWeight{r.weight("A_real"), r.weight("A_imag")}
	oneFormat := c != nil && len(r.weight("range_max").Values) == 1
	if len(v.shape) != 2 || !oneFormat || len(factors[0].Values) != n || len(factors[1].Values) != n {
		return v, fmt.Errorf("want a sequence with a factor for each channel and one output format, got shape %v", v.shape)
	}
	q, err := r.outputQuantizer(c)
	if err != nil {
		return v, err
	}
	var a [2]quantizers.FixedPoint
	for i, w := range factors {
		if a[i], err = binaryWeights(cmp.Or(r.Quant.Factors, &quantizerConfig{Bits: 16}).width(), w.Values, 1); err != nil {
			return v, err
		}
	}
	frac := a[0].FracBits[0]
	if a[1].FracBits[0] != frac {
		return v, errors.New("want one binary point for both parts of its factors")
	}
	if v, err = r.round(r.expand(v, r.buffer()), []int{q.FracBits()[0] + frac}, r.buffer(), 8, r.buffer()); err != nil {
		return v, err
	}
	out := value{shape: []int{v.shape[0], n, 2}, frac: slices.Repeat(q.FracBits(), 2), valueBits: q.ValueBits()}
	t, limit, down := out.newTensor(), float32(int64(1)<<r.buffer()), rescale(1, -frac)
	down.Rounding = quantizers.Float32
	saturate := func(x float32) float32 { return min(max(x, -limit), limit-1) }
	times := func(state int32, a int64) float32 { return saturate(float32(float32(state) * float32(a))) }
	run := func(y, x []int32) {
		for i, input := range x {
			var re, im int32
			if i >= n {
				re, im = y[2*(i-n)], y[2*(i-n)+1]
			}
			byReal, byImag := a[0].Values[i%n], a[1].Values[i%n]
			y[2*i] = t.Saturate(down.Apply(int64(saturate(saturate(times(re, byReal)-times(im, byImag)) + float32(input)))))
			y[2*i+1] = t.Saturate(down.Apply(int64(saturate(times(re, byImag) + times(im, byReal)))))
		}
	}
	step := integer.Step{
		Name: r.Name, Op: "StatefulRecurrent", Shape: out.shape, Bits: q.Bits,
		Weights: 2 * n, WeightBits: a[0].ValueBits + 1, MACs: 2 * t.Size(),
	}
	out.source = r.build.Add(r.Name, &integer.Emulated{Run: run, Steps: []integer.Step{step}}, t, v.source)
	return out, nil
}

// anomalies flags each channel whose mean distance from the truth, in whole
// numbers and rounded down, reaches the threshold.
func (r *reader) anomalies(in []value) (value, error) {
	const valueBits = 15
	sequences := len(in) == 2 && len(in[0].shape) == 2 && slices.Equal(in[0].shape, in[1].shape)
	if !sequences || math.Abs(r.Threshold) > 1<<valueBits {
		return value{}, errors.New("want two sequences of one shape, and a threshold of 16 bits")
	}
	v, err := r.round(r.equalized(in[0]), []int{0}, valueBits, 16, r.Quant.BufferBits)
	if err != nil {
		return v, err
	}
	truth := r.shifted(in[1], in[1].frac, valueBits).source
	subtract := func(a, b *integer.Tensor) *integer.Tensor {
		return r.build.Add(r.Name, &integer.Add{Sum: alignedSum, Subtract: true}, v.newTensor(), a, b)
	}
	misses := r.build.Add(r.Name, &integer.Extremum{}, v.newTensor(), subtract(v.source, truth), subtract(truth, v.source))

	steps, n, w := v.shape[0], v.channels(), shapes.Point
	w.Size[0] = steps
	flags := value{shape: []int{n}, frac: v.frac, valueBits: 1}
	flags = summed(flags, r.build.Reshape(r.Name, misses, []int{steps, 1, n}), channelSum(w, n))
	shapes.Fill(flags.bias, 1-int64(math.Ceil(r.Threshold))*int64(steps))
	return flags.clamp(func(int) (lo, hi int64) { return 0, 1 }), nil
}
