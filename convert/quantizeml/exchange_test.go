package quantizeml_test

import (
	"bytes"
	"flag"
	"fmt"
	"maps"
	"math"
	"math/bits"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gorgonia.org/tensor"

	"github.com/go-qat/qat/convert"
	"github.com/go-qat/qat/convert/quantizeml"
	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/cpu"
	"github.com/go-qat/qat/internal/npy"
	"github.com/go-qat/qat/internal/oracle"
	"github.com/go-qat/qat/internal/plans"
	"github.com/go-qat/qat/keras"
	"github.com/go-qat/qat/layers"
	"github.com/go-qat/qat/quantizers"
	"github.com/go-qat/qat/train"
	"github.com/go-qat/qat/train/data"
)

var long = flag.Bool("long", false, "exchange each network at both widths")

// must returns v, and panics on an error, which fails the test with its trace.
func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func batch(a npy.Array) tensor.Tensor {
	return tensor.New(tensor.WithShape(a.Shape...), tensor.WithBacking(a.Float32()))
}

func predict(m *integer.Model, x npy.Array) []tensor.Tensor {
	return must(must(integer.NewEngine(m)).Predict(batch(x)))
}

// distance returns the largest difference as a share of want's largest magnitude.
func distance(got tensor.Tensor, want npy.Array) float64 {
	worst, largest := 0.0, 0.0
	for i, v := range want.Float32() {
		worst, largest = max(worst, math.Abs(float64(got.Data().([]float32)[i]-v))), max(largest, math.Abs(float64(v)))
	}
	return worst / largest
}

// checkTheirs compares our reading of a file with QuantizeML's outputs.
func checkTheirs(t *testing.T, path string) {
	t.Helper()
	arrays, m := must(npy.ReadFile(path+".npz")), must(keras.Load(path+".h5"))
	frozen := must(convert.Freeze(m))
	for i, y := range predict(frozen, arrays["x"]) {
		tolerance := 0.0
		function, _ := frozen.Activation(frozen.Outputs[i])
		if function != "" {
			tolerance = 0.003 // its softmax is float, and ours takes logits in steps of 1/256
		}
		d := distance(y, arrays["y"+string(rune('0'+i))])
		if !(d <= tolerance) {
			t.Errorf("output %d is off by %g of its range", i, d)
		}
	}
}

func TestReadsGolden(t *testing.T) { checkTheirs(t, "testdata/residual-4-axis") }

// TestKeepsItsIntegers saves a model that is still as QuantizeML quantized it.
func TestKeepsItsIntegers(t *testing.T) {
	m, path := must(keras.Load("testdata/residual-4-axis.h5")), filepath.Join(t.TempDir(), "m.keras")
	if err := keras.Save(m, path); err != nil {
		t.Fatal(err)
	}
	m = must(keras.Load(path))
	files := must(convert.Encode(must(convert.Freeze(m)), "m.h5", convert.Options{Origin: quantizeml.Origin(m)}))
	if !bytes.Equal(files[0].Data, must(os.ReadFile("testdata/residual-4-axis.h5"))) {
		t.Error("the .h5 file changed on its way through a .keras file")
	}
}

func TestChangedModelCannotExportTheOldFile(t *testing.T) {
	m := must(keras.Load("testdata/residual-4-axis.h5"))
	file := quantizeml.Origin(m)
	for name, change := range map[string]func(*integer.Model){
		"a weight":  func(m *integer.Model) { m.Layers[0].Weights().Codes[0] ^= 1 },
		"a scale":   func(m *integer.Model) { m.Outputs[0].Scales[0] *= 2 },
		"an output": func(m *integer.Model) { m.Outputs[0] = m.Layers[0].Output },
	} {
		frozen := must(convert.Freeze(m))
		change(frozen)
		for _, o := range []convert.Options{{}, {Origin: file}} {
			if _, err := convert.Encode(frozen, "m.h5", o); err == nil || !strings.Contains(err.Error(), "again whole") {
				t.Errorf("after a change of %s: got error %v, want a refusal", name, err)
			}
		}
	}

	clone := must(m.Clone())
	if !bytes.Equal(quantizeml.Origin(clone), file) {
		t.Error("a clone lost the file")
	}
	kernel := layers.Variables(clone)[0]
	if err := kernel.SetValues(make([]float32, len(kernel.Values()))); err != nil {
		t.Fatal(err)
	}
	if _, err := convert.Freeze(clone); err == nil || quantizeml.Origin(clone) != nil {
		t.Error("a model with other weights still gives the file's integers")
	}
}

// fit trains m for a few steps to give the first output of the float model.
func fit(t *testing.T, m, float *layers.Model, x npy.Array) {
	t.Helper()
	source := must(data.FromTensors([]tensor.Tensor{batch(x)}, must(cpu.Predict(plans.Float(float), batch(x)))))
	must(train.Fit(t.Context(), m, &data.Set{Train: source}, train.Options{Epochs: 2, BatchSize: 16, Loss: "mse"}))
}

