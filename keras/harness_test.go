package keras_test

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/go-qat/qat/convert/tflite"
	"github.com/go-qat/qat/internal/cpu"
	"github.com/go-qat/qat/internal/npy"
	"github.com/go-qat/qat/internal/oracle"
	"github.com/go-qat/qat/internal/plans"
	"github.com/go-qat/qat/keras"
	"github.com/go-qat/qat/layers"
	"github.com/go-qat/qat/quantizers"
)

var (
	update   = flag.Bool("update", false, "rewrite the table in docs/classes.md")
	recorded = flag.String("recorded", "", "take the models from this `folder`, as testdata/record.py fills it")
)

// The stages that every class goes through, as the columns of the table.
const (
	config    = "Config"
	outputs   = "Outputs"
	gradients = "Gradients"
	inKeras   = "Back in Keras"
	frozen    = "Frozen"
	onMicro   = "TFLite Micro"
	onLiteRT  = "LiteRT"
	readBack  = "TFLite read back"
	onONNX    = "ONNX Runtime"
	inC       = "C"
)

var stages = []string{config, outputs, gradients, inKeras, frozen, onMicro, onLiteRT, readBack, onONNX, inC}

type cell struct{ class, stage string }

// declared holds every gap. One that is found and is not here fails the harness,
// and so does one that is here and is not found.
var declared = map[cell]string{
	{"Activation", onLiteRT}:  "but for `softmax`",
	{"Dense", onLiteRT}:       "but for `softmax`",
	{"Conv2D", onLiteRT}:      "but for `softmax`",
	{"Softmax", onLiteRT}:     "not exact",
	{"ops.Softmax", onLiteRT}: "not exact",
}

// A ledger holds whether each class has passed each stage, in all models so far.
type ledger map[cell]bool

// enter notes how a stage ended for the classes in a model.
func (g ledger) enter(stage string, m *layers.Model, passed bool) {
	layers.Walk(m, func(l layers.Layer) { g.note(cell{layers.Class(l), stage}, passed) })
}

func (g ledger) note(c cell, passed bool) {
	before, seen := g[c]
	g[c] = passed && (before || !seen)
}

// TestEveryClass takes the models of testdata/cases.py, from Keras 2 and 3 and in
// both formats, through every stage, and then walks the registry for gaps.
func TestEveryClass(t *testing.T) {
	g, written := ledger{}, t.TempDir()
	backs := map[string]*handBack{oracle.Runtimes: {}, lookups: {}}
	var subjects []*subject
	exported := map[string]bool{}
	for _, path := range recordCases(t) {
		name := filepath.Base(filepath.Dir(path)) + "_" + filepath.Base(path)
		stem := strings.TrimSuffix(path, filepath.Ext(path))
		t.Run(name, func(t *testing.T) {
			m, arrays := must(keras.Load(path))(t), must(npy.ReadFile(stem+".npz"))(t)
			back := backs[oracle.Runtimes]
			if filepath.Base(stem) == "categories" {
				back = backs[lookups]
			}
			stage := func(name string, f func(t *testing.T)) { g.enter(name, m, t.Run(name, f)) }
			stage(outputs, func(t *testing.T) { matches(t, m, stem+".npz") })
			stage(config, func(t *testing.T) {
				saved := filepath.Join(written, name)
				roundTrip(t, m, saved)
				matches(t, must(must(keras.Load(saved))(t).Clone())(t), stem+".npz")
				back.add(m, saved, stem+".npz")
			})
			if exported[stem] {
				return // the rest does not depend on the format
			}
			exported[stem] = true
			stage(gradients, func(t *testing.T) { differentiates(t, path, arrays, stem+".gradient.weights.h5") })
			stage(frozen, func(t *testing.T) {
				s := newSubject(t, name, m, quantizers.Config{}, inputsFor(t, m, arrays))
				s.keepsEachOutput(t)
				subjects = append(subjects, s)

				// Keras is to find the weights as calibration has left them.
				saved := filepath.Join(written, "quantized_"+name)
				roundTrip(t, s.quantized, saved)
				float := must(m.Clone())(t)
				for i, v := range layers.Variables(s.quantized) {
					check(t, layers.Variables(float)[i].SetValues(v.Values()))
				}
				back.add(float, saved, stem+".npz")
				q := must(layers.Quantize(m, quantizers.Config{WeightBits: 4}))(t)
				roundTrip(t, q, filepath.Join(t.TempDir(), name))
			})
		})
	}
	for environment, back := range backs {
		for i, passed := range back.run(t, environment) {
			g.enter(inKeras, back.models[i], passed)
		}
	}
	for stage, run := range runtimes {
		passed := t.Run(stage, func(t *testing.T) { run(t, subjects) })
		for _, s := range subjects {
			g.enter(stage, s.float, passed)
		}
	}
	for _, s := range subjects {
		for _, name := range tflite.Inexact(s.frozen) {
			g.note(cell{layers.Class(s.float.Layer(name)), onLiteRT}, false)
		}
	}
	if (*recorded == "" || *update) && !t.Failed() {
		g.publish(t)
	}
}

