package onnx

import (
	"github.com/go-qat/qat/convert/onnx/internal/wire"
)

// The domain of QuantizeML's fused operators, and its version.
const (
	Domain        = "com.brainchip"
	DomainVersion = 1
)

// The base names of the fused operators.
const (
	baseConv        = "QuantizedConv2D"
	baseInputConv   = "QuantizedInputConv2D" // of uint8
	baseDepthwise   = "QuantizedDepthwise2D"
	baseDense       = "QuantizedDense1D"
	baseAdd         = "QuantizedAdd"
	baseConcat      = "QuantizedConcat"
	baseQuantizer   = "InputQuantizer"
	baseDequantizer = "Dequantizer"
)

// An operator of the domain works on int8 tensors with channels first.
type operator struct {
	base                                                        string
	flatten, biased, maxPool, globalPool, relu, clipped, scaled bool
	// staged makes a global pool round each pixel, and a dequantizer its result, as a
	// frozen model does.
	staged bool
	zero   int // the zero point of its result
}

// name spells out what the operator fuses.
func (o operator) name() string {
	name := o.base
	for i, has := range []bool{o.flatten, o.biased, o.maxPool, o.globalPool, o.relu, o.clipped, o.scaled} {
		if has {
			name += []string{"Flatten", "Biased", "MaxPool", "GlobalAvgPool", "ReLU", "Clipped", "Scaled"}[i]
		}
	}
	return name
}

// A function is an operator's definition in the making. Its inputs and
// attributes are listed as they are first used.
type function struct {
	*graph
	inputs, attributes []string
}

func (f *function) input(name string) string {
	f.inputs = append(f.inputs, name)
	return name
}

// wide returns an input in float64, which holds every integer that can occur.
func (f *function) wide(name string) string { return f.cast(f.input(name), wire.Double) }

// pass gives an inner node one of the function's attributes.
func (f *function) pass(inner, outer string, kind wire.Kind) message {
	f.attributes = append(f.attributes, outer)
	return attribute(inner, kind, nil).AddText(wire.AttributeRefAttrName, outer)
}

func (f *function) double(v float64) string { return f.constant(wire.Double, nil, v) }

// unsigned returns int8 values, of any integer type, as uint8 codes.
func (f *function) unsigned(x string) string {
	return f.cast(f.op("Add", f.cast(x, wire.Int32), f.integers(wire.Int32, offset)), wire.Uint8)
}

// define returns the FunctionProto of an operator.
func (o operator) define() message {
	f := &function{graph: newGraph(), attributes: []string{"scale", "zero_point"}}
	f.scope, f.inline = o.base, true
	var y string
	switch o.base {
	case baseQuantizer:
		x := f.node("Transpose", []message{f.pass("perm", "perm", wire.KindInts)}, f.input("X"))
		y = f.op("QuantizeLinear", x, f.input("step"), f.input("zp"))
	case baseDequantizer:
		y = f.dequantize(o)
	case baseConcat:
		y = f.node("Concat", []message{intAttribute("axis", 1)}, f.input("X"), f.input("Y"))
	case baseAdd:
		a, b := f.wide("X"), f.wide("Y")
		y = f.finish(o, f.op("Add", f.op("Mul", a, f.wide("Xs")), f.op("Mul", b, f.wide("Ys"))))
	case baseDense:
		y = f.finish(o, f.dense(o))
	default:
		y = f.finish(o, f.conv(o))
	}
	return message{}.AddText(wire.FunctionName, o.name()).
		AddText(wire.FunctionInput, f.inputs...).AddText(wire.FunctionOutput, y).
		AddText(wire.FunctionAttribute, f.attributes...).Add(wire.FunctionNode, f.nodes...).
		Add(wire.FunctionOpsetImport, standardOpset()).AddText(wire.FunctionDomain, Domain)
}

// setting returns an attribute that is a list of floats, in float64.
func (f *function) setting(name string) string {
	return f.cast(f.node("Constant", []message{f.pass("value_floats", name, wire.KindFloats)}), wire.Double)
}

// nearest returns the int32 nearest to y within a byte, halves up.
func (f *function) nearest(y string) string {
	// Once it is clipped and lifted above zero, a cast rounds it down.
	lifted := f.op("Add", f.op("Clip", y, f.double(-offset), f.double(offset-1)), f.double(offset+0.5))
	return f.op("Sub", f.cast(lifted, wire.Int32), f.integers(wire.Int32, offset))
}

func (f *function) dequantize(o operator) string {
	if !o.staged {
		return f.op("DequantizeLinear", f.input("X"), f.input("x_scale"))
	}
	y, step := f.op("Mul", f.wide("X"), f.wide("x_scale")), f.setting("step")
	return f.cast(f.op("Mul", f.cast(f.nearest(f.op("Div", y, step)), wire.Double), step), wire.Float)
}

func (f *function) dense(o operator) string {
	x := f.unsigned(f.input("X"))
	if o.flatten {
		x = f.op("Flatten", x)
	}
	y := f.cast(f.op("MatMulInteger", x, f.transpose(f.unsigned(f.input("W")), 1, 0), f.code(0), f.code(0)), wire.Double)
	if o.biased {
		y = f.op("Add", y, f.wide("bias"))
	}
	return y
}

func (f *function) conv(o operator) string {
	x, zero := f.cast(f.input("X"), wire.Int32), f.code(0)
	if o.base == baseInputConv {
		fill := f.reshape(f.input("x_pad_value"), -1, 1, 1)
		x, zero = f.cast(f.op("Add", f.op("Pad", f.op("Sub", x, fill), "pads"), fill), wire.Uint8), f.code(-offset)
	} else {
		x = f.unsigned(f.op("Pad", x, "pads"))
	}
	attributes := []message{f.pass("strides", "strides", wire.KindInts)}
	if o.base == baseDepthwise {
		attributes = append(attributes, f.pass("group", "groups", wire.KindInt))
	}
	y := f.cast(f.node("ConvInteger", attributes, x, f.unsigned(f.input("W")), zero, f.code(0)), wire.Double)
	if o.biased {
		y = f.op("Add", y, f.reshape(f.wide("bias"), -1, 1, 1))
	}
	f.input("pads")
	if o.maxPool {
		y = f.node("MaxPool", []message{
			f.pass("kernel_shape", "pool_size", wire.KindInts), f.pass("strides", "pool_strides", wire.KindInts),
			f.pass("pads", "pool_pads", wire.KindInts),
		}, y)
	}
	return y
}

// finish clamps, sums and rounds an accumulator.
func (f *function) finish(o operator, y string) string {
	if o.relu {
		y = f.op("Max", y, f.double(0))
	}
	if o.clipped {
		y = f.op("Min", y, f.wide("max_value"))
	}
	if o.staged {
		rescale := func(y, factor string) string {
			return f.cast(f.nearest(f.op("Mul", y, f.reshape(f.setting(factor), -1, 1, 1))), wire.Double)
		}
		f.inputs = append(f.inputs, "Scale", "Shift")
		y = rescale(f.op("ReduceSum", rescale(y, "pixel_factor"), f.list(2, 3)), "pool_factor")
		return f.cast(f.op("Min", f.op("Max", y, f.setting("pool_min")), f.setting("pool_max")), wire.Int8)
	}
	if o.globalPool {
		y = f.op("ReduceSum", y, f.list(2, 3))
	}
	if !o.scaled {
		return f.cast(y, wire.Int32)
	}
	if o.base != baseAdd {
		y = f.op("Mul", y, f.wide("Scale"))
	}
	return f.cast(f.nearest(f.op("Div", y, f.wide("Shift"))), wire.Int8)
}
