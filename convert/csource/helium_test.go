package csource_test

import (
	"fmt"
	"testing"

	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/nettest"
	"github.com/go-qat/qat/quantizers"
)

// depthwiseLayer returns a model of one depthwise layer that fills a vector.
func depthwiseLayer() *integer.Model {
	for seed := 0; ; seed += 4 {
		m := randomLayer(seed)
		if m.Outputs[0].Channels() >= 8 {
			return m
		}
	}
}

// TestHeliumKernels runs networks of little but convolutions, with enough channels to fill a vector.
func TestHeliumKernels(t *testing.T) {
	t.Parallel()
	var exports []export
	for seed := range *networks * 2 / 3 {
		m := nettest.Network(seed, quantizers.Targets()[seed%3], nettest.Options{
			Steps: 3, Shape: []int{2 + seed%7, 1 + seed%5, 8 + seed%13},
			Skip: func(l *integer.Layer) bool {
				conv, ok := l.Op.(*integer.Conv)
				return !ok || conv.Groups > 1 && conv.Groups != l.Output.Channels() || l.Output.Channels() < 8
			},
		})
		exports = append(exports, withVectors(m, fmt.Sprint("net", seed)))
	}
	// The name gives helium_run, which no kernel may be called.
	exports = append(exports, withVectors(depthwiseLayer(), "helium"))
	compare(t, cortexM55, exports)
	compare(t, cortexM55, exports[:2], "-O0", "-fstack-protector-all")
}

// TestHeliumBeatsCMSIS compares with the instructions of CMSIS-NN 99f736a at its best.
func TestHeliumBeatsCMSIS(t *testing.T) {
	t.Parallel()
	theirs := []int{62_000, 1_750_000, 4_570_000, 390_000, 6_250_000}
	var exports []export
	for _, name := range mlperfTiny {
		exports = append(exports, withVectors(mlperfModel(t, name).Pruned(), name))
	}
	for i, count := range compare(t, cortexM55, exports) {
		if count.Instructions == 0 || count.Instructions >= theirs[i] {
			t.Errorf("%s takes %d instructions, want fewer than %d", mlperfTiny[i], count.Instructions, theirs[i])
		}
	}
}
