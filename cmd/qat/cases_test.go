package main

import (
	"archive/zip"
	"encoding/json"
	"flag"
	"image"
	"image/jpeg"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/image/draw"

	"github.com/go-qat/qat/internal/npy"
	"github.com/go-qat/qat/internal/oracle"
)

var long = flag.Bool("long", false, "also train a detector, and give the runtimes larger models and more samples")

// sharedCase returns the path of a file in ../shared/cases.
func sharedCase(t *testing.T, name string) string { return oracle.Corpus(t, "../cases/"+name) }

// trained is the result of qat train.
type trained struct {
	Accuracy, Recall, IoU, MSE float64
	Float, Stream              *trained
	Objective                  string
	Helped                     bool `json:"training_helped"`
	Fidelity                   struct {
		Outputs []struct {
			Error, Overlap float64
			WorstError     float64 `json:"worst_error"`
		}
		MeasuredOn string `json:"measured_on"`
	}
	Widened struct{ Layers []string }
	path    string
}

func runJob(t *testing.T, command, model, data string, flags ...string) trained {
	t.Helper()
	r := trained{path: filepath.Join(t.TempDir(), "model.npz")}
	printed := qat(t, append([]string{command, model, "--data", data, "-o", r.path, "--json"}, flags...)...)
	if err := json.Unmarshal([]byte(printed[strings.LastIndex(printed, "\n{"):]), &r); err != nil {
		t.Fatal(err)
	}
	return r
}

func predictions(t *testing.T, model, data string, flags ...string) []float32 {
	path := filepath.Join(t.TempDir(), "y.npz")
	qat(t, append([]string{"predict", model, "--data", data, "-o", path}, flags...)...)
	return must(npy.ReadFile(path))["y"].Float32()
}

func writeArrays(t *testing.T, arrays map[string]npy.Array) string {
	path := filepath.Join(t.TempDir(), "data.npz")
	file := must(os.Create(path))
	must(0, npy.Write(file, arrays))
	must(0, file.Close())
	return path
}

func TestTrainingKeepsEachTask(t *testing.T) {
	train := func(name, data string, flags ...string) trained {
		return runJob(t, "train", sharedCase(t, "training/"+name), sharedCase(t, "training/"+data+".npz"), flags...)
	}
	check := func(name string, got, least float64) {
		if !(got >= least) {
			t.Errorf("%s is %v, want at least %v", name, got, least)
		}
	}

	r, covered := train("quantile.keras", "quantile"), 0.0
	targets := must(npy.ReadFile(sharedCase(t, "training/quantile.npz")))["y_test"].Float32()
	for i, y := range predictions(t, r.path, sharedCase(t, "training/quantile.npz")) {
		if y > targets[i] {
			covered += 1 / float64(len(targets))
		}
	}
	check("the quantile's coverage", covered, 0.90)

	for _, name := range []string{"rare_class.keras", "rare_class_focal.keras"} {
		r = train(name, "rare_class")
		check("the recall of "+name, r.Recall, r.Float.Recall-2.01/146) // two of its 146 positives
		check("the accuracy of "+name, r.Accuracy, r.Float.Accuracy-0.01)
	}
	r = train("rare_class.keras", "rare_class", "--label-smoothing", "0.05")
	check("the recall with label smoothing", r.Recall, 0.93)
	r = train("squares.keras", "squares", "--augment", "flip,shift", "--weight-bits", "4", "--activation-bits", "4")
	check("the squares' IoU", r.IoU, r.Float.IoU-0.01)
	r = train("adc_counts.keras", "adc_counts")
	check("float's share of the counts' error", r.Float.MSE/r.MSE, 0.8)
	r = train("channels_first.onnx", "channels_first",
		"--augment", "flip", "--weight-bits", "4", "--learning-rate", "1e-3")
	if r.Accuracy != 1 || !r.Helped {
		t.Errorf("channels first: %+v", r)
	}
	r = train("edges.keras", "edges", "--weight-bits", "4")
	byFloatAlone := strings.Contains(r.Objective, "float model alone")
	if r.Float != nil || r.Fidelity.MeasuredOn != "held-out samples" || !byFloatAlone {
		t.Errorf("edges: %+v", r)
	}
	check("the edges' overlap with float", r.Fidelity.Outputs[0].Overlap, 0.96)
}

