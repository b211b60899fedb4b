package tflite_test

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/go-qat/qat/convert/tflite"
	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/nettest"
	"github.com/go-qat/qat/internal/oracle"
	"github.com/go-qat/qat/quantizers"
)

var arenaNetworks = flag.Int("arenas", 12, "try the arenas of so many random networks on TFLite Micro")

// expectArenas checks that TFLite Micro runs each model in the arena that it is said
// to need, and does not in one that is a tenth and 2 KiB smaller.
func expectArenas(t *testing.T, models []*integer.Model) {
	t.Helper()
	dir := t.TempDir()
	var args []string
	var arenas []int
	for i, m := range models {
		var file bytes.Buffer
		if err := tflite.Write(&file, m, tflite.Options{FloatIO: i%5 == 4}); err != nil {
			t.Fatalf("%s: %v", m.Name, err)
		}
		needs, path := must(tflite.NeedsOnMicro(file.Bytes())), filepath.Join(dir, fmt.Sprint(i))
		if err := os.WriteFile(path, file.Bytes(), 0o600); err != nil {
			t.Fatal(err)
		}
		if needs.CMSISArena < needs.Arena || needs.Variables != len(m.States) {
			t.Errorf("%s, with %d states: got %+v", m.Name, len(m.States), needs)
		}
		args, arenas = append(args, path, fmt.Sprint(needs.Arena)), append(arenas, needs.Arena)
	}
	var least []int
	if err := json.Unmarshal(oracle.Python(t, oracle.Runtimes, "testdata/arena.py", args...), &least); err != nil {
		t.Fatal(err)
	}
	for i, m := range models {
		t.Logf("%s %s: %d bytes, of which %d are needed", m.Target, m.Name, arenas[i], least[i])
		if least[i] > arenas[i] || least[i] < arenas[i]*9/10-2048 {
			t.Errorf("%s %s: an arena of %d bytes, where %d are needed", m.Target, m.Name, arenas[i], least[i])
		}
	}
}

func TestArenasOfRandomNetworks(t *testing.T) {
	t.Parallel()
	var models []*integer.Model
	for seed := range *arenaNetworks {
		name := tflite.Targets()[seed%3]
		target := must(quantizers.NewTarget(quantizers.Config{Target: name}))
		m := nettest.Network(seed, target, nettest.Options{Wide: name == "micro" && seed%2 == 1, Softmax: seed%4 == 0})
		if seed%7 == 6 {
			m = nettest.Sequence(seed, target, nettest.Options{})
		}
		if tflite.Write(new(bytes.Buffer), m, tflite.Options{}) == nil {
			models = append(models, m)
		}
	}
	if len(models) < *arenaNetworks/2 {
		t.Fatalf("only %d networks can be written", len(models))
	}
	expectArenas(t, models)
}

func TestArenasOfPublishedModels(t *testing.T) {
	t.Parallel()
	var models []*integer.Model
	for _, name := range []string{
		"mlperf-tiny/ad_int8", "mlperf-tiny/kws_int8", "mlperf-tiny/resnet8_int8", "mlperf-tiny/vww_int8",
		"tflite/hello_world", "tflite/micro_speech", "../cases/published/microwakeword_nabu",
	} {
		m := must(tflite.Read(must(os.ReadFile(oracle.Corpus(t, name+".tflite")))))
		m.Name = name
		models = append(models, m)
	}
	expectArenas(t, models)
}
