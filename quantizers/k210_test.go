package quantizers_test

import (
	"fmt"

	"github.com/go-qat/qat/quantizers"
)

func ExampleScaleBias() {
	fmt.Println(quantizers.ScaleBias(-1, 5, 8))
	// Output: 42.5 -42
}

func ExampleValueAndShift() {
	fmt.Println(quantizers.ValueAndShift(42.5, 32, 32))
	fmt.Println(quantizers.ValueAndShift(-177, 24, 15))
	fmt.Println(quantizers.ValueAndShift(1.0/1024, 16, 20))
	// Output:
	// 1426063360 25
	// -5799936 15
	// 1024 20
}
