package data_test

import (
	"fmt"
	"log"

	"github.com/go-qat/qat/train/data"
)

func Example() {
	set, err := data.Open("../../testdata/fashion.npz")
	if err != nil {
		log.Fatal(err)
	}
	inputs, targets := set.Train.Fields()
	fmt.Println(set.Train.Len(), set.Test.Len(), inputs, targets)

	x, y := data.Buffers(inputs, 3), data.Buffers(targets, 3)
	if err := set.Train.Read([]int{0, 1, 3}, x, y); err != nil {
		log.Fatal(err)
	}
	fmt.Println(len(x[0]), y[0])
	// Output:
	// 4000 1000 [x (28, 28, 1)] [y ()]
	// 2352 [9 0 3]
}
