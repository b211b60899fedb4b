package qmlfile_test

import (
	"fmt"

	"github.com/go-qat/qat/internal/qmlfile"
)

func ExampleUngroup() {
	// A depthwise kernel of one pixel and three channels is a diagonal matrix.
	fmt.Println(qmlfile.Ungroup([]int{4, 5, 6}, 1, 3, 3))
	// Output: [4 0 0 0 5 0 0 0 6]
}
