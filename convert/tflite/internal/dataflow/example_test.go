package dataflow_test

import (
	"fmt"
	"log"
	"os"

	"github.com/go-qat/qat/convert/tflite/internal/dataflow"
)

func ExampleLoad() {
	file, err := os.ReadFile("../../testdata/classifier_int8.tflite")
	if err != nil {
		log.Fatal(err)
	}
	g, err := dataflow.Load(file)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(g.Nodes[len(g.Nodes)-1].Kind())
	// Output: SOFTMAX
}
