package csource_test

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/go-qat/qat/convert/csource"
	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/nettest"
)

// alone returns an export of one layer, with one test vector.
func alone(l *integer.Layer, name string) export {
	m := &integer.Model{Layers: []*integer.Layer{l}, Outputs: []*integer.Tensor{l.Output}}
	for _, x := range l.Inputs {
		if x.Constant == nil && !slices.Contains(m.Inputs, x) {
			m.Inputs = append(m.Inputs, x)
		}
	}
	return export{m, csource.Options{Name: name, TestVectors: nettest.Inputs(0, m, 1)}}
}

// TestTimesAreNearTheCounts takes the layers of two models that between them have each common kind.
func TestTimesAreNearTheCounts(t *testing.T) {
	t.Parallel()
	var exports []export
	for _, name := range []string{"resnet8", "sww"} {
		for i, l := range mlperfModel(t, name).Layers {
			if _, ok := l.Op.(*integer.Reshape); !ok {
				exports = append(exports, alone(l, fmt.Sprint(name, "_", i)))
			}
		}
	}
	onM4, onM55 := compare(t, cortexM4, exports), compare(t, cortexM55, exports)
	for i, e := range exports {
		estimate := csource.Times(e.Model)[0]
		pairs := [][2]int{{estimate.M4Cycles, onM4[i].Cycles}, {estimate.M55Instructions, onM55[i].Instructions}}
		for _, pair := range pairs {
			const calls = 200 // what the entry point adds to a small layer
			if math.Abs(float64(pair[0]-pair[1])) > 0.15*float64(pair[1])+calls {
				t.Errorf("%s: the estimate is %d, and the count %d", e.Options.Name, pair[0], pair[1])
			}
		}
	}
}
