package tflite

import (
	"slices"

	"github.com/go-qat/qat/convert/tflite/internal/dataflow"
	"github.com/go-qat/qat/convert/tflite/internal/schema"
	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/shapes"
)

// kernels is a set of the implementations that run a .tflite file.
type kernels int

const (
	microReference kernels = 1 << iota
	cmsisNN                // its plain, DSP and Helium paths
	espNN                  // its C paths
	micro2024              // September's, with its own kernels and its day's CMSIS-NN and ESP-NN
	arduino
	liteDefault
	liteReference
	vela // the compiler for Ethos-U55, which places operators and runs none

	everyMicro = microReference | cmsisNN | espNN | micro2024 | arduino
	everyLite  = liteDefault | liteReference
)

// A rule names a form of operator that some kernels refuse or compute otherwise.
// [Write] avoids them all, but where its target has no other form for a layer.
type rule struct {
	form   string
	fails  kernels
	source string // a file of TFLite Micro, CMSIS-NN, ESP-NN or Vela
	is     func(n node) bool
}

// A node is an operator, with its first input and output.
type node struct {
	*dataflow.Node
	x, y    *dataflow.Value
	padded  bool // x comes from a PAD
	guarded bool // it is part of what [builder.guardedSoftmax] writes
}

func (n node) of(t schema.Type, ops ...schema.Builtin) bool { return n.x.Type == t && n.any(ops...) }
func (n node) any(ops ...schema.Builtin) bool               { return slices.Contains(ops, n.Op) }
func (n node) packed() bool                                 { return hasType(n.Inputs, schema.Int4) }
func (n node) classes() int                                 { return n.x.Shape[len(n.x.Shape)-1] }

// window returns that of a convolution, with its padding.
func (n node) window() integer.Window { return windowOf(n.Node, n.x.Shape[1:], n.Inputs[1].Shape[1:]) }

// codes describes an operand with all the codes of its type.
func (node) codes(v *dataflow.Value) *integer.Tensor { return new(reader).describe(v) }

