package kernel_test

import (
	"fmt"

	"github.com/go-qat/qat/internal/kernel"
	"github.com/go-qat/qat/internal/parallel"
	"github.com/go-qat/qat/internal/shapes"
)

func ExampleCombine() {
	// A kernel may read past its operands, so they come from Make.
	x, y := parallel.Make[float32](3), parallel.Make[float32](3)
	copy(x, []float32{1, 2, 3})
	shapes.Fill(y, 10)
	kernel.Combine(y, 2, x, 1, y)
	fmt.Println(y)
	// Output: [12 14 16]
}
