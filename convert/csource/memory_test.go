package csource_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/go-qat/qat/convert/csource"
	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/nettest"
	"github.com/go-qat/qat/quantizers"
)

func TestCompactNetworks(t *testing.T) {
	var exports []export
	for seed := 0; len(exports) < *networks*2/3; seed++ {
		targets := quantizers.Targets()
		m := nettest.Network(seed, targets[seed%len(targets)], nettest.Options{Steps: 2 + seed%7})
		plain := csource.RAM(m)
		m.Compact = true
		least := csource.RAM(m)
		if least >= plain {
			continue
		}
		m.MaxRAM = seed % 2 * (least + plain) / 2
		if m.MaxRAM > 0 && csource.RAM(m) > m.MaxRAM {
			t.Errorf("seed %d: a budget of %d gives %d bytes", seed, m.MaxRAM, csource.RAM(m))
		}
		e := withVectors(m, fmt.Sprint("net", seed))
		e.Scratch = seed % 3 / 2 * 1000
		exports = append(exports, e)
	}
	t.Run("sanitizers", func(t *testing.T) { compare(t, sanitized, exports) })
	t.Run("Cortex-M4", func(t *testing.T) { compare(t, cortexM4, exports[:4]) })
}

// TestNarrowTensorsArePacked takes more layers than one chain holds, so that some tensor must be stored.
func TestNarrowTensorsArePacked(t *testing.T) {
	const rows, channels, depth = 203, 9, 14
	var exports []export
	for _, bits := range []int{2, 4} {
		x := &integer.Tensor{Shape: []int{rows, 1}, Format: quantizers.Format{Scale: 1, Min: -3, Max: 4}}
		m := &integer.Model{Inputs: []*integer.Tensor{x}, Compact: true}
		for i := range depth {
			n := channels
			if i == depth-1 {
				n = 1
			}
			y := &integer.Tensor{Shape: []int{rows, n}, Format: quantizers.Format{Scale: 1, Min: -2, Max: 1<<bits - 3}}
			op := dense(x.Channels(), n, 3, quantizers.Rescale{Multiplier: 1, Shift: 1}).Layers[0].Op
			x = integer.Builder{Model: m}.Add("dense", op, y, x)
		}
		m.Outputs = []*integer.Tensor{x}
		e := withVectors(m, fmt.Sprint("bits", bits))
		c, _ := e.text(t)
		if !strings.Contains(c, "store_codes(work") || csource.RAM(m) >= rows*channels {
			t.Errorf("%d bits: no tensor is packed in %d bytes", bits, csource.RAM(m))
		}
		exports = append(exports, e)
	}
	compare(t, sanitized, exports)
}

func TestMLPerfFitsSmallBudgets(t *testing.T) {
	t.Parallel()
	var exports []export
	for name, budget := range map[string]int{"kws": 8 << 10, "resnet8": 24 << 10, "vww": 40 << 10} {
		m := mlperfModel(t, name).Pruned()
		m.MaxRAM = budget
		if csource.RAM(m) > budget {
			t.Errorf("%s takes %d bytes, want at most %d", name, csource.RAM(m), budget)
		}
		exports = append(exports, withVectors(m, name))
	}
	compare(t, cortexM4, exports)
}
