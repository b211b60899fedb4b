package tflite_test

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"reflect"
	"testing"

	"gorgonia.org/tensor"

	"github.com/go-qat/qat/convert/tflite"
	"github.com/go-qat/qat/convert/tflite/floatmodel"
	"github.com/go-qat/qat/convert/tflite/internal/schema"
	"github.com/go-qat/qat/internal/nettest"
	"github.com/go-qat/qat/internal/oracle/lite"
)

func drawn[T int8 | int32 | float32](r *rand.Rand, n, reach int, unit T) []T {
	values := make([]T, n)
	for i := range values {
		values[i] = T(r.IntN(2*reach+1)-reach) * unit
	}
	return values
}

// denseFile returns a FULLY_CONNECTED over so many rows. Its floats are small
// multiples of 1/16, so that their sums are exact in any order.
func denseFile(r *rand.Rand, typ schema.Type, activation schema.Activation, biased bool, rows int32) []byte {
	const inputs, units = 37, 11
	tensors := []schema.Tensor{
		{Type: typ, Shape: []int32{1, rows, units}}, {Type: typ, Shape: []int32{1, rows, inputs}},
		{Type: typ, Shape: []int32{units, inputs}, Buffer: 1}, {Type: typ, Shape: []int32{units}, Buffer: 2},
	}
	var weights, bias any = drawn[float32](r, units*inputs, 16, 1.0/16), drawn[float32](r, units, 64, 1.0/16)
	if typ == schema.Int8 {
		in, step := (1+r.Float32())/64, (1+r.Float32())/256
		for i, scale := range []float32{(1 + r.Float32()) / 16, in, step, in * step} {
			tensors[i].Quantization = schema.Quantization{Scale: []float32{scale}, Zero: []int64{0}}
		}
		tensors[0].Zero[0], tensors[1].Zero[0], tensors[3].Type = r.Int64N(40)-20, r.Int64N(40)-20, schema.Int32
		weights, bias = drawn[int8](r, units*inputs, 127, 1), drawn[int32](r, units, 30000, 1)
	}
	operands := []int32{1, 2, -1}
	if biased {
		operands[2] = 3
	}
	return schema.Encode(&schema.Model{
		Version: 3,
		Codes: []schema.OperatorCode{
			{Builtin: schema.FullyConnected, ShortBuiltin: int8(schema.FullyConnected), Version: 1},
		},
		Buffers: []schema.Buffer{
			{}, {Data: must(binary.Append(nil, binary.LittleEndian, weights))},
			{Data: must(binary.Append(nil, binary.LittleEndian, bias))},
		},
		Graphs: []schema.Graph{{Tensors: tensors, Inputs: []int32{1}, Outputs: []int32{0}, Operators: []schema.Operator{
			{Inputs: operands, Outputs: []int32{0},
				Options: schema.Options{Kind: schema.DenseOptions, KeepDims: true, Activation: activation}},
		}}},
	})
}

func TestFullyConnectedEqualsMicro(t *testing.T) {
	const samples = 8
	r := rand.New(rand.NewPCG(5, 6))
	var jobs []lite.Job
	var names []string
	var ours []tensor.Tensor
	for _, typ := range []schema.Type{schema.Int8, schema.Float32} {
		for activation := range schema.FusedRelu6 + 1 {
			for _, biased := range []bool{false, true} {
				for _, rows := range []int32{1, 2, 7} {
					job := lite.Job{File: denseFile(r, typ, activation, biased, rows), Runtimes: []string{lite.Micro}}
					if typ == schema.Int8 {
						m := must(tflite.Read(job.File))
						job.Inputs = nettest.Inputs(len(jobs), m, samples)
						ours = append(ours, run(m, job.Inputs)[0])
					} else {
						m := must(floatmodel.Read(job.File))
						shape := tensor.Shape(append([]int{samples}, m.InputShapes()[0]...))
						job.Inputs = []tensor.Tensor{
							tensor.New(tensor.WithShape(shape...),
								tensor.WithBacking(drawn[float32](r, shape.TotalSize(), 32, 1.0/16))),
						}
						ours = append(ours, must(m.Predict(job.Inputs...))[0])
					}
					jobs = append(jobs, job)
					names = append(names, fmt.Sprintf("%v, activation %d, bias %v, %d rows",
						typ, activation, biased, rows))
				}
			}
		}
	}
	for i, results := range lite.Run(t, jobs...) {
		micro := results[lite.Micro]
		if micro.Err != nil {
			t.Errorf("%s: %v", names[i], micro.Err)
			continue
		}
		got, want := ours[i].Data(), micro.Outputs[0].Data()
		if !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %v, want %v", names[i], got, want)
		}
	}
}
