package display_test

import (
	"fmt"

	"github.com/go-qat/qat/internal/display"
)

func ExampleTable() {
	fmt.Print(display.Table{{"Layer", "Bits"}, {"two\nlines", "4"}})
	// Output:
	// Layer       Bits
	// two\nlines  4
}
