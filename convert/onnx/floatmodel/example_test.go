package floatmodel_test

import (
	"fmt"
	"os"

	"github.com/go-qat/qat/convert/onnx/floatmodel"
)

func ExampleRead() {
	// The file holds a convolution with two filters of 3×3, and a ReLU.
	model := must(floatmodel.Read(must(os.ReadFile("testdata/tiny.onnx")), nil))
	fmt.Println(model.InputShapes(), model.OutputShapes())
	// Output: [[1 4 4]] [[2 2 2]]
}
