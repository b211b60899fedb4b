package oracle_test

import (
	"fmt"
	"os"

	"github.com/go-qat/qat/internal/oracle"
)

func ExampleRoot() {
	info, err := os.Stat(oracle.Root("testdata", "fashion.keras"))
	fmt.Println(info.Name(), err)
	// Output: fashion.keras <nil>
}
