package sigmoid16_test

import (
	"fmt"

	"github.com/go-qat/qat/internal/sigmoid16"
)

func ExampleLogistic() {
	logistic := sigmoid16.Logistic(sigmoid16.Binary(12))
	for _, x := range []int64{-1, 0, 1} {
		fmt.Printf("%.3f\n", float64(logistic(x<<12))/(1<<15))
	}
	// Output:
	// 0.269
	// 0.500
	// 0.731
}