func TestFewSamplesKeepTheKeywords(t *testing.T) {
	all := must(npy.ReadFile(oracle.Corpus(t, "mlperf-tiny/kws_eval.npz")))
	x, y := all["x"].Float32(), all["y"].Float32()
	data := writeArrays(t, map[string]npy.Array{
		"x_train": {Shape: []int{500, 490}, Data: x[:500*490]}, "y_train": {Shape: []int{500}, Data: y[:500]},
		"x_test": {Shape: []int{500, 490}, Data: x[500*490:]}, "y_test": {Shape: []int{500}, Data: y[500:]},
	})
	r := runJob(t, "train", oracle.Corpus(t, "mlperf-tiny/kws.h5"), data)
	if r.Accuracy < r.Float.Accuracy-0.01 {
		t.Errorf("accuracy %v, from %v", r.Accuracy, r.Float.Accuracy)
	}
}

func TestWrongBinaryLabelsAreNamed(t *testing.T) {
	all := must(npy.ReadFile(sharedCase(t, "training/binary.npz")))
	pairs := map[string][2]float32{"labels 1, 2": {1, 2}, "labels -1, 1": {-1, 1}, "labels 0, 255": {0, 255}}
	for want, pair := range pairs {
		y := all["y_test"].Float32()
		for i, label := range y {
			y[i] = pair[int(label)]
		}
		data := writeArrays(t, map[string]npy.Array{"x": all["x_test"], "y": {Shape: []int{len(y)}, Data: y}})
		out := data + ".tflite"
		for _, flags := range [][]string{{"eval"}, {"train", "-o", out}, {"train", "--loss", "mse", "-o", out}} {
			var printed strings.Builder
			args := append(flags, sharedCase(t, "training/binary.keras"), "--data", data)
			status := run(t.Context(), args, &console{stdout: &printed, stderr: &printed})
			if status != 1 || !strings.Contains(printed.String(), want) {
				t.Errorf("%v: want an error with %q, got %s", flags, want, &printed)
			}
		}
	}
}

func TestADetectorLearnsWithoutLabels(t *testing.T) {
	if !*long {
		t.Skip("needs -long")
	}
	const side, size = 192, 192 * 192 * 3
	pictures := must(zip.OpenReader(sharedCase(t, "data/coco256.zip")))
	defer func() { must(0, pictures.Close()) }()
	var x []uint8
	for _, name := range must(fs.Glob(pictures, "coco/images/*/*.jpg")) {
		from, to := must(jpeg.Decode(must(pictures.Open(name)))), image.NewRGBA(image.Rect(0, 0, side, side))
		draw.BiLinear.Scale(to, to.Rect, from, from.Bounds(), draw.Src, nil)
		for i := 0; i < len(to.Pix); i += 4 {
			x = append(x, to.Pix[i:i+3]...)
		}
	}
	data := writeArrays(t, map[string]npy.Array{
		"x_train": {Shape: []int{192, side, side, 3}, Data: x[:192*size]},
		"x_test":  {Shape: []int{64, side, side, 3}, Data: x[192*size:]},
	})
	model := sharedCase(t, "published/seeed_yolov5.tflite")
	float := predictions(t, model, data, "--input-scale", "1/255")
	// f1 compares the confident boxes with float's. A row is a box, its confidence and its class.
	f1 := func(command string) float64 {
		r := runJob(t, command, model, data, "--input-scale", "1/255", "--weight-bits", "4")
		got, both, either := predictions(t, r.path, data, "--input-scale", "1/255"), 0.0, 0.0
		for i := 4; i < len(got); i += 6 {
			if got[i] > 50 && float[i] > 50 {
				both++
			} else if got[i] > 50 || float[i] > 50 {
				either++
			}
		}
		return 2 * both / (2*both + either)
	}
	calibrated, trained := f1("quantize"), f1("train")
	t.Logf("F1 %.3f, and %.3f by calibration alone", trained, calibrated)
	if trained < calibrated || trained < 0.85 {
		t.Fail()
	}
}
