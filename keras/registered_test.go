package keras_test

import (
	"flag"
	"path/filepath"
	"testing"

	"github.com/go-qat/qat/internal/oracle"
	"github.com/go-qat/qat/keras"
	"github.com/go-qat/qat/layers"
)

var customKeras = flag.String("custom-keras", oracle.Runtimes, "the Python environment: rt, or tf for Keras 2")

// gated is the layer of testdata/registered.py.
type gated struct {
	layers.Base
	Named bool `keras:"named"`
	// First is the name of the first dense layer, if it is not its attribute.
	First string
}

func (l *gated) Emit(b *layers.Builder, x *layers.Value) *layers.Value {
	gain := b.Weight(layers.Weight{Name: "gain", Shape: []int{4}})
	offset := b.Weight(layers.Weight{Name: "offset", Shape: []int{4}})
	y := b.Call("", &affine{gain: gain, offset: offset}, x)
	y = b.Call("first", layers.Named(l.First, &layers.Dense{Units: 4}), y)
	y = b.Call("second", &layers.Dense{Units: 4}, y)
	y = b.Call("norm", &layers.BatchNormalization{}, y)
	return b.Call("last", &layers.Dense{Units: 2}, y)
}

// affine applies weights that have their values already.
type affine struct {
	layers.Base
	gain, offset *layers.Param
}

func (l *affine) Emit(b *layers.Builder, x *layers.Value) *layers.Value {
	return b.Call("", &layers.Rescaling{Scale: l.gain.Data, Offset: l.offset.Data}, x)
}

func TestRegisteredLayersTakeTheirWeightsByName(t *testing.T) {
	dir := t.TempDir()
	oracle.Python(t, *customKeras, "testdata/registered.py", dir)
	loads := func(name string) {
		t.Helper()
		// A clone emits its layers again, with the weights that were loaded.
		m := must(must(keras.Load(filepath.Join(dir, name+".h5")))(t).Clone())(t)
		matches(t, m, filepath.Join(dir, name+".npz"))
		path := filepath.Join(dir, "again.h5")
		check(t, keras.Save(m, path))
		if !sameWeights(m, must(keras.Load(path))(t)) {
			t.Errorf("%s: its weights change as it is saved and loaded", name)
		}
	}
	layers.Register("testGated", &gated{})
	loads("named")
	loads("nested")
	_, err := keras.Load(filepath.Join(dir, "unnamed.h5"))
	refused(t, err, `"block"`, "dense_1/kernel", `["first" "second"]`, "layers.Named")

	layers.Register("testGated", &gated{First: "dense_2"})
	loads("unnamed")
}
