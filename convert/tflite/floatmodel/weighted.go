package floatmodel

import (
	"slices"

	"github.com/go-qat/qat/convert/tflite/internal/dataflow"
	"github.com/go-qat/qat/convert/tflite/internal/schema"
	"github.com/go-qat/qat/layers"
)

// load notes a layer's kernel, of the given rank, and its bias, which may be
// nil. The kernel's first axis becomes its last, as Keras has it.
func (r *reader) load(l layers.Layer, filter, bias *dataflow.Value, rank int) bool {
	stored := r.constant(filter)
	if stored == nil || len(filter.Shape) != rank {
		r.fail("want constant weights of %d axes, got shape %v", rank, filter.Shape)
		return false
	}
	kernel, channels := make([]float32, len(stored)), filter.Shape[0]
	for i, w := range stored {
		depth := len(stored) / channels
		kernel[i%depth*channels+i/depth] = w
	}
	r.weights[l] = [][]float32{kernel, r.constant(bias)}
	return r.err == nil
}

func pair(p [2]int32) []int { return []int{int(p[0]), int(p[1])} }

func padding(n *dataflow.Node) string {
	if n.Valid {
		return "valid"
	}
	return "same"
}

func (r *reader) conv(n *dataflow.Node) {
	x, f, noBias := r.operand(n.Inputs[0]), n.Inputs[1].Shape, n.Input(2) == nil
	if len(f) != 4 || len(x.shape) != 3 {
		r.fail("want one image and a filter of 4 axes, got shapes %v and %v", x.shape, f)
		return
	}
	size, dilation := slices.Clone(f[1:3]), pair(n.Dilation)
	var l layers.Layer = &layers.Conv2D{
		Filters: f[0], Groups: x.shape[2] / f[3], KernelSize: size, Strides: pair(n.Stride), DilationRate: dilation, Padding: padding(n), NoBias: noBias,
	}
	if n.Op == schema.DepthwiseConv2D {
		l = &layers.DepthwiseConv2D{
			DepthMultiplier: f[3] / x.shape[2], KernelSize: size, Strides: pair(n.Stride), DilationRate: dilation, Padding: padding(n), NoBias: noBias,
		}
	}
	if r.load(l, n.Inputs[1], n.Input(2), 4) {
		r.finish(n, l, x)
	}
}

func (r *reader) dense(n *dataflow.Node) {
	l := &layers.Dense{NoBias: n.Input(2) == nil}
	if r.load(l, n.Inputs[1], n.Input(2), 2) {
		shape := slices.Clone(n.Outputs[0].Sample())
		l.Units, shape[len(shape)-1] = n.Inputs[1].Shape[0], n.Inputs[1].Shape[1]
		r.finish(n, l, r.view(r.operand(n.Inputs[0]), shape...))
	}
}

// transposeConv spreads the pixels out among zeros, and convolves them with
// the mirrored filter.
func (r *reader) transposeConv(n *dataflow.Node) {
	in, filter, out := n.Inputs[1], n.Inputs[0], n.Outputs[0]
	l := &layers.Conv2D{NoBias: n.Input(2) == nil}
	if len(in.Shape) != 4 || len(out.Shape) != 4 || min(n.Stride[0], n.Stride[1]) < 1 {
		r.fail("want images and positive strides, got shapes %v and %v with %v", in.Shape, out.Shape, n.Stride)
	}
	if !r.load(l, filter, n.Input(2), 4) {
		return
	}
	l.Filters, l.KernelSize = filter.Shape[0], slices.Clone(filter.Shape[1:3])
	taps := slices.Collect(slices.Chunk(r.weights[l][0], filter.Shape[0]*filter.Shape[3]))
	slices.Reverse(taps)
	r.weights[l][0] = slices.Concat(taps...)

	x, shape := r.operand(in), slices.Clone(in.Shape)
	for axis := 1; axis < 3; axis++ {
		stride, size, length := int(n.Stride[axis-1]), filter.Shape[axis], out.Shape[axis]
		before := size - 1
		if !n.Valid {
			before -= max((length-1)/stride*stride+size-length, 0) / 2
		}
		x = r.padded(r.view(x, dataflow.Size(shape[:axis+1]), 1, dataflow.Size(shape[axis+1:])), 0, stride-1)
		shape[axis] *= stride
		x = r.padded(r.columns(x, shape, axis), before, max(length+size-1-before-shape[axis], 0))
		shape[axis] = length + size - 1
		x = r.taken(x, dataflow.Ramp(0, shape[axis]))
	}
	r.finish(n, l, r.view(x, shape[1:]...))
}

// lstm unrolls an LSTM into dense layers that the steps share.
func (r *reader) lstm(n *dataflow.Node) {
	steps, depth, err := n.Sequence()
	if !r.ok(err) {
		return
	}
	x, units := r.view(r.operand(n.Inputs[0]), steps, depth), n.Outputs[0].Size()/steps
	apply := func(l layers.Layer, inputs ...tensor) tensor { return r.apply(l, []int{1, 1, units}, inputs...) }
	squash := func(name string, x tensor) tensor { return apply(&layers.Activation{Activation: name}, x) }
	var driven [4]tensor
	var recurrent [4]layers.Layer
	for i := range 4 {
		l := &layers.Dense{Units: units}
		recurrent[i] = &layers.Dense{Units: units, NoBias: true}
		r.load(l, n.Inputs[dataflow.LSTMWeights+i], n.Inputs[dataflow.LSTMBiases+i], 2)
		r.load(recurrent[i], n.Inputs[dataflow.LSTMRecurrent+i], nil, 2)
		driven[i] = r.view(r.apply(l, []int{steps, units}, x), 1, steps, units)
	}
	var hidden []tensor
	var cell tensor
	for step := 0; step < steps && r.err == nil; step++ {
		gate := func(i int, function string) tensor {
			sum := r.taken(driven[i], []int{step})
			if step > 0 { // the states start at zero
				sum = apply(&layers.Add{}, sum, apply(recurrent[i], hidden[step-1]))
			}
			return squash(function, sum)
		}
		next := apply(&layers.Multiply{}, gate(0, "sigmoid"), gate(2, "tanh"))
		if step > 0 {
			next = apply(&layers.Add{}, next, apply(&layers.Multiply{}, gate(1, "sigmoid"), cell))
		}
		// A cell grows by less than 1 a step.
		if clip := float64(n.CellClip); clip > 0 && float64(step+1) > clip {
			next = apply(rescaling(clip, nil), squash("hard_tanh", apply(rescaling(1/clip, nil), next)))
		}
		cell, hidden = next, append(hidden, apply(&layers.Multiply{}, gate(3, "sigmoid"), squash("tanh", next)))
	}
	n.Activation = schema.FusedNone // it stood for the tanh above
	r.define(n, n.Outputs[0], r.apply(&layers.Concatenate{Axis: 2}, []int{1, steps, units}, hidden...))
}
