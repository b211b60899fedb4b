package keras_test

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/go-qat/qat/internal/oracle"
	"github.com/go-qat/qat/keras"
	"github.com/go-qat/qat/layers"
)

func TestStatefulLayersMatchKeras(t *testing.T) {
	kept := layers.Recurrence{Units: 3, Stateful: true, ReturnSequences: true}
	last := layers.Recurrence{Units: 2, Stateful: true}
	dir, models := t.TempDir(), map[string]*layers.Model{}
	var paths []string
	for steps, extension := range map[int]string{1: ".h5", 3: ".keras"} {
		m := must(layers.Sequential(layers.Input(steps, 2),
			&layers.LSTM{Recurrence: kept},
			&layers.Bidirectional{Layer: &layers.GRU{Recurrence: kept}},
			&layers.SimpleRNN{Recurrence: kept},
			&layers.LSTM{Recurrence: last},
		))(t)
		path := filepath.Join(dir, fmt.Sprint(steps, extension))
		roundTrip(t, m, path)
		paths, models[path] = append(paths, path), m
	}
	oracle.Python(t, oracle.Runtimes, "testdata/stateful.py", paths...)
	for path, m := range models {
		matches(t, m, path+".npz")
		matches(t, must(keras.Load(path+".again.keras"))(t), path+".npz")
		if must(keras.Load(path, keras.Options{ResetStates: true}))(t).Stateful() {
			t.Error("ResetStates has left the model its state")
		}
	}
}