// recordCases has Keras save its models, and returns their paths.
func recordCases(t *testing.T) (paths []string) {
	root := *recorded
	if root == "" {
		root = t.TempDir()
		for _, version := range []string{"2", "3"} {
			folder := filepath.Join(root, "keras"+version)
			check(t, os.Mkdir(folder, 0o700))
			oracle.Python(t, oracle.TensorFlow, "testdata/cases.py", version, folder)
		}
	}
	paths = must(filepath.Glob(filepath.Join(root, "*", "*.[kh]*")))(t)
	paths = append(paths, must(filepath.Glob("testdata/qkeras/*.h5"))(t)...)
	return slices.DeleteFunc(paths, func(path string) bool { return strings.HasSuffix(path, ".weights.h5") })
}

// differentiates compares each output's gradient by the inputs, and that of all
// by the weights, with Keras's.
func differentiates(t *testing.T, path string, arrays map[string]npy.Array, weightGradients string) {
	m := must(keras.Load(path))(t)
	x, seeds := inputsFor(t, m, arrays), batches(arrays, "dy")
	p := must(cpu.Compile(plans.Of(m), cpu.Options{Batch: x[0].Shape()[0], Train: true, InputGradients: true}))(t)
	p.BatchStatistics = arrays["training"].Float32()[0] == 1
	for j := range x {
		copy(p.Inputs[j], floats(x[j]))
	}
	const all = -1
	backward := func(output int) {
		check(t, p.Backward(p.Batch, func(_, dy [][]float32) {
			for i := range dy {
				clear(dy[i])
				if i == output || output == all {
					copy(dy[i], floats(seeds[i]))
				}
			}
		}))
	}
	// The seeds are near 1, and so is the least range: a gradient that cancels,
	// as a bias's does before a batch norm, is only the noise of such terms.
	for i, name := range m.OutputNames() {
		backward(i)
		for j, got := range p.InputGradients {
			want, real := arrays[fmt.Sprintf("d%d_x%d", i, j)]
			if real {
				slopes := want.Float32()
				for k, value := range floats(x[j]) {
					if value == 0 { // padding, which Masking multiplies by 0 and we leave
						slopes[k] = got[k]
					}
				}
				if err := near(got, slopes, 1); err != nil {
					t.Errorf("%s by input %d: %v", name, j, err)
				}
			}
		}
	}
	if _, err := os.Stat(weightGradients); err != nil {
		return // its weights are rounded, and so have no gradient of their own
	}
	backward(all)
	want := must(keras.Load(path, keras.Options{Weights: weightGradients}))(t)
	for _, v := range layers.Variables(m) {
		if v.Trainable() {
			check(t, v.SetValues(make([]float32, len(v.Values()))))
		}
	}
	for _, v := range p.Variables {
		copy(v.Data, v.Grad)
	}
	for i, w := range m.Weights() {
		if err := near(w.Data, want.Weights()[i].Data, 10); err != nil {
			t.Errorf("%s: %v", w.Name, err)
		}
	}
}

// aliases lists the classes that only some versions of Keras write for an
// operation that has a case.
var aliases = []string{"ops.Abs", "ops.ConvertToTensor"}

// notInKeras lists the classes that Keras lacks. The first has a test of its own, and the
// package convert/quantizeml tests the others.
var notInKeras = []string{
	"Parameter", "ExtractToken", "BufferTempConv", "DepthwiseBufferTempConv",
	"StatefulProjection", "StatefulRecurrent", "PicoPostProcessing",
}

// ofSound lists the classes that pass no gradient, and have tests of their own.
var ofSound = []string{"MelSpectrogram", "STFTSpectrogram", "MFCC"}

// publish checks the ledger against the registry and the declared gaps, and the
// manual's table against the ledger.
func (g ledger) publish(t *testing.T) {
	table := "| Class | " + strings.Join(stages, " | ") + " |\n" + strings.Repeat("|---", 1+len(stages)) + "|\n"
	unmet := maps.Clone(declared)
	for _, class := range layers.Classes() {
		if strings.HasPrefix(class, "test") || slices.Contains(slices.Concat(aliases, notInKeras, ofSound), class) {
			continue
		}
		table += "| `" + class + "` |"
		for _, stage := range stages {
			c := cell{class, stage}
			switch passed, seen := g[c]; {
			case !seen:
				t.Errorf("no case in testdata/cases.py takes %s through the stage %q", class, stage)
			case passed:
				table += " yes |"
			case declared[c] == "":
				t.Errorf("%s has a gap that is not declared in the stage %q", class, stage)
			default:
				table += " " + declared[c] + " |"
				delete(unmet, c)
			}
		}
		table += "\n"
	}
	for c := range unmet {
		t.Errorf("%s no longer has the gap that is declared in the stage %q", c.class, c.stage)
	}

	path := oracle.Root("docs", "classes.md")
	prose, old, _ := strings.Cut(string(must(os.ReadFile(path))(t)), "| Class |")
	if *update && !t.Failed() {
		check(t, os.WriteFile(path, []byte(prose+table), 0o600))
	} else if "| Class |"+old != table {
		t.Error("the table in docs/classes.md is out of date: run this test with -update")
	}
}
