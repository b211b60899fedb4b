package csource_test

import (
	"fmt"
	"maps"
	"math"
	"testing"

	"github.com/go-qat/qat/convert/csource"
	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/nettest"
	"github.com/go-qat/qat/quantizers"
)

// once returns an export with one test vector.
func once(m *integer.Model, name string) export {
	return export{m, csource.Options{Name: name, TestVectors: nettest.Inputs(0, m, 1)}}
}

// compareTimes is like compare on an M4 and an M55, and wants each estimate within 15% of its count.
func compareTimes(t *testing.T, exports []export) {
	t.Helper()
	onM4, onM55 := compare(t, cortexM4, exports), compare(t, cortexM55, exports)
	for i, e := range exports {
		var estimate csource.Time
		for _, layer := range csource.Times(e.Model) {
			estimate = estimate.Plus(layer)
		}
		pairs := [][2]int{{estimate.M4Cycles, onM4[i].Cycles}, {estimate.M55Instructions, onM55[i].Instructions}}
		for _, pair := range pairs {
			const calls = 100 // what the entry point adds to a small layer
			if math.Abs(float64(pair[0]-pair[1])) > 0.15*float64(pair[1])+calls {
				t.Errorf("%s: the estimate is %d, and the count %d; go run ./bench/mcu -fit renews the rates",
					e.Options.Name, pair[0], pair[1])
			}
		}
	}
}

// TestTimesOfEachKindOfLayer takes seeds that the rates were not fitted to.
func TestTimesOfEachKindOfLayer(t *testing.T) {
	t.Parallel()
	var exports []export
	for i := range nettest.SizedKinds {
		seed := 1000*nettest.SizedKinds + i
		exports = append(exports, once(nettest.Sized(seed), fmt.Sprint("sized", seed)))
	}
	compareTimes(t, exports)
}

// The kernels of all these layers together take several times the flash of any one.
func TestFlashCountsEachSharedKernel(t *testing.T) {
	t.Parallel()
	m := &integer.Model{Small: true}
	for seed := range nettest.SizedKinds {
		one := nettest.Sized(seed)
		m.Inputs, m.Outputs = append(m.Inputs, one.Inputs...), append(m.Outputs, one.Outputs...)
		m.Layers = append(m.Layers, one.Layers...)
	}
	bytes, estimate := flash(t, m), must(csource.CortexM4.Flash(m))
	if bytes > estimate || estimate > bytes*5/4 {
		t.Errorf("it takes %d bytes, want the estimate, %d, to be at most a quarter more", bytes, estimate)
	}
}

// TestTimesOfWholeModels takes one that keeps state, and one that runs in chains.
func TestTimesOfWholeModels(t *testing.T) {
	t.Parallel()
	compact := mlperfModel(t, "sww")
	compact.Compact = true
	compareTimes(t, []export{once(wakeWord(t), "wake"), once(compact, "compact")})
}

// Work that the fit never saw would be estimated to take no time.
func TestAllWorkHasARate(t *testing.T) {
	t.Parallel()
	models := []*integer.Model{wakeWord(t), nettest.Sound(0, 64, 24, 16, 8, 32, 10, 22)}
	for _, name := range []string{"hello_world", "micro_speech", "mnist_lstm"} {
		models = append(models, microExample(t, name))
	}
	for seed := range *networks {
		target := quantizers.Targets()[seed%3]
		o := nettest.Options{Wide: target.MaxActivationBits() == 16 && seed%2 == 1, Softmax: true}
		models = append(models, nettest.Network(seed, target, o), nettest.Sequence(seed, target, o))
	}
	for _, p := range []csource.Processor{csource.CortexM4, csource.CortexM55} {
		all := csource.Work{}
		for _, m := range models {
			for _, work := range p.Work(m) {
				maps.Copy(all, work)
			}
		}
		for name := range all {
			if !p.HasRate(name) {
				t.Errorf("%s has no rate for %q: nettest.Sized must draw such a layer", p.Name, name)
			}
		}
	}
}
