package csource_test

import (
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/go-qat/qat/convert/csource"
	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/nettest"
	"github.com/go-qat/qat/quantizers"
)

// leastScratch returns the smallest scratch memory that m accepts.
func leastScratch(m *integer.Model) int {
	least := 1
	for _, s := range must(csource.Slices(m, 1<<30)) {
		least = max(least, s.ChannelBytes)
	}
	return least
}

func sliced(m *integer.Model, name string, scratch int) export {
	e := withVectors(m, fmt.Sprint(name, "_", scratch))
	e.Scratch = scratch
	return e
}

// smallLayers has a grouped, a depthwise and a dense layer, each with few channels.
func smallLayers() *integer.Model {
	for seed := 0; ; seed++ {
		target := quantizers.Targets()[2]
		m := nettest.Network(seed, target, nettest.Options{Steps: 3, Skip: func(l *integer.Layer) bool {
			_, conv := l.Op.(*integer.Conv)
			_, dense := l.Op.(*integer.Dense)
			return !conv && !dense || l.Output.Channels() > 6 || l.Output.Channels() < 4
		}})
		kinds := map[string]bool{}
		for _, l := range m.Layers {
			switch op, _ := l.Op.(*integer.Conv); {
			case op == nil:
				kinds["dense"] = true
			case op.Groups == l.Output.Channels() && op.Groups == l.Inputs[0].Channels():
				kinds["depthwise"] = true
			case op.Groups > 1:
				kinds["grouped"] = true
			}
		}
		if len(kinds) == 3 {
			return m
		}
	}
}

// TestEveryScratchSize runs each distinct slicing at the least size that gives it.
func TestEveryScratchSize(t *testing.T) {
	t.Parallel()
	m := smallLayers()
	var exports []export
	var before map[*integer.Layer]csource.Slicing
	whole := must(csource.Slices(m, 1<<30))
	for scratch := leastScratch(m); !reflect.DeepEqual(before, whole); scratch++ {
		now := must(csource.Slices(m, scratch))
		if !reflect.DeepEqual(now, before) {
			exports, before = append(exports, sliced(m, "small", scratch)), now
		}
	}
	if len(exports) < 4 {
		t.Fatalf("only %d slicings were tried", len(exports))
	}
	compare(t, sanitized, exports)
}

func TestSlicedRandomNetworks(t *testing.T) {
	t.Parallel()
	var exports []export
	for seed := range *networks / 4 {
		m := network(seed)
		exports = append(exports, sliced(m, m.Name, leastScratch(m)*(2+seed%5)/2))
	}
	compare(t, sanitized, exports)
}

func TestCopyHookSeesTheSlices(t *testing.T) {
	m := dense(10, 7, 4, quantizers.Rescale{Multiplier: 1, Shift: 6})
	slicing := must(csource.Slices(m, 20))[m.Layers[0]]
	if slicing != (csource.Slicing{Slices: 3, Channels: 3, ChannelBytes: 6}) {
		t.Fatalf("got slicing %+v, want 3 slices of 3 channels of 6 bytes", slicing)
	}
	dir := t.TempDir()
	e := withVectors(m, "model")
	e.Scratch, e.TestVectors = 20, nettest.Inputs(0, m, 1)
	got := sanitized(t, []string{
		"-I", dir, "-DMODEL_SCRATCH=fast_memory", "-DMODEL_COPY=dma_copy", e.write(t, dir), "testdata/hook.c",
	})
	const want = "3 at 0, 15 at 3, 3 at 0, 15 at 3, 1 at 0, 5 at 1, 0 failures"
	if string(got) != want {
		t.Errorf("got copies %q, want %q", got, want)
	}
}

func TestScratchTooSmall(t *testing.T) {
	m := network(1)
	need := leastScratch(m)
	for _, scratch := range []int{1, need - 1} {
		var out strings.Builder
		err := csource.Write(&out, &out, m, csource.Options{Scratch: scratch})
		want := fmt.Sprintf("needs %d bytes", need)
		if err == nil || !strings.Contains(err.Error(), want) || !strings.HasPrefix(err.Error(), `layer "`) {
			t.Errorf("scratch of %d: got error %v, want the layer and %q", scratch, err, want)
		}
	}
}
