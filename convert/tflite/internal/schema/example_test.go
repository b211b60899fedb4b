package schema_test

import (
	"fmt"
	"log"

	"github.com/go-qat/qat/convert/tflite/internal/schema"
)

func ExampleDecode() {
	file := schema.Encode(&schema.Model{
		Version: 3,
		Buffers: []schema.Buffer{{}},
		Graphs:  []schema.Graph{{Tensors: []schema.Tensor{{Name: "x", Type: schema.Int8, Shape: []int32{1, 4}}}}},
	})
	m, err := schema.Decode(file)
	if err != nil {
		log.Fatal(err)
	}
	x := m.Graphs[0].Tensors[0]
	fmt.Println(x.Name, x.Shape)
	// Output: x [1 4]
}
