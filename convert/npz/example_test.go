package npz_test

import (
	"bytes"
	"fmt"
	"log"

	"github.com/go-qat/qat/convert/npz"
	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/quantizers"
)

func ExampleWrite() {
	format := quantizers.Format{Scale: 0.1, Min: -128, Max: 127}
	x := &integer.Tensor{Name: "image", Shape: []int{2, 3}, Format: format}
	y := &integer.Tensor{Name: "flat", Shape: []int{6}, Format: format}
	model := &integer.Model{
		Target: "portable", Inputs: []*integer.Tensor{x}, Outputs: []*integer.Tensor{y},
		Layers: []*integer.Layer{{Name: "flatten", Op: &integer.Reshape{}, Inputs: []*integer.Tensor{x}, Output: y}},
	}
	var file bytes.Buffer
	if err := npz.Write(&file, model); err != nil {
		log.Fatal(err)
	}
	fmt.Println(bytes.Contains(file.Bytes(), []byte(`"op":"reshape"`)))
	// Output: true
}
