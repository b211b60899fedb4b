package train_test

import (
	"encoding/json"
	"math"
	"path/filepath"
	"testing"

	"github.com/go-qat/qat/internal/oracle"
	"github.com/go-qat/qat/keras"
	"github.com/go-qat/qat/train"
	"github.com/go-qat/qat/train/data"
	"github.com/go-qat/qat/train/internal/toy"
)

// The loss, the optimizer and its schedule all come from the file. Each model is saved again
// first, and Keras must then read the same loss from that.
func TestStepsMatchKeras(t *testing.T) {
	dir := t.TempDir()
	var cases map[string]struct {
		Steps   int
		Metrics train.Metrics
	}
	resnet, cifar := oracle.Corpus(t, "mlperf-tiny/resnet8.h5"), oracle.Corpus(t, "data/cifar10.npz")
	// That environment has Keras 3 too, on a backend that need not compile each case.
	printed := oracle.Python(t, oracle.TensorFlow, "testdata/keras_step.py", resnet, cifar, dir)
	toy.Check(t, json.Unmarshal(printed, &cases))
	if len(cases) < 60 {
		t.Fatalf("only %d cases", len(cases))
	}
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			stem := filepath.Join(dir, name)
			toy.Check(t, keras.Save(ok(keras.Load(stem+".keras")), stem+"_ours.keras"))
			m, set := ok(keras.Load(stem+"_ours.keras")), ok(data.Open(stem+".npz"))
			got := ok(train.Evaluate(t.Context(), m, set.Test))
			for metric, want := range c.Metrics {
				value, found := got[metric]
				if !found || !(math.Abs(value-want) <= 1e-4*math.Abs(want)) { // float32 sums
					t.Errorf("%s is %v, and Keras's %v", metric, value, want)
				}
			}

			before := ok(m.Clone()).Weights()
			ok(train.Fit(t.Context(), m, set, train.Options{Epochs: c.Steps}))
			for i, w := range ok(keras.Load(stem + "_after.keras")).Weights() {
				// Sums in another order flip the odd ReLU, which shows in the third digit
				// of a step. The floor is the rounding of the weight itself.
				moved, size := toy.Distance(w.Data, before[i].Data), toy.Distance(w.Data, make([]float32, len(w.Data)))
				miss := toy.Distance(w.Data, m.Weights()[i].Data)
				if !(miss <= 5e-3*moved+1e-6*max(size, 1)) {
					t.Errorf("weight %d (%s) moved by %v, and is %v from Keras's", i, w.Name, moved, miss)
				}
			}
		})
	}
	var reread map[string]float64
	toy.Check(t, json.Unmarshal(oracle.Python(t, oracle.Runtimes, "testdata/keras_reread.py", dir), &reread))
	for name, c := range cases {
		// The backend is another, and so is the order of its sums.
		if name != "outputs_in_a_dict" && name != "resnet8" && !(math.Abs(reread[name]/c.Metrics["loss"]-1) < 1e-4) {
			t.Errorf("%s: Keras scores our file %v, and its own %v", name, reread[name], c.Metrics["loss"])
		}
	}
}