func TestExchange(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	theirs := []string{"mobilenet-8-axis", "residual-4-tensor", "others-8-tensor"}
	if *long {
		theirs = append(theirs, "dscnn-4-tensor", "dscnn-8-axis", "mobilenet-4-tensor", "residual-4-axis", "residual-8-tensor")
	}
	oracle.Python(t, oracle.TensorFlow, "testdata/exchange.py", append([]string{"quantize", dir}, theirs...)...)

	ours, trained := map[string]*integer.Model{}, map[string]*layers.Model{}
	for _, name := range theirs {
		t.Run("from/"+name, func(t *testing.T) {
			path := filepath.Join(dir, name)
			checkTheirs(t, path)
			m, x := must(keras.Load(path+".h5")), must(npy.ReadFile(path + ".npz"))["x"]
			export := func() {
				ours[name], trained[name] = convert.WithoutSoftmax(must(convert.Freeze(m))), m
				if err := convert.Export(ours[name], path+".h5"); err != nil {
					t.Fatal(err)
				}
			}
			if strings.HasPrefix(name, "others") {
				fit(t, m, m, x)
				export()
				return
			}
			// Undoing QuantizeML's calibration gives the float model back, but for float32's rounding.
			float := must(keras.Load(path + ".float.h5"))
			want := must(cpu.Predict(plans.Float(float), batch(x)))[0]
			d := distance(must(cpu.Predict(plans.Float(m), batch(x)))[0], npy.Array{Data: want.Data()})
			if !(d < 1e-4) {
				t.Errorf("the float model is off by %g of its range", d)
			}

			config := must(quantizeml.ParseConfig(must(os.ReadFile(path+".json")), float))
			// Half of the models go on from QuantizeML's, and half from its configuration.
			if strings.HasSuffix(name, "tensor") {
				m = must(layers.Quantize(float, config))
			}
			fit(t, m, float, x)
			if quantizeml.Origin(m) != nil {
				t.Error("training left the model as in the file")
			}
			export()
		})
	}

	names := slices.Sorted(maps.Keys(ours))
	refusals := oracle.Python(t, oracle.TensorFlow, "testdata/exchange.py", append([]string{"run", dir}, names...)...)
	t.Logf("cnn2snn refuses:\n%s", refusals)
	for _, name := range names {
		t.Run("to/"+name, func(t *testing.T) {
			path := filepath.Join(dir, name)
			checkTheirs(t, path)
			arrays := must(npy.ReadFile(path + ".npz"))
			y := predict(ours[name], arrays["x"])
			for i := range y {
				d := distance(y[i], arrays[fmt.Sprint("y", i)])
				if d != 0 {
					t.Errorf("QuantizeML is off by %g of the range", d)
				}
			}
			checkRecorders(t, trained[name], arrays)
			// Akida lacks the first kernel of DS-CNN.
			akida, converted := arrays["akida"]
			reasons := quantizeml.Akida(ours[name])
			beyondAkida := strings.HasPrefix(name, "others") || strings.HasPrefix(name, "dscnn")
			if converted != (reasons == nil) || converted == beyondAkida {
				t.Errorf("cnn2snn converts it: %t; we foresee %q", converted, reasons)
			}
			if converted && distance(y[0], akida) != 0 {
				t.Errorf("Akida is off by %g of the range", distance(y[0], akida))
			}
		})
	}
}

// checkRecorders compares those of a frozen model with QuantizeML's, for its file.
func checkRecorders(t *testing.T, m *layers.Model, records map[string]npy.Array) {
	t.Helper()
	compared := 0
	check := func(key string, got []int) {
		want := records[key]
		for c, v := range got {
			if want.Data == nil || float32(v) != want.Float32()[c%len(want.Float32())] {
				t.Errorf("%s: recorded %v, want %v", key, got, want.Data)
				return
			}
			compared++
		}
	}
	for _, b := range plans.Of(m).Blocks {
		switch l := m.Layer(b.Name()).(type) {
		case *layers.QuantizedAdd:
			check(l.Name+".a_shift", l.AShift.Value())
			check(l.Name+".b_shift", l.BShift.Value())
			check(l.Name+".shift", l.OutputShift.Value())
		case *layers.Quantized:
			name := strings.ReplaceAll(b.Name(), "/", "_")
			if len(l.WeightQuantizers) != 1 {
				continue
			}
			check(name+".bias_shift", l.BiasShift.Value())
			if records[name+".shift"].Data == nil {
				name += "_relu"
			}
			// QuantizeML gives a multiplier that was cut its 8 bits back, as zeros.
			multipliers, shifts := l.Multiplier.Value(), l.OutputShift.Value()
			for c, multiplier := range multipliers {
				cut := 8 - bits.Len(uint(multiplier))
				multipliers[c], shifts[c] = multiplier<<8>>(8-cut), shifts[c]-cut
			}
			check(name+".multiplier", multipliers)
			check(name+".shift", shifts)
		}
	}
	if compared == 0 {
		t.Error("nothing was recorded")
	}
}

func TestRefusesByLayer(t *testing.T) {
	pool := &layers.AveragePooling2D{PoolSize: []int{3}, Padding: "same"}
	for want, l := range map[string]layers.Layer{
		`layer "odd": QuantizeML has no layer that gives the same table of tanh`: &layers.Activation{Activation: "tanh"},
		`layer "odd": QuantizeML has no layer for *integer.AveragePool`:          pool,
	} {
		conv := &layers.Conv2D{Filters: 2, KernelSize: []int{1}}
		m := must(layers.Sequential(layers.Input(4, 4, 2), conv, layers.Named("odd", l)))
		frozen := must(train.Rehearse(t.Context(), m, quantizers.Config{Target: "fixedpoint"}))
		var file bytes.Buffer
		if err := quantizeml.Write(&file, frozen); err == nil || err.Error() != want || file.Len() > 0 {
			t.Errorf("got error %v and %d bytes, want %s", err, file.Len(), want)
		}
		got := quantizeml.Akida(frozen)
		if !slices.Contains(got, want) {
			t.Errorf("got the reasons %q, want %s", got, want)
		}
	}
}
