package csource_test

import (
	"fmt"
	"os"
	"slices"
	"testing"

	"github.com/go-qat/qat/convert/csource"
	"github.com/go-qat/qat/convert/tflite"
	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/nettest"
	"github.com/go-qat/qat/internal/oracle"
	"github.com/go-qat/qat/quantizers"
)

// streaming returns an export whose test vectors are one sequence, which outlasts the model's delay.
func streaming(m *integer.Model, calls int) export {
	return export{m, csource.Options{Name: m.Name, TestVectors: nettest.Inputs(0, m, calls)}}
}

func wakeWord(t *testing.T) *integer.Model {
	return must(tflite.Read(must(os.ReadFile(oracle.Corpus(t, "../cases/published/microwakeword_nabu.tflite")))))
}

func TestWakeWord(t *testing.T) {
	t.Parallel()
	m := wakeWord(t)
	// On noise the logit varies, where the probability hardly does.
	logit := slices.IndexFunc(m.Layers, func(l *integer.Layer) bool { return l.Output.Size() == 1 })
	m.Name, m.Outputs = "wake", append(m.Outputs, m.Layers[logit].Output)
	compare(t, host("-O1"), []export{streaming(m, 1000)})
}

func TestStates(t *testing.T) {
	t.Parallel()
	targets := quantizers.Targets()
	exports := []export{streaming(nettest.Tangled(targets[0]), 6)}
	for seed := range *networks / 3 {
		target := targets[seed%3]
		m := nettest.Streaming(seed+2, target, nettest.Options{Wide: target.MaxActivationBits() == 16 && seed%2 == 1})
		m.Name, m.Compact = fmt.Sprint("net", seed), seed%2 == 0
		exports = append(exports, streaming(m, 70))
	}
	t.Run("sanitizers", func(t *testing.T) { compare(t, sanitized, exports) })
	t.Run("Cortex-M4", func(t *testing.T) { compare(t, cortexM4, exports[:2]) })
	t.Run("AVR", func(t *testing.T) {
		e := exports[0]
		e.Options.Name = "model"
		if n := failuresOnMega(t, e.write(t, t.TempDir())); n != 0 {
			t.Errorf("%d vectors fail", n)
		}
	})
}
