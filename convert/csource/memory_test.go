package csource_test

import (
	"fmt"
	"regexp"
	"testing"

	"github.com/go-qat/qat/convert/csource"
	"github.com/go-qat/qat/internal/nettest"
	"github.com/go-qat/qat/quantizers"
)

func TestCompactNetworks(t *testing.T) {
	var exports []export
	packed := 0
	for seed := 0; len(exports) < *networks; seed++ {
		targets := quantizers.Targets()
		m := nettest.Network(seed, targets[seed%len(targets)], nettest.Options{Steps: 2 + seed%7})
		plain := must(csource.Size(m)).Arena
		m.Compact = true
		if must(csource.Size(m)).Arena >= plain {
			continue
		}
		e := withVectors(m, fmt.Sprint("net", seed))
		e.Scratch = seed % 3 / 2 * 1000
		c, _ := e.text(t)
		exports, packed = append(exports, e), packed+len(storesPacked.FindAllString(c, -1))
	}
	if packed < 4 {
		t.Errorf("only %d tensors are packed", packed)
	}
	t.Run("sanitizers", func(t *testing.T) { compare(t, sanitized, exports) })
	t.Run("Cortex-M4", func(t *testing.T) { compare(t, cortexM4, exports[:4]) })
}

var storesPacked = regexp.MustCompile(`store_band\(.*, [24], -?\d+\);`)
