package tflite

import (
	"math"
	"slices"

	"github.com/go-qat/qat/convert/tflite/internal/dataflow"
	"github.com/go-qat/qat/convert/tflite/internal/schema"
)

// The converter leaves some functions in float32, between a DEQUANTIZE and a
// QUANTIZE. Such an island still maps code to code, so it becomes a table.

// An island is a float32 tensor: the functions, in order, of dequantized codes.
type island struct{ functions []func(float64) float64 }

var floatFunctions = map[schema.Builtin]func(float64) float64{
	schema.Exp: math.Exp, schema.Log: math.Log, schema.Sqrt: math.Sqrt, schema.Sin: math.Sin, schema.Cos: math.Cos,
	schema.Neg: func(v float64) float64 { return -v },
	schema.Elu: func(v float64) float64 { return max(v, 0) + math.Expm1(min(v, 0)) },
}

func (r *reader) dequantize(n *dataflow.Node) {
	r.define(n.Outputs[0], r.operand(n.Inputs[0]))
	r.islands[n.Outputs[0]] = island{}
}

func (r *reader) floatFunction(n *dataflow.Node) {
	before, ok := r.islands[n.Inputs[0]]
	if !ok {
		r.fail("cannot compute on a float32 input")
	}
	if r.spend(len(before.functions) << 16) {
		r.define(n.Outputs[0], r.operand(n.Inputs[0]))
		r.islands[n.Outputs[0]] = island{append(slices.Clone(before.functions), floatFunctions[n.Op])}
	}
}

func (r *reader) quantize(n *dataflow.Node) {
	x, y := r.operand(n.Inputs[0]), r.result(n)
	switch from, dequantized := r.islands[n.Inputs[0]]; {
	case dequantized:
		r.spend(len(from.functions) << 16)
		r.mapped(y, x, func(v int64) int64 {
			value := x.Scale * float32(v)
			for _, f := range from.functions {
				value = float32(f(float64(value)))
			}
			return int64(y.Quantize(value) - y.Zero)
		})
	case x.Type == y.Type && x.Scale == y.Scale && x.Zero == y.Zero:
		y = x
	case n.Inputs[0].Type == schema.Float32:
		// The model has only the codes of a float32 input.
		r.fail("input %q is quantized in two ways", n.Inputs[0].Name)
	default:
		r.mapped(y, x, rescale(float64(x.Scale)/float64(y.Scale)).Apply)
	}
	r.define(n.Outputs[0], y)
}
