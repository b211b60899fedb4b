package onnx_test

import (
	"bytes"
	"fmt"

	"github.com/go-qat/qat/convert/onnx"
	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/quantizers"
)

func ExampleWrite() {
	logits := &integer.Tensor{
		Name: "logits", Shape: []int{10}, Format: quantizers.Format{Scale: 0.1, Min: -128, Max: 127},
	}
	scores := &integer.Tensor{Name: "scores", Shape: []int{10}, Format: integer.Probability}
	model := &integer.Model{
		Target: "portable", Inputs: []*integer.Tensor{logits}, Outputs: []*integer.Tensor{scores},
		Layers: []*integer.Layer{
			{Name: "softmax", Op: integer.NewSoftmax(0.1), Inputs: []*integer.Tensor{logits}, Output: scores},
		},
	}
	var file bytes.Buffer
	fmt.Println(onnx.Write(&file, model, onnx.Options{FloatIO: true}))

	model.Target = "micro"
	fmt.Println(onnx.Write(&file, model, onnx.Options{}))
	// Output:
	// <nil>
	// the micro target cannot be written as ONNX: want one of [portable fixedpoint]
}
