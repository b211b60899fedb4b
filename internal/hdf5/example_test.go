package hdf5_test

import (
	"bytes"
	"fmt"
	"log"

	"github.com/go-qat/qat/internal/hdf5"
)

func Example() {
	root := new(hdf5.Group)
	root.SetDataset("dense/kernel", hdf5.NewNumbers([]int{1, 2}, []float32{0.5, -1}))
	root.SetAttr("layer_names", hdf5.NewStrings([]string{"dense"}))

	var file bytes.Buffer
	if err := hdf5.Write(&file, root); err != nil {
		log.Fatal(err)
	}
	root, err := hdf5.Parse(file.Bytes())
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(root.Attr("layer_names").Strings())
	fmt.Println(root.Dataset("dense/kernel").Float32s())
	// Output:
	// [dense] <nil>
	// [0.5 -1] <nil>
}