var rules = []rule{
	{"a dense layer with a scale for each channel", cmsisNN | espNN | micro2024 | arduino,
		"cmsis_nn/fully_connected.cc, esp_nn/fully_connected.cc",
		func(n node) bool { return n.Op == schema.FullyConnected && len(n.Inputs[1].Scale) > 1 }},
	{"a dense layer of more than two axes", cmsisNN | micro2024 | arduino, "cmsis_nn/fully_connected.cc",
		func(n node) bool { return n.Op == schema.FullyConnected && len(n.y.Shape) > 2 }},
	{"a multiplier that gives other codes if derived in float32", everyMicro,
		"kernel_util.cc, sub_common.cc, hard_swish_common.cc",
		func(n node) bool {
			switch n.Op {
			case schema.FullyConnected:
				return !denseKeeps(n.codes(n.y), n.codes(n.x), n.Inputs[1].Scale[0])
			case schema.Sub:
				return n.x.Type != schema.Int32 && !differenceKeeps(n.codes(n.y), n.codes(n.x), n.codes(n.Inputs[1]))
			}
			return n.Op == schema.HardSwish && !hardSwishKeeps(n.codes(n.y), n.codes(n.x))
		}},
	{"a multiplier of 128 or more on sums of int16", everyMicro, "internal/common.cc",
		func(n node) bool {
			return n.of(schema.Int16, schema.Conv2D, schema.DepthwiseConv2D, schema.BatchMatMul) &&
				productRescale(n.x.Scale[0], slices.Max(n.Inputs[1].Scale), n.y.Scale[0]).Real() >= wideMultiplierLimit
		}},
	{"a grouped convolution", cmsisNN | espNN | micro2024 | arduino,
		"arm_convolve_s4.c, arm_convolve_s16.c, esp_nn/conv.cc",
		func(n node) bool { return n.Op == schema.Conv2D && n.x.Shape[3] != n.Inputs[1].Shape[3] }},
	{"a depthwise convolution of int4", cmsisNN | micro2024, "arm_depthwise_conv_s4.c, arm_depthwise_conv_s4_opt.c",
		func(n node) bool { return n.Op == schema.DepthwiseConv2D && n.packed() }},
	{"a strided or int4 convolution along one row, unless its windows fit the row", cmsisNN | micro2024,
		"arm_convolve_1_x_n_s8.c, arm_convolve_1_x_n_s4.c",
		func(n node) bool {
			return n.of(schema.Int8, schema.Conv2D) && missesRow(n.window(), n.x.Shape[1:], n.packed())
		}},
	{"a convolution padded on both sides, and more at the end", espNN, "esp_nn_conv_esp32s3.c",
		func(n node) bool {
			return n.of(schema.Int8, schema.Conv2D) && !n.packed() && lopsided(n.window(), n.x.Shape[3])
		}},
	{"an axis or a filter of over 65,535 codes", cmsisNN | espNN | micro2024 | arduino,
		"arm_convolve_s8.c, esp_nn_conv_opt.c",
		func(n node) bool {
			const most = 1<<16 - 1
			if n.any(schema.Conv2D, schema.FullyConnected) && shapes.Size(n.Inputs[1].Shape[1:]) > most {
				return true
			}
			return n.any(schema.Conv2D, schema.DepthwiseConv2D, schema.FullyConnected, schema.MaxPool2D,
				schema.AveragePool2D) &&
				slices.Max(slices.Concat(n.x.Shape, n.y.Shape)) > most
		}},
	{"five axes, but for a reshape or an edge", cmsisNN | micro2024 | arduino,
		"cmsis_nn/maximum_minimum.cc, cmsis_nn/transpose.cc",
		func(n node) bool {
			return len(n.y.Shape) > 4 && !n.any(schema.Reshape, schema.Quantize, schema.Dequantize)
		}},
	{"a maximum or minimum with one code for each row of an image", cmsisNN, "arm_maximum_s8.c, arm_minimum_s8.c",
		func(n node) bool {
			return n.of(schema.Int8, schema.Maximum, schema.Minimum) && spreadsRows(n.x.Shape, n.Inputs[1].Shape)
		}},
	{"a transpose that moves nothing, or that swaps over 9,362 channels with the columns", cmsisNN, "arm_transpose_s8.c",
		func(n node) bool {
			order := n.Input(1).Integers()
			return n.of(schema.Int8, schema.Transpose) && len(order) == 4 && order[0] == 0 && order[1] == 1 &&
				(order[2] == 2 || n.x.Shape[3] > 65535/7)
		}},
	{"a transpose of int16", micro2024 | arduino, "transpose.cc",
		func(n node) bool { return n.of(schema.Int16, schema.Transpose) }},
	{"a transpose of int32", everyMicro, "transpose.cc",
		func(n node) bool { return n.of(schema.Int32, schema.Transpose) }},
	{"a maximum or minimum of int16", arduino, "maximum_minimum.cc",
		func(n node) bool { return n.of(schema.Int16, schema.Maximum, schema.Minimum) }},
	{"a subtraction of int32", micro2024 | arduino, "sub.cc",
		func(n node) bool { return n.of(schema.Int32, schema.Sub) }},
	{"a sum or quotient of int32, as in a normalization, attention or a function of int16", arduino,
		"cmsis_nn/add.cc, div.cc",
		func(n node) bool { return n.of(schema.Int32, schema.Add, schema.Div) }},
	{"a product of matrices", micro2024 | arduino | vela, "cmsis_nn/batch_matmul.cc, SUPPORTED_OPS.md",
		func(n node) bool { return n.Op == schema.BatchMatMul }},
	{"a sum of int16 at unlike scales", liteDefault, "measured",
		func(n node) bool {
			return n.of(schema.Int16, schema.Add, schema.Sub) &&
				(n.x.Scale[0] != n.y.Scale[0] || n.Inputs[1].Scale[0] != n.y.Scale[0])
		}},
	{"a tensor times itself", liteDefault, "measured",
		func(n node) bool { return n.of(schema.Int8, schema.Mul) && n.x == n.Inputs[1] }},

	{"a softmax of 512 classes or more, which may be flat", everyMicro | liteReference, "reference/softmax.h",
		func(n node) bool {
			return n.of(schema.Int8, schema.Softmax) && n.classes() >= flatClasses && !n.guarded
		}},
	{"a softmax of more classes than its second axis is long", espNN | micro2024, "esp_nn/softmax.cc",
		func(n node) bool { return n.of(schema.Int8, schema.Softmax) && n.x.Shape[1] < n.classes() }},
	{"a softmax of int16", cmsisNN | micro2024 | arduino | everyLite, "arm_softmax_s16.c",
		func(n node) bool { return n.of(schema.Int16, schema.Softmax) }},
	{softmaxForm, liteDefault, "measured", func(n node) bool { return n.of(schema.Int8, schema.Softmax) }},

	{packedForm, vela, "tflite_reader.cpp", node.packed},
	{"a depthwise stride over 3", vela, "SUPPORTED_OPS.md",
		func(n node) bool { return n.Op == schema.DepthwiseConv2D && max(n.Stride[0], n.Stride[1]) > npuStride }},
	{"a stride over 3 with padding or dilation", vela, "SUPPORTED_OPS.md",
		func(n node) bool {
			return max(n.Stride[0], n.Stride[1]) > npuStride && (!n.Valid || max(n.Dilation[0], n.Dilation[1]) > 1)
		}},
	{"a stride over 3 right after a padding", vela, "graphir_optimiser.cpp",
		func(n node) bool {
			return n.Op == schema.Conv2D && max(n.Stride[0], n.Stride[1]) > npuStride && n.padded
		}},
	{"an upsampling other than by 2, 4 or 8 on both axes", vela, "SUPPORTED_OPS.md",
		func(n node) bool {
			return n.Op == schema.ResizeNearestNeighbor && !enlarges(n.y.Shape[1:], n.x.Shape[1:])
		}},
	{"a slice that goes backwards, or skips channels", vela, "SUPPORTED_OPS.md",
		func(n node) bool {
			strides := n.Input(3).Integers()
			return n.Op == schema.StridedSlice && (slices.Min(strides) < 0 || strides[len(strides)-1] > 1)
		}},
	{"a cast or a gather", vela, "SUPPORTED_OPS.md", func(n node) bool { return n.any(schema.Cast, schema.Gather) }},
}

