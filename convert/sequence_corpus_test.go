package convert_test

import (
	"errors"
	"flag"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gorgonia.org/tensor"

	"github.com/go-qat/qat/convert"
	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/npy"
	"github.com/go-qat/qat/internal/oracle"
	"github.com/go-qat/qat/keras"
	"github.com/go-qat/qat/layers"
	"github.com/go-qat/qat/quantizers"
	"github.com/go-qat/qat/train"
	"github.com/go-qat/qat/train/data"
)

var long = flag.Bool("long", false, "also train on spoken digits, and take each published model that keeps state")

// likeGolden returns samples that are drawn from the values of a golden's inputs.
func likeGolden(golden map[string]npy.Array, n int, seed uint64) (inputs []tensor.Tensor) {
	rng := rand.New(rand.NewPCG(seed, 0))
	for _, name := range []string{"x", "x0", "x1"} {
		if x, ok := golden[name]; ok {
			pool := x.Float32()
			values := make([]float32, n*len(pool)/x.Shape[0])
			for i := range values {
				values[i] = pool[rng.IntN(len(pool))]
			}
			inputs = append(inputs, tensor.New(tensor.WithShape(append([]int{n}, x.Shape[1:]...)...),
				tensor.WithBacking(values)))
		}
	}
	return inputs
}

func TestSequenceCorpus(t *testing.T) {
	for _, name := range []string{
		"ecg_transformer.keras", "solar_attention.keras", "smog_bilstm.keras", "ncf_embedding.keras", "traffic_gru.h5",
		"gru_timedistributed.json",
	} {
		t.Run(name, func(t *testing.T) {
			path := oracle.Corpus(t, "keras/"+name)
			golden := must(npy.ReadFile(strings.TrimSuffix(path, filepath.Ext(path)) + ".golden.npz"))
			m, err := keras.Load(path)
			_, open := errors.AsType[*keras.ShapeError](err)
			if open {
				m, err = keras.Load(path, keras.Options{InputShapes: [][]int{golden["x"].Shape[1:]}})
			}
			q := must(layers.Quantize(must(m, err), quantizers.Config{}))
			seen := likeGolden(golden, 32, 1)
			unseen := likeGolden(golden, 16, 2)
			source := must(data.FromTensors(seen, must(m.Predict(seen...))))
			if err := train.Calibrate(t.Context(), q, source); err != nil {
				t.Fatal(err)
			}
			frozen := must(convert.Freeze(q))
			ratio := decibels(floats(must(m.Predict(unseen...))),
				floats(must(must(integer.NewEngine(frozen)).Predict(unseen...))))
			t.Logf("%.1f dB", ratio)
			if !(ratio >= 20) {
				t.Error("want 20 dB after calibration alone")
			}
			for _, extension := range []string{".tflite", ".onnx", ".c", ".npz"} {
				t.Logf("%s: %d bytes", extension,
					len(must(convert.Encode(frozen, "model"+extension, convert.Options{}))[0].Data))
			}

			for _, model := range []*layers.Model{m, q} {
				before := slices.Clone(model.Weights()[0].Data)
				labelled := must(data.FromTensors(unseen, must(m.Predict(likeGolden(golden, 16, 3)...))))
				// A run that does not help ends where it began, so its last step is what shows.
				var after []float32
				note := func(*train.Progress) error {
					after = slices.Clone(model.Weights()[0].Data)
					return nil
				}
				o := train.Options{Epochs: 1, BatchSize: 8, Loss: "mse", Callbacks: []train.Callback{note}}
				must(train.Fit(t.Context(), model, &data.Set{Train: labelled}, o))
				// The transformer normalizes one channel, so nothing before that learns.
				if slices.Equal(before, after) && name != "ecg_transformer.keras" {
					t.Error("training left the first layer as it was")
				}
			}
		})
	}
}

// digitModels classify 49 frames of 10 coefficients.
var digitModels = map[string]func(x layers.Tensor) layers.Tensor{
	"GRU": func(x layers.Tensor) layers.Tensor {
		return layers.Call(&layers.GRU{Recurrence: layers.Recurrence{Units: 64}}, x)
	},
	"LSTM": func(x layers.Tensor) layers.Tensor {
		return layers.Call(&layers.LSTM{Recurrence: layers.Recurrence{Units: 64}}, x)
	},
	"transformer": func(x layers.Tensor) layers.Tensor {
		residual := func(x, y layers.Tensor) layers.Tensor {
			return layers.Call(&layers.LayerNormalization{}, layers.Call(&layers.Add{}, x, y))
		}
		x = layers.Call(&layers.Conv1D{Filters: 32, KernelSize: []int{5}, Padding: "same"}, x)
		x = residual(x, layers.Call(&layers.MultiHeadAttention{NumHeads: 2, KeyDim: 16}, x, x))
		x = residual(x, layers.Chain(x, &layers.Dense{Units: 64, Activation: "gelu"}, &layers.Dense{Units: 32}))
		return layers.Call(&layers.GlobalAveragePooling1D{}, x)
	},
}

func digitModel(name string) *layers.Model {
	x := layers.Input(49, 10)
	return single(x, layers.Call(&layers.Dense{Units: 10},
		digitModels[name](layers.Call(&layers.BatchNormalization{}, x))))
}

func TestSpokenDigitsAtEightBits(t *testing.T) {
	if !*long {
		t.Skip("needs -long")
	}
	set := must(data.Open(oracle.Corpus(t, "data/fsdd_mfcc.npz")))
	for name := range digitModels {
		m := digitModel(name)
		must(train.Fit(t.Context(), m, set, train.Options{Epochs: 12, BatchSize: 32, LearningRate: 1e-2, ClipNorm: 1}))
		q := must(layers.Quantize(m, quantizers.Config{}))
		if err := train.Calibrate(t.Context(), q, set.Train); err != nil {
			t.Fatal(err)
		}
		calibrated := must(train.Evaluate(t.Context(), q, set.Test))["accuracy"]
		must(train.Fit(t.Context(), q, set, train.Options{Epochs: 1, BatchSize: 32}))
		float := must(train.Evaluate(t.Context(), m, set.Test))["accuracy"]
		tuned := must(train.Evaluate(t.Context(), q, set.Test))["accuracy"]
		t.Logf("%s: %.2f%% in float, %.2f%% calibrated, %.2f%% fine-tuned", name, 100*float, 100*calibrated, 100*tuned)
		if float < 0.9 || min(calibrated, tuned) < float-0.01001 {
			t.Error("want 90% in float, and at most a point less at 8 bits")
		}
	}
}
