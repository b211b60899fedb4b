package layers_test

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/go-qat/qat/layers"
)

// TestMisfitsAreErrors gives layers random settings and shapes, most of which do not go together.
func TestMisfitsAreErrors(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	values := []any{
		-1.0, 1.0, 2.0, 3.0, 9.0, []any{1.0, 2.0}, []any{2.0, 1.0, 3.0}, []any{[]any{1.0, 0.0}, []any{2.0, 1.0}},
		"same", "channels_first", "one_hot", "count",
	}
	pick := func() any { return values[random.IntN(len(values))] }
	built := 0
	for _, class := range layers.Classes() {
		for range 200 {
			l, shape := layers.New(class), make([]int, 1+random.IntN(4))
			for i := range shape {
				shape[i] = 1 + random.IntN(4)
			}
			x := layers.Input(shape...)
			call := layers.Call(l, x)
			keys := strings.Fields("filters kernel_size strides dilation_rate padding groups pool_size cropping size " +
				"shape data_format vocabulary bin_boundaries num_tokens output_mode projection_dim")
			if strings.HasPrefix(class, "ops.") {
				keys = [][]string{nil, {"axis"}, {"block_size"}, {"x_min", "x_max"}}[random.IntN(4)]
				call.Args = []any{layers.InputIndex(0), pick()}
			}
			for _, key := range keys {
				_ = layers.Configure(l, map[string]any{key: pick()}) // most classes lack most keys
			}
			m, err := layers.Functional([]*layers.InputLayer{x}, call)
			if err == nil && len(m.OutputShapes()) == 1 {
				built++
			} else if err == nil || !strings.HasPrefix(err.Error(), "layer ") {
				t.Errorf("%s on shape %v: got the error %v", class, shape, err)
			}
		}
	}
	if built == 0 {
		t.Error("no model was built")
	}
}
