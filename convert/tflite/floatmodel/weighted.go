package floatmodel

import (
	"slices"

	"github.com/go-qat/qat/convert/internal/importer"
	"github.com/go-qat/qat/convert/tflite/internal/dataflow"
	"github.com/go-qat/qat/convert/tflite/internal/schema"
)

func pair(p [2]int32) []int { return []int{int(p[0]), int(p[1])} }

// window returns the strides and the padding of a node.
func window(n *dataflow.Node) importer.Window {
	w := importer.Window{Strides: pair(n.Stride)}
	if !n.Valid {
		w.Same = importer.After
	}
	return w
}

// convolve applies a kernel that has its filters last. The file does not state the groups.
func (r *reader) convolve(n *dataflow.Node, kernel *importer.Constant) value {
	x, w := r.tensor(n.Inputs[0]), window(n)
	w.Dilations = pair(n.Dilation)
	if r.Err() != nil {
		return x
	}
	groups := n.Inputs[0].Channels() / kernel.Shape[2]
	return r.Conv(x, kernel, r.constant(n.Input(2)).Values, w, groups)
}

// conv reads a kernel of filters, rows, columns and channels.
func (r *reader) conv(n *dataflow.Node) value {
	return r.convolve(n, r.Reorder(r.constant(n.Inputs[1]), 1, 2, 3, 0))
}

// depthwise reads a kernel of one channel, rows, columns and filters.
func (r *reader) depthwise(n *dataflow.Node) value {
	return r.convolve(n, r.Reorder(r.constant(n.Inputs[1]), 1, 2, 0, 3))
}

func (r *reader) conv3D(n *dataflow.Node) value {
	w := window(n)
	w.Strides = append([]int{int(n.DepthStride)}, w.Strides...)
	w.Dilations = append([]int{int(n.DepthDilation)}, pair(n.Dilation)...)
	return r.Conv(r.tensor(n.Inputs[0]), r.constant(n.Inputs[1]), r.constant(n.Input(2)).Values, w, 1)
}

// transposeConvBias names MediaPipe's own transposed convolution.
const transposeConvBias = "Convolution2DTransposeBias"

// transposeConvBias reads that operator, whose options are a C struct of the padding and two strides.
func (r *reader) transposeConvBias(n *dataflow.Node) value {
	const same, valid = 1, 2
	options := schema.Numbers[int32](n.CustomOptions)
	if len(options) != 3 || options[0] != same && options[0] != valid || n.Outputs[0].Loose() {
		r.Fail("want a padding, two strides and a fixed shape, got the options %v", options[:min(len(options), 8)])
		return importer.Placeholder()
	}
	n.Valid, n.Stride = options[0] == valid, [2]int32{options[2], options[1]}
	return r.spread(n, n.Inputs[0], n.Inputs[1])
}

func (r *reader) transposeConv(n *dataflow.Node) value { return r.spread(n, n.Inputs[1], n.Inputs[0]) }

// spread applies a transposed convolution.
func (r *reader) spread(n *dataflow.Node, input, weights *dataflow.Value) value {
	x, kernel := r.tensor(input), r.Reorder(r.constant(weights), 1, 2, 0, 3)
	out := n.Outputs[0].Shape
	if len(out) != 4 || min(n.Stride[0], n.Stride[1]) < 1 {
		r.Fail("want an image and positive strides, got shape %v with %v", out, n.Stride)
	}
	if r.Err() != nil {
		return x
	}
	w, size := importer.Window{Strides: pair(n.Stride), Pads: make([]int, 4)}, out[1:3]
	for i, length := range size {
		if !n.Valid { // the padding of the convolution that this one undoes
			w.Pads[i] = max((length-1)/w.Strides[i]*w.Strides[i]+kernel.Shape[i]-length, 0) / 2
		}
	}
	return r.ConvTranspose(x, kernel, r.constant(n.Input(2)).Values, w, size)
}

// matrix reads weights that have a row for each unit.
func (r *reader) matrix(v *dataflow.Value) *importer.Constant { return r.Reorder(r.constant(v), 1, 0) }

func (r *reader) dense(n *dataflow.Node) value {
	if r.values[n.Inputs[1]].Computed() || r.values[n.Input(2)].Computed() {
		return r.denseOfTensors(n)
	}
	x, w := r.tensor(n.Inputs[0]), r.matrix(n.Inputs[1])
	if r.Err() != nil {
		return x
	}
	rows := slices.Clone(importer.Raise(n.Outputs[0].Shape, 2))
	rows[len(rows)-1] = w.Shape[0]
	if n.Outputs[0].Loose() {
		rows = []int{n.Inputs[0].Size() / w.Shape[0], w.Shape[0]}
		if n.KeepDims {
			rows = n.Inputs[0].Shape
		}
	}
	return r.Dense(r.Reshape(x, rows), w, r.constant(n.Input(2)).Values)
}

// denseOfTensors reads a FULLY_CONNECTED whose weights or bias are computed, as the converter writes a matmul.
func (r *reader) denseOfTensors(n *dataflow.Node) value {
	in, weights := n.Inputs[0], n.Inputs[1]
	if len(weights.Shape) != 2 {
		r.Fail("want a matrix of weights, got shape %v", weights.Shape)
		return importer.Placeholder()
	}
	rows := []int{in.Size() / weights.Shape[1], weights.Shape[1]}
	if n.KeepDims {
		rows = in.Shape
	}
	y := r.Result(r.Product(r.Reshape(r.operand(in), rows), r.Swap(r.operand(weights))))
	if n.Input(2) == nil {
		return y
	}
	return r.Combine(importer.Add, y, r.operand(n.Input(2)))
}

func (r *reader) lstm(n *dataflow.Node) value {
	x := r.tensor(n.Inputs[0])
	steps, depth, err := n.Sequence()
	if !r.OK(err) {
		return x
	}
	var gates [4]importer.Gate
	for i := range gates {
		gates[i] = importer.Gate{
			Kernel:    r.matrix(n.Inputs[dataflow.LSTMWeights+i]),
			Recurrent: r.matrix(n.Inputs[dataflow.LSTMRecurrent+i]),
			Bias:      r.constant(n.Inputs[dataflow.LSTMBiases+i]).Values,
		}
	}
	return r.LSTM(r.Reshape(x, []int{1, steps, depth}), gates, float64(n.CellClip))
}
