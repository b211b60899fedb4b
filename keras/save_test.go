package keras_test

import (
	"bytes"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/go-qat/qat/internal/oracle"
	"github.com/go-qat/qat/internal/plans"
	"github.com/go-qat/qat/keras"
	"github.com/go-qat/qat/layers"
	"github.com/go-qat/qat/quantizers"
)

func sameWeights(a, b *layers.Model) bool {
	same := func(v, w *layers.Variable) bool { return slices.Equal(v.Values(), w.Values()) }
	return slices.EqualFunc(layers.Variables(a), layers.Variables(b), same)
}

func TestQuantizedModelReloadsExactly(t *testing.T) {
	widths := map[string]quantizers.LayerConfig{"re_*": {OutputBits: 5}}
	q := must(layers.Quantize(small(t), quantizers.Config{Target: "fixedpoint", WeightBits: 3, Layers: widths}))(t)
	q.Compiled = layers.Compiled{
		Losses:    []layers.Loss{{Name: "categorical_crossentropy", FromLogits: true, Weight: 1.0}},
		Optimizer: layers.Optimizer{Name: "sgd", LearningRate: 0.1, Momentum: 0.9},
	}
	for i, b := range plans.Of(q).Blocks {
		b.Output.Step, b.Output.Below = 1/float32(i+3), int32(i)
		b.Shifts[0].Record(i)
		if b.Weights != nil {
			b.Weights.Calibrate(q.Weights()[0].Data[:30], make([]float32, b.Out.Channels()))
		}
	}
	for _, name := range []string{"q.keras", "q.h5"} {
		path := filepath.Join(t.TempDir(), name)
		check(t, keras.Save(q, path))
		got := must(keras.Load(path))(t)
		state := func(m *layers.Model) []any { return []any{m.QuantizerState(), m.Quantization(), m.Compiled} }
		averages := got.Layer("add").(*layers.QuantizedAdd).Average
		if !reflect.DeepEqual(state(got), state(q)) || !sameWeights(got, q) || !averages {
			t.Errorf("%s came back changed", name)
		}
		mode := must(os.Stat(path))(t).Mode()
		if mode != 0o644 && runtime.GOOS != "windows" {
			t.Errorf("%s has mode %v", name, mode)
		}
	}
}

func TestFailedSaveLeavesNothing(t *testing.T) {
	type unregistered struct{ layers.ReLU }
	folder := t.TempDir()
	refused(t, keras.Save(small(t), filepath.Join(folder, "m.pb")), "want the extension")
	m := must(layers.Sequential(layers.Input(2), &unregistered{}))(t)
	refused(t, keras.Save(m, filepath.Join(folder, "m.keras")), "layers.Register")
	left := must(os.ReadDir(folder))(t)
	if len(left) > 0 {
		t.Errorf("left %v", left)
	}
}

func TestLoadWeights(t *testing.T) {
	build := func(seed uint64, units int) *layers.Model {
		stack := layers.Stack(layers.Input(3), &layers.Dense{Units: 2}, &layers.Dense{Units: units})
		return must(layers.Build(stack, layers.BuildOptions{Seed: seed}))(t)
	}
	for _, extension := range []string{".weights.h5", ".h5", ".keras"} {
		path, m, other := file(t, "m"+extension, encoded(t, build(1, 4), extension)), build(2, 4), build(2, 5)
		check(t, keras.LoadWeights(m, path))
		if !sameWeights(m, build(1, 4)) {
			t.Errorf("%s: the weights differ", extension)
		}
		refused(t, keras.LoadWeights(other, path), "want shape [2 5], got [2 4]")
		if !sameWeights(other, build(2, 5)) {
			t.Errorf("%s: a failed load changed the weights", extension)
		}
	}
}

func TestFormatIsToldByContent(t *testing.T) {
	m := small(t)
	for written, name := range map[string]string{".keras": "m.h5", ".h5": "m.keras"} {
		if !sameWeights(m, must(keras.Load(file(t, name, encoded(t, m, written))))(t)) {
			t.Errorf("a %s file named %s came back changed", written, name)
		}
	}
}

