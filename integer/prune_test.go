package integer_test

import (
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/nettest"
	"github.com/go-qat/qat/quantizers"
)

// withering returns a random network in which many channels are constant, nearly
// constant or unread.
func withering(seed int) *integer.Model {
	targets := quantizers.Targets()
	target := targets[seed%len(targets)]
	m := nettest.Network(seed, target, nettest.Options{Wide: target.MaxActivationBits() == 16 && seed%3 == 0})
	r := rand.New(rand.NewPCG(uint64(seed), 7))
	for _, l := range m.Layers {
		w := l.Weights()
		if w == nil || w.Bits == 1 {
			continue
		}
		n, depth := len(w.Channels), l.Inputs[0].Channels()
		for c := range n {
			switch r.IntN(4) {
			case 0:
				w.Channels[c].Rescale.Multiplier >>= 6 + r.IntN(12)
			case 1:
				for i := c; i < len(w.Codes); i += n {
					w.Codes[i] = 0
				}
			}
		}
		unread := r.Uint64() & r.Uint64()
		for i := range w.Codes {
			if unread>>(i/n%depth%64)&1 == 1 {
				w.Codes[i] = 0
			}
		}
	}
	return m
}

// randomRun returns the codes of each output for a random batch.
func randomRun(t *testing.T, m *integer.Model, seed int) (codes [][]int32) {
	t.Helper()
	engine, err := integer.NewEngine(m)
	if err != nil {
		t.Fatal(err)
	}
	outputs, err := engine.Run(nettest.Inputs(seed, m, 16)...)
	if err != nil {
		t.Fatal(err)
	}
	for _, out := range outputs {
		codes = append(codes, nettest.Codes(out))
	}
	return codes
}

func TestPruningKeepsTheOutputs(t *testing.T) {
	const networks = 200
	smaller := 0
	for seed := range networks {
		m := withering(seed)
		pruned := m.Pruned()
		if pruned == m {
			continue
		}
		smaller++
		if !reflect.DeepEqual(m, withering(seed)) {
			t.Fatalf("seed %d: pruning changed the model that it was given", seed)
		}
		if !slices.EqualFunc(randomRun(t, pruned, seed), randomRun(t, m, seed), slices.Equal) {
			t.Errorf("seed %d: the outputs differ", seed)
		}
	}
	if smaller < networks/8 {
		t.Errorf("only %d of %d networks lost a channel", smaller, networks)
	}
}
