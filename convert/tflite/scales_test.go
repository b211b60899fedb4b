package tflite_test

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/go-qat/qat/convert/tflite"
	"github.com/go-qat/qat/convert/tflite/internal/schema"
	"github.com/go-qat/qat/internal/nettest"
	"github.com/go-qat/qat/internal/oracle/lite"
)

// oneOperator returns a file that applies op to x and to constants, if given.
func oneOperator(op schema.Builtin, o schema.Options, x, y schema.Tensor, constants ...schema.Tensor) []byte {
	m := &schema.Model{Version: 3, Codes: []schema.OperatorCode{{Builtin: op, ShortBuiltin: int8(op), Version: 1}}}
	m.Buffers = []schema.Buffer{{}, {Data: []byte{77, 0, 0, 0}}}
	m.Graphs = []schema.Graph{{
		Tensors: append([]schema.Tensor{y, x}, constants...), Inputs: []int32{1}, Outputs: []int32{0},
		Operators: []schema.Operator{{Inputs: []int32{1, 2, 3}[:1+len(constants)], Outputs: []int32{0}, Options: o}},
	}}
	return schema.Encode(m)
}

// Whether a multiplier is derived in float32 or float64 shows only at some
// scales, and mostly on int16, so each operator is tried at many.
func TestReadAtRandomScales(t *testing.T) {
	r := rand.New(rand.NewPCG(3, 4))
	quantized := func(typ schema.Type, scale float32, zero int64, shape ...int32) schema.Tensor {
		return schema.Tensor{
			Type: typ, Shape: shape, Quantization: schema.Quantization{Scale: []float32{scale}, Zero: []int64{zero}},
		}
	}
	var jobs []lite.Job
	var names []string
	for i := range *networks {
		typ, levels, wide := schema.Int8, 128.0, i%2 == 1
		if wide {
			typ, levels = schema.Int16, 32768
		}
		// Codes of int16 have no zero point, and their functions one output scale.
		fixed := func(scale float32, zero int64) schema.Tensor {
			if wide {
				return quantized(typ, 1.0/32768, 0, 1, 512, 1)
			}
			return quantized(typ, scale, zero, 1, 512, 1)
		}
		free := func() schema.Tensor {
			v := fixed(0, r.Int64N(128)-96)
			v.Scale[0] = float32(math.Exp2(4*r.Float64()-1) / levels * 4)
			return v
		}
		try := func(op schema.Builtin, o schema.Options, x, y schema.Tensor, constants ...schema.Tensor) {
			file := oneOperator(op, o, x, y, constants...)
			jobs = append(jobs, lite.Job{
				File: file, Inputs: nettest.Inputs(i, must(tflite.Read(file)), 8), Runtimes: []string{lite.Micro},
			})
			names = append(names, typ.String()+" "+op.String())
		}
		var none schema.Options
		try(schema.Relu, none, free(), free())
		try(schema.Quantize, none, free(), free())
		try(schema.LeakyRelu, schema.Options{Kind: schema.LeakyOptions, Alpha: r.Float32() - 0.2}, free(), free())
		try(schema.Logistic, none, free(), fixed(1.0/256, -128))
		try(schema.Tanh, none, free(), fixed(1.0/128, 0))
		if !wide {
			try(schema.HardSwish, none, free(), free())
			try(schema.Elu, none, free(), free())
		}

		x, y := free(), fixed(1.0/256, -128)
		x.Shape, y.Shape = []int32{1, 64, 8}, []int32{1, 64, 8}
		try(schema.Softmax, schema.Options{Kind: schema.SoftmaxOptions, Beta: 0.5 + r.Float32()}, x, y)

		x = free()
		weight := quantized(schema.Int8, (1+r.Float32())/256, 0, 1, 1)
		bias := quantized(schema.Int32, x.Scale[0]*weight.Scale[0], 0, 1)
		weight.Buffer, bias.Buffer = 1, 1
		try(schema.FullyConnected, schema.Options{Kind: schema.DenseOptions, KeepDims: true}, x, free(), weight, bias)
	}
	for i, results := range lite.Run(t, jobs...) {
		if err := compare(results[lite.Micro], run(must(tflite.Read(jobs[i].File)), jobs[i].Inputs)); err != nil {
			t.Errorf("%s: TFLite Micro: %v", names[i], err)
		}
	}
}