const (
	softmaxForm = "a softmax of int8"
	packedForm  = "packed int4 weights"

	// The kernels shift by 32 bits once the exponentials of a softmax add up to this.
	flatClasses = 512
	// The kernels assert that the multiplier of a 64-bit accumulator is less than this.
	wideMultiplierLimit = 128
	// npuStride is the longest stride of an Ethos-U. Vela makes some longer ones of it.
	npuStride = 3
)

// missesRow reports a convolution that Helium's kernels for one row compute wrongly.
func missesRow(w integer.Window, image []int, packed bool) bool {
	if image[0] > 1 || w.Size[0] > 1 || w.Dilation[1] > 1 || w.Stride[1]*image[2]%4 != 0 ||
		w.Size[1] == 1 && w.Dilation[0] == 1 {
		return false
	}
	fits := w.Pad[1] == [2]int{} && (image[1]-w.Size[1])%w.Stride[1] == 0
	return !fits && (w.Stride[1] > 1 || packed)
}

// lopsided reports a convolution for which the ESP32-S3 pads the end as it does the
// start, though it needs more. Short rows of a long filter go to another kernel.
func lopsided(w integer.Window, channels int) bool {
	if w.Dilation != [2]int{1, 1} || w.Size[1]*channels < 16 && w.Taps()*channels >= 16 {
		return false
	}
	return w.Pad[0][0]+w.Pad[1][0] > 0 && (w.Pad[0][1] > w.Pad[0][0] || w.Pad[1][1] > w.Pad[1][0])
}

// spreadsRows reports whether one of two shapes has one code for each row, and the other several columns.
func spreadsRows(p, q []int) bool {
	spreads := func(p, q []int) bool {
		return len(p) >= 3 && len(q) >= 2 && p[len(p)-3] > 1 && p[len(p)-2]*p[len(p)-1] == 1 && q[len(q)-2] > 1
	}
	return spreads(p, q) || spreads(q, p)
}

// enlarges reports whether an image grows by 2, 4 or 8 on both axes, or on its only one.
func enlarges(y, x []int) bool {
	return slices.ContainsFunc([]int{2, 4, 8}, func(k int) bool {
		return (y[0] == k*x[0] || y[0] == 1) && (y[1] == k*x[1] || y[1] == 1)
	})
}
