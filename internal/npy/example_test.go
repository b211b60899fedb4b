package npy_test

import (
	"bytes"
	"fmt"
	"log"

	"github.com/go-qat/qat/internal/npy"
)

func Example() {
	var file bytes.Buffer
	err := npy.Write(&file, map[string]npy.Array{"x": {Shape: []int{2, 2}, Data: []int8{1, -2, 3, -4}}})
	if err != nil {
		log.Fatal(err)
	}
	arrays, err := npy.Read(bytes.NewReader(file.Bytes()), int64(file.Len()))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(arrays["x"].Shape, arrays["x"].Float32())
	// Output: [2 2] [1 -2 3 -4]
}
