package csource_test

import (
	"fmt"
	"log"
	"strings"

	"github.com/go-qat/qat/convert/csource"
	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/quantizers"
)

func ExampleWrite() {
	codes := quantizers.Format{Scale: 0.5, Min: -128, Max: 127}
	x := &integer.Tensor{Name: "samples", Shape: []int{3}, Format: codes}
	y := &integer.Tensor{Name: "level", Shape: []int{1}, Format: codes}
	smooth := &integer.Dense{Weights: integer.Weights{
		Codes: []int8{1, 2, 1}, Bits: 4, Bias: []int64{0},
		Channels: []quantizers.Channel{{Factor: 1, Scale: 0.25, Rescale: quantizers.Rescale{Multiplier: 1, Shift: 2}}},
	}}
	model := &integer.Model{
		Inputs: []*integer.Tensor{x}, Outputs: []*integer.Tensor{y},
		Layers: []*integer.Layer{{Name: "smooth", Op: smooth, Inputs: []*integer.Tensor{x}, Output: y}},
	}

	var source, header strings.Builder
	if err := csource.Write(&source, &header, model, csource.Options{Name: "filter"}); err != nil {
		log.Fatal(err)
	}
	for line := range strings.Lines(header.String()) {
		if strings.Contains(line, "ARENA") || strings.HasPrefix(line, "void") {
			fmt.Print(line)
		}
	}
	// Output:
	// #define FILTER_ARENA_BYTES 15
	// void filter_run(const int8_t *input, int8_t *output, void *arena);
	// void filter_run_in_place(void *arena);
}
