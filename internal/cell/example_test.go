package cell_test

import (
	"fmt"

	"github.com/go-qat/qat/internal/cell"
)

func ExampleNew() {
	for _, kind := range []cell.Kind{cell.Simple, cell.GRU, cell.LSTM} {
		products := 0
		for _, instruction := range cell.New(kind, cell.Options{}).Code {
			if instruction.Op == cell.Project {
				products++
			}
		}
		fmt.Println(kind, "has states:", kind.States(), "and recurrent products:", products)
	}
	// Output:
	// simple has states: 1 and recurrent products: 1
	// gru has states: 1 and recurrent products: 3
	// lstm has states: 2 and recurrent products: 4
}
