package tflite_test

import (
	"bytes"
	"fmt"
	"log"
	"os"

	"github.com/go-qat/qat/convert/tflite"
)

func Example() {
	file, err := os.ReadFile("testdata/classifier_int8.tflite")
	if err != nil {
		log.Fatal(err)
	}
	model, err := tflite.Read(file)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(model.Target, model.Inputs[0].Name, model.Inputs[0].Shape, model.Inputs[0].Type)

	var wrapped bytes.Buffer
	fmt.Println(tflite.Write(&wrapped, model, tflite.Options{FloatIO: true}))
	// Output:
	// micro image [8 8 16] int8
	// <nil>
}
