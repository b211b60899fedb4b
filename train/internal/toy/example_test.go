package toy_test

import (
	"fmt"
	"testing"

	"github.com/go-qat/qat/train/internal/toy"
)

func Example() {
	t := new(testing.T)
	a, b := toy.Model(t, 8), toy.Model(t, 8)
	fmt.Println(toy.Data(t, 32).Train.Len(), "samples; two new models differ by", toy.Distance(toy.Weights(a), toy.Weights(b)))
	// Output: 32 samples; two new models differ by 0
}
