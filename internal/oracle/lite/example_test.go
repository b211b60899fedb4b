package lite_test

import (
	"testing"

	"gorgonia.org/tensor"

	"github.com/go-qat/qat/internal/oracle/lite"
)

// A test compares a file's outputs with the engine's. This needs Python, so it is only compiled.
func ExampleRun() {
	_ = func(t *testing.T, file []byte, x, want tensor.Tensor) {
		results := lite.Run(t, lite.Job{File: file, Inputs: []tensor.Tensor{x}, Runtimes: []string{lite.Micro}})
		if got := results[0][lite.Micro]; got.Err != nil || !got.Outputs[0].Eq(want) {
			t.Errorf("got %v", got)
		}
	}
}
