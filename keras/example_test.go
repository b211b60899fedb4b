package keras_test

import (
	"fmt"
	"log"

	"github.com/go-qat/qat/keras"
)

func ExampleLoad() {
	model, err := keras.Load("../testdata/fashion.keras")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(model.Name, model.InputShapes(), model.OutputShapes())
	// Output: fashion [[28 28 1]] [[10]]
}
