package keras_test

import (
	"errors"
	"flag"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gorgonia.org/tensor"

	"github.com/go-qat/qat/convert"
	"github.com/go-qat/qat/internal/npy"
	"github.com/go-qat/qat/internal/oracle"
	"github.com/go-qat/qat/keras"
	"github.com/go-qat/qat/layers"
	"github.com/go-qat/qat/quantizers"
	"github.com/go-qat/qat/train"
	"github.com/go-qat/qat/train/data"
)

var (
	applications = flag.String("applications", "", "a `folder` that testdata/applications.py has filled")
	long         = flag.Bool("long", false, "also take the applications, and the cases beside the corpus")
)

// throughEveryStage checks a model against its golden, calibrates it on the same
// inputs, and trains it.
func throughEveryStage(t *testing.T, name string, m *layers.Model, c quantizers.Config, golden string) *subject {
	matches(t, m, golden)
	x := inputsFor(t, m, must(npy.ReadFile(golden))(t))
	if name == "sr_unet.h5" { // at its 400×600 pixels, TFLite Micro alone would take a minute
		const side = 64
		m.Network().Inputs[0].Shape = []int{side, side, 3}
		m = must(layers.Build(m.Network(), layers.BuildOptions{}))(t)
		x[0] = tensor.Materialize(must(x[0].Slice(nil, tensor.S(0, side), tensor.S(0, side)))(t))
	}
	// On these inputs one always answers about 0.007, which is two codes of a sigmoid, and the
	// other 1, which passes no gradient.
	if name == "separable_resnet.h5" || name == "ecg_conv1d.keras" {
		m.Layer(m.OutputNames()[0]).(*layers.Dense).Activation = "linear"
		m = must(layers.Build(m.Network(), layers.BuildOptions{}))(t)
	}
	s := newSubject(t, name, m, c, x)
	source := must(data.FromTensors(s.x, nil))(t)
	predict := func(p *train.Predictor) (all []float32) {
		// A softmax has 256 levels, too few for the 1,000 classes of MobileNet.
		if m.OutputShapes()[0][0] == 1000 {
			p = p.WithoutSoftmax()
		}
		for _, y := range must(p.Predict(t.Context(), source))(t) {
			all = append(all, floats(y)...)
		}
		return all
	}
	db := decibels(predict(must(train.NewPredictor(m))(t)), predict(must(train.NewFrozenPredictor(s.frozen))(t)))
	t.Logf("%.1f dB", db)
	if !(db >= 20) {
		t.Error("want 20 dB from the float model, after calibration alone")
	}
	s.choose(t, 1)
	s.takesSteps(t)
	return s
}

func TestCorpus(t *testing.T) {
	paths := must(filepath.Glob(filepath.Join(oracle.Corpus(t, "keras"), "*")))(t)
	for _, name := range []string{"keras_conv3d", "keras_structured"} {
		paths = append(paths, oracle.Corpus(t, "../cases/frameworks/"+name+".keras"))
	}
	if *long {
		paths = append(paths, must(filepath.Glob(filepath.Join(oracle.Corpus(t, "../cases/keras"), "*")))(t)...)
		paths = append(paths, oracle.Corpus(t, "../cases/frameworks/keras_convnext.keras"))
	}
	var subjects []*subject
	for _, path := range paths {
		stem := strings.TrimSuffix(path, filepath.Ext(path))
		if strings.HasSuffix(stem, ".golden") || strings.HasSuffix(stem, "_weights") {
			continue
		}
		t.Run(filepath.Base(path), func(t *testing.T) {
			m, err := keras.Load(path)
			if filepath.Base(stem) == "lambda_refuse" {
				refused(t, err, "Lambda")
				return
			}
			_, open := errors.AsType[*keras.ShapeError](err)
			if open {
				var o keras.Options
				for _, x := range numbered(must(npy.ReadFile(stem+".golden.npz"))(t), "x") {
					o.InputShapes = append(o.InputShapes, x.Shape[1:])
				}
				m, err = keras.Load(path, o)
			}
			check(t, err)
			s := throughEveryStage(t, filepath.Base(path), m, quantizers.Config{}, stem+".golden.npz")
			subjects = append(subjects, s)
		})
	}
	for name, run := range runtimes {
		t.Run(name, func(t *testing.T) { run(t, subjects) })
	}
}

func TestApplications(t *testing.T) {
	if !*long {
		t.Skip("needs -long")
	}
	folder := *applications
	names := strings.Fields("MobileNet MobileNetV2 MobileNetV3Small EfficientNetB0 ResNet50 DenseNet121 Xception")
	if folder == "" {
		folder = t.TempDir()
		oracle.Python(t, oracle.TensorFlow, "testdata/applications.py", append([]string{folder}, names...)...)
	}
	var subjects []*subject
	for _, name := range names {
		t.Run(name, func(t *testing.T) {
			stem := filepath.Join(folder, name)
			bytes := quantizers.Config{ActivationBits: 8} // which spares the search for tensors to widen
			s := throughEveryStage(t, name, must(keras.Load(stem+".keras"))(t), bytes, stem+".npz")
			s.encode(t, "m.c", convert.Options{})
			s.float, s.quantized, subjects = nil, nil, append(subjects, s)
		})
	}
	for name, run := range runtimes {
		some := subjects
		if name == inC { // a compiler takes minutes over the weights of all
			some = slices.DeleteFunc(slices.Clone(some), func(s *subject) bool { return s.name != "MobileNetV3Small" })
		}
		t.Run(name, func(t *testing.T) { run(t, some) })
	}
}
