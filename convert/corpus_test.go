package convert_test

import (
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gorgonia.org/tensor"

	"github.com/go-qat/qat/convert"
	"github.com/go-qat/qat/convert/csource"
	"github.com/go-qat/qat/convert/onnx"
	"github.com/go-qat/qat/convert/tflite"
	"github.com/go-qat/qat/internal/oracle"
	"github.com/go-qat/qat/keras"
	"github.com/go-qat/qat/layers"
	"github.com/go-qat/qat/quantizers"
	"github.com/go-qat/qat/train"
	"github.com/go-qat/qat/train/data"
)

func TestCorpusGoesThroughEveryStage(t *testing.T) {
	if testing.Short() {
		t.Skip("takes too long")
	}
	for _, golden := range must(filepath.Glob(filepath.Join(oracle.Corpus(t, "keras"), "*.golden.npz"))) {
		stem := strings.TrimSuffix(golden, ".golden.npz")
		t.Run(filepath.Base(stem), func(t *testing.T) {
			files := []string{stem + ".keras", stem + ".h5", stem + ".json"}
			set, options := must(data.Open(golden)), keras.Options{}
			inputs, _ := set.Train.Fields()
			for _, f := range inputs {
				options.InputShapes = append(options.InputShapes, f.Shape)
			}
			m := must(keras.Load(files[slices.IndexFunc(files, func(name string) bool { _, err := os.Stat(name); return err == nil })], options))
			q := must(layers.Quantize(m, quantizers.Config{}))
			if err := train.Calibrate(t.Context(), q, set.Train); err != nil {
				t.Fatal(err)
			}
			frozen := must(convert.Freeze(q))
			predict := func(p *train.Predictor) []tensor.Tensor {
				// A softmax has 256 levels, too few for the 1,000 classes of MobileNet.
				if m.OutputShapes()[0][0] == 1000 {
					p = p.WithoutSoftmax()
				}
				return must(p.Predict(t.Context(), set.Train))
			}
			if db := decibels(floats(predict(must(train.NewPredictor(m)))), floats(predict(must(train.NewFrozenPredictor(frozen))))); !(db >= 20) {
				t.Errorf("%.1f dB from the float model", db)
			}
			for _, err := range []error{
				tflite.Write(io.Discard, frozen, tflite.Options{}),
				onnx.Write(io.Discard, frozen, onnx.Options{}),
				csource.Write(io.Discard, io.Discard, frozen, csource.Options{}),
			} {
				if err != nil {
					t.Error(err)
				}
			}
			must(train.Fit(t.Context(), q, set, train.Options{}))
		})
	}
}