func TestRegisteredLambda(t *testing.T) {
	layers.Register("test_lambda", &layers.Rescaling{Scale: 2})
	data := edited(t, encoded(t, small(t), ".keras"), "config.json", func(text string) string {
		return replace(t, `"class_name":"ReLU"`, `"class_name":"Lambda"`)(strings.ReplaceAll(text, "re_lu", "test_lambda"))
	})
	m := must(keras.Load(file(t, "m.keras", data)))(t)
	if l, ok := m.Layer("test_lambda").(*layers.Rescaling); !ok || l.Scale != 2 {
		t.Errorf("got %#v", m.Layer("test_lambda"))
	}
	if bytes.Contains(encoded(t, m, ".keras"), []byte(`"class_name":"test_lambda"`)) {
		t.Error("a stock layer was saved under a class that Keras lacks")
	}
}

func TestTrainedGrids(t *testing.T) {
	m := must(keras.Load(oracle.Corpus(t, "keras/qkeras_mnist.json")))(t)
	m = must(keras.Load(file(t, "m.keras", encoded(t, m, ".keras"))))(t)
	conv := must(layers.Quantize(m, quantizers.Config{}))(t).Layer("q_conv2d").(*layers.Quantized)
	w := conv.WeightQuantizers[0]
	if w.Bits != 6 || w.Steps[0] != 1.0/32 || conv.OutputQuantizer.Bits != 6 || conv.OutputQuantizer.Step != 1.0/64 {
		t.Errorf("got %+v and %+v, want quantized_bits(6) and quantized_relu(6)", w, conv.OutputQuantizer)
	}
	conv = must(layers.Quantize(m, quantizers.Config{ActivationBits: 4}))(t).Layer("q_conv2d").(*layers.Quantized)
	if conv.OutputQuantizer.Bits != 4 {
		t.Errorf("got %+v, want the configured 4 bits", conv.OutputQuantizer)
	}
	q := must(layers.Quantize(must(keras.Load(oracle.Corpus(t, "keras/tfmot_mnist.h5")))(t), quantizers.Config{}))(t)
	if !plans.Of(q).Calibrated() {
		t.Errorf("the ranges of TFMOT leave quantizers unset: %+v", q.QuantizerState())
	}
}

// TestFormatVersion1 fails if a change to how blocks are found or named would
// strand the files that users have saved. Such a change needs a new version.
func TestFormatVersion1(t *testing.T) {
	m := must(keras.Load("testdata/format1.keras"))(t)
	dense := m.Layer("dense").(*layers.Quantized)
	w := dense.WeightQuantizers[0]
	if !plans.Of(m).Calibrated() || w.Bits != 3 || len(w.Steps) != 5 || dense.OutputQuantizer.Bits != 4 {
		t.Errorf("got %+v", m.QuantizerState())
	}
}

func TestResetStates(t *testing.T) {
	m := must(layers.Sequential(layers.Input(3, 2), &layers.GRU{Recurrence: layers.Recurrence{Units: 2}}))(t)
	data := edited(t, encoded(t, m, ".keras"), "config.json", replace(t, `"units":2`, `"units":2,"stateful":true`))
	if !sameWeights(m, must(keras.Load(file(t, "m.keras", data), keras.Options{ResetStates: true}))(t)) {
		t.Error("the weights differ")
	}
}

func TestArrayAsKeras22WritesIt(t *testing.T) {
	asArray := replace(t, `"threshold":0`, `"max_value":{"type":"ndarray","value":6.0}`)
	data := edited(t, encoded(t, small(t), ".keras"), "config.json", asArray)
	l := must(keras.Load(file(t, "m.keras", data)))(t).Layer("re_lu").(*layers.ReLU)
	if l.MaxValue != 6.0 {
		t.Errorf("got %+v", l)
	}
}
