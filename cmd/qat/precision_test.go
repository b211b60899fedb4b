package main

import (
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/go-qat/qat/internal/npy"
	"github.com/go-qat/qat/internal/oracle"
	"github.com/go-qat/qat/keras"
	"github.com/go-qat/qat/layers"
	"github.com/go-qat/qat/quantizers"
)

func precisionCase(t *testing.T, name string) (model, data string) {
	return sharedCase(t, "precision/"+name+".keras"), sharedCase(t, "precision/"+name+".npz")
}

func TestClassifiersKeepTheirAccuracy(t *testing.T) {
	for _, name := range []string{"additive_mask", "long_memory", "log_spectrum", "swish_outliers", "flat_softmax"} {
		model, data := precisionCase(t, name)
		r := runJob(t, "quantize", model, data)
		if r.Accuracy < r.Float.Accuracy-0.01 {
			t.Errorf("%s: accuracy %v, from %v", name, r.Accuracy, r.Float.Accuracy)
		}
	}
}

func TestEachPartOfAnOutputIsKept(t *testing.T) {
	jobs := [][2]string{{sharedCase(t, "published/dtln_1.tflite"), sharedCase(t, "data/dtln.npz")}}
	for _, name := range []string{"boxes_and_scores", "raw_units"} {
		model, data := precisionCase(t, name)
		jobs = append(jobs, [2]string{model, data})
	}
	for _, job := range jobs {
		r := runJob(t, "quantize", job[0], job[1])
		for i, out := range r.Fidelity.Outputs {
			if out.WorstError > 0.1 || out.WorstError == 0 || r.Widened.Layers == nil {
				t.Errorf("%s, output %d: error %v, with %q widened", job[0], i, out.WorstError, r.Widened.Layers)
			}
		}
	}
}

// Here the LSTM is one layer, and starts from a hidden state within ±1 that shares a tensor with cells near 1,000.
func TestACellStartsFromAStateBesideALargeOne(t *testing.T) {
	model, data := sharedCase(t, "published/dtln_1.onnx"), sharedCase(t, "data/dtln.npz")
	saved := filepath.Join(t.TempDir(), "model.keras")
	mask := runJob(t, "quantize", model, data, "-o", saved).Fidelity.Outputs[0]
	if mask.Error > 0.1 { // a sound model's
		t.Errorf("the mask has an error of %v", mask.Error)
	}
	portable, micro := must(keras.Load(saved)), quantizers.Config{Target: "micro"}
	before, after := portable.QuantizerState(), must(layers.Requantize(portable, micro)).QuantizerState()
	for name, s := range before {
		if s.StateReach != after[name].StateReach || s.StartReach != after[name].StartReach {
			t.Errorf("%s loses the reach of its states on another target", name)
		}
	}
}

func TestBlazeFaceFindsItsFaces(t *testing.T) {
	model, data := sharedCase(t, "published/blazeface_short.tflite"), sharedCase(t, "data/faces.npz")
	scaling := []string{"--input-scale", "2/255", "--input-offset", "-1"}
	predict := func(model string) (boxes, logits []float32) {
		path := filepath.Join(t.TempDir(), "y.npz")
		qat(t, append([]string{"predict", model, "--data", data, "-o", path}, scaling...)...)
		arrays := must(npy.ReadFile(path))
		return arrays["y0"].Float32(), arrays["y1"].Float32()
	}
	wantBoxes, want := predict(model)
	gotBoxes, got := predict(runJob(t, "quantize", model, data, scaling...).path)
	var both, yeses, signal, noise float64
	for anchor, logit := range want {
		if got[anchor] > 0 {
			yeses++
		}
		if logit <= 0 {
			continue
		}
		yeses++
		if got[anchor] > 0 {
			both++
		}
		for i := 16 * anchor; i < 16*(anchor+1); i++ {
			signal += math.Pow(float64(wantBoxes[i]), 2)
			noise += math.Pow(float64(gotBoxes[i]-wantBoxes[i]), 2)
		}
	}
	f1, decibels := 2*both/yeses, 10*math.Log10(signal/noise)
	t.Logf("F1 %.3f, and %.1f dB on the boxes", f1, decibels)
	if !(f1 >= 0.9 && decibels >= 20) {
		t.Fail()
	}
}

func TestMLPerfTinyWidensNothing(t *testing.T) {
	for name, scale := range map[string]string{"ad": "1", "kws": "1", "resnet8": "1", "sww": "1", "vww": "1/255"} {
		model, data := oracle.Corpus(t, "mlperf-tiny/"+name+".h5"), oracle.Corpus(t, "mlperf-tiny/"+name+"_eval.npz")
		if r := runJob(t, "quantize", model, data, "--input-scale", scale); r.Widened.Layers != nil {
			t.Errorf("%s: widened %q", name, r.Widened.Layers)
		}
	}
}

func TestGivenWidthsAreObeyed(t *testing.T) {
	model, data := precisionCase(t, "boxes_and_scores")
	r := runJob(t, "quantize", model, data, "--activation-bits", "8")
	if r.Widened.Layers != nil || r.Fidelity.Outputs[0].WorstError < 0.5 {
		t.Errorf("want bytes, and their loss: %+v", r)
	}

	wide := filepath.Join(t.TempDir(), "wide.keras")
	qat(t, "quantize", model, "--data", data, "-o", wide)
	if r := runJob(t, "convert", wide, data, "--activation-bits", "8"); r.Widened.Layers != nil {
		t.Errorf("a widened model kept %q wide", r.Widened.Layers)
	}
	if r := runJob(t, "train", model, data, "--epochs", "1"); r.Fidelity.Outputs[0].WorstError > 0.1 {
		t.Errorf("training lost the scores: %+v", r)
	}
}

func TestALostFunctionIsAnError(t *testing.T) {
	model, data := precisionCase(t, "boxes_and_scores")
	out := filepath.Join(t.TempDir(), "model.npz")
	var printed strings.Builder
	args := []string{"quantize", model, "--data", data, "--target", "fixedpoint", "-o", out}
	status := run(t.Context(), args, &console{stdout: &printed, stderr: &printed})
	_, err := os.Stat(out)
	if status != 1 || err == nil || !strings.Contains(printed.String(), "in channel 4)), so nothing is written") {
		t.Errorf("status %d, and it printed %s", status, &printed)
	}
}
