package onnx

import (
	"encoding/json"
	"flag"
	"io"
	"testing"

	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/nettest"
	"github.com/go-qat/qat/quantizers"
)

var networks = flag.Int("networks", 15, "random networks of each target to run in ONNX Runtime")

var portable, fixedPoint = quantizers.Targets()[0], quantizers.Targets()[1]

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func writeCodes(w io.Writer, m *integer.Model) error { return Write(w, m, Options{}) }

// A description is what testdata/run.py saw in a file.
type description struct {
	Edges      []string
	Fused      []string // the operators of its nodes in Domain
	Properties map[string]string
	Kernels    map[string]int // of the optimized graph
}

func agree(t *testing.T, cases ...nettest.Case) (seen []description) {
	t.Helper()
	if err := json.Unmarshal(nettest.Agree(t, "testdata/run.py", cases), &seen); err != nil {
		t.Fatal(err)
	}
	return seen
}

func TestSequences(t *testing.T) {
	var cases []nettest.Case
	for seed := range *networks / 2 {
		cases = append(cases, nettest.NewCase(t,
			nettest.Sequence(seed, []quantizers.Target{portable, fixedPoint}[seed/4%2], nettest.Options{}),
			1+seed, writeCodes))
	}
	agree(t, cases...)
}

func TestMixedWidths(t *testing.T) {
	var cases []nettest.Case
	for seed := range *networks / 2 {
		cases = append(cases, nettest.NewCase(t, nettest.Mixed(seed), 8, writeCodes))
	}
	agree(t, cases...)
}

func TestRandomNetworks(t *testing.T) {
	var models []*integer.Model
	var cases []nettest.Case
	for _, target := range []quantizers.Target{portable, fixedPoint} {
		for seed := range *networks {
			m := nettest.Network(seed, target, nettest.Options{Softmax: seed%3 == 0})
			models, cases = append(models, m), append(cases, nettest.NewCase(t, m, 2+seed%15, writeCodes))
		}
	}
	var adds, fused int
	operators := map[string]bool{}
	for i, seen := range agree(t, cases...) {
		var weighted int
		for _, l := range models[i].Layers {
			switch op := l.Op.(type) {
			case *integer.Conv, *integer.Dense:
				weighted++
			case *integer.Add:
				if !op.Subtract && models[i].Target == portable.Name() {
					adds++
				}
			}
		}
		for _, name := range seen.Fused {
			operators[name] = true
		}
		k := seen.Kernels
		onIntegers := k["QLinearConv"] + k["ConvInteger"] + k["MatMulInteger"]
		if models[i].Target == portable.Name() {
			onIntegers, fused = k["QLinearConv"], fused+k["QLinearAdd"]
		}
		if onIntegers < weighted {
			t.Errorf("%s: %d weighted layers run as %v", cases[i].Name, weighted, k)
		}
	}
	if len(operators) < 5 {
		t.Errorf("only these fused operators occur: %v", operators)
	}
	t.Logf("%d of %d portable additions run as QLinearAdd", fused, adds)
	if fused < adds*3/4 { // the rest come too near a tie
		t.Error("too few additions were fused")
	}
}
