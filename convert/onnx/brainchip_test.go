package onnx_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"gorgonia.org/tensor"

	"github.com/go-qat/qat/convert"
	"github.com/go-qat/qat/convert/onnx"
	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/npy"
	"github.com/go-qat/qat/internal/oracle"
	"github.com/go-qat/qat/layers"
	"github.com/go-qat/qat/quantizers"
	"github.com/go-qat/qat/train"
	"github.com/go-qat/qat/train/data"
)

func sure[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func dense(a npy.Array) *tensor.Dense {
	return tensor.New(tensor.WithShape(a.Shape...), tensor.WithBacking(a.Data))
}

// byHand quantizes the float model of testdata/brainchip.py, layer by layer.
func byHand(t *testing.T, arrays map[string]npy.Array) []byte {
	t.Helper()
	var all []*onnx.Layer
	add := func(l *onnx.Layer, weights string, powerOfTwo bool, inputs ...*onnx.Layer) *onnx.Layer {
		var err error
		for i, name := range strings.Fields(weights) {
			err = errors.Join(err, l.SetWeight([]string{"kernel", "bias", "max_value"}[i], dense(arrays[name])))
		}
		built := l.Build(l.Kind != onnx.Dense1D, inputs...)
		if err := errors.Join(err, built, l.Quantize(arrays[l.Name].Float32(), powerOfTwo)); err != nil {
			t.Fatal(err)
		}
		all = append(all, l)
		return l
	}
	arrays["top"], arrays["scores"] = npy.Array{Shape: []int{1}, Data: arrays["top"].Data}, npy.Array{Data: []float32{1}}
	arrays["eye"] = npy.Array{Shape: []int{4, 4, 1, 1}, Data: []float32{0: 1, 5: 1, 10: 1, 15: 1}}
	around, two := [2][2]int{{1, 1}, {1, 1}}, [2]int{2, 2}
	x := add(&onnx.Layer{Name: "input", Kind: onnx.InputQuantizer, Shape: []int{2, 8, 8}}, "", false)
	halving := &integer.Window{Size: two, Stride: two}
	x = add(&onnx.Layer{Name: "first", Kind: onnx.Conv2D, Pad: around, ReLU: true, MaxPool: halving}, "w1 b1", true, x)
	y := add(&onnx.Layer{Name: "second", Kind: onnx.Depthwise2D, Pad: around, ReLU: true}, "w2 b2 top", false, x)
	y = add(&onnx.Layer{Name: "third", Kind: onnx.Conv2D}, "w3 b3", true, y)
	y = add(&onnx.Layer{Name: "sum", Kind: onnx.Add}, "", false, x, y)
	y = add(&onnx.Layer{Name: "rectified", Kind: onnx.Conv2D, ReLU: true}, "eye", false, y)
	add(&onnx.Layer{Name: "scores", Kind: onnx.Dense1D}, "w4 b4", false, y)
	var file bytes.Buffer
	if err := onnx.WriteLayers(&file, all...); err != nil {
		t.Fatal(err)
	}
	return file.Bytes()
}

func TestOperatorsMatchQuantizeML(t *testing.T) {
	dir := t.TempDir()
	oracle.Python(t, oracle.Runtimes, "testdata/brainchip.py", "make", dir)
	arrays, want := sure(npy.ReadFile(filepath.Join(dir, "small.npz"))), map[string][]float32{}
	for _, name := range []string{"small", "resnet", "mobilenet", "branches"} {
		path := filepath.Join(dir, name)
		x := dense(sure(npy.ReadFile(path + ".npz"))["x"])
		q := sure(layers.Quantize(sure(convert.Open(path+".onnx")).Model, quantizers.Config{Target: "fixedpoint"}))
		if err := train.Calibrate(t.Context(), q, sure(data.FromTensors([]tensor.Tensor{x}, nil))); err != nil {
			t.Fatal(err)
		}
		frozen := sure(convert.Freeze(q))
		if err := convert.Export(frozen, path+".frozen.onnx", convert.Options{FloatIO: true}); err != nil {
			t.Fatal(err)
		}
		want[name] = sure(sure(integer.NewEngine(frozen)).Predict(x))[0].Data().([]float32)
	}
	if err := os.WriteFile(filepath.Join(dir, "small.layers.onnx"), byHand(t, arrays), 0o600); err != nil {
		t.Fatal(err)
	}
	var files map[string]struct {
		Nodes [][]string // the operator, and the type and shape of each constant input
		Y     []float32
	}
	checked := oracle.Python(t, oracle.TensorFlow, "testdata/brainchip.py", "check", dir)
	if err := json.Unmarshal(checked, &files); err != nil {
		t.Fatal(err)
	}

	diff := cmp.Diff(files["small.signed"].Nodes, files["small.layers"].Nodes)
	if diff != "" {
		t.Errorf("by hand, -QuantizeML +ours:\n%s", diff)
	}
	for name, y := range want {
		theirs, ours := files[name+".theirs"], files[name+".frozen"]
		// Branches may come in any order. A frozen model has one scale a tensor.
		for _, nodes := range [][][]string{theirs.Nodes, ours.Nodes} {
			slices.SortFunc(nodes, slices.Compare)
		}
		diff := cmp.Diff(theirs.Nodes, ours.Nodes, cmp.Comparer(func(a, b string) bool {
			typeA, shapeA, _ := strings.Cut(a, "[")
			typeB, shapeB, _ := strings.Cut(b, "[")
			return typeA == typeB && (shapeA == shapeB || shapeA == "]" || shapeB == "]")
		}))
		if diff != "" {
			t.Errorf("%s, -QuantizeML +ours:\n%s", name, diff)
		}
		if !slices.Equal(ours.Y, y) {
			t.Errorf("%s: ONNX Runtime gives %.20v, the engine %.20v", name, ours.Y, y)
		}
	}
	miss := func(name string) (sum float64) {
		for i, want := range arrays["y"].Float32() {
			sum += math.Pow(float64(files[name].Y[i]-want), 2)
		}
		return math.Sqrt(sum)
	}
	// The two calibrations differ a little, and so do the roundings that follow.
	if !(miss("small.layers") < 1.5*miss("small.signed")) {
		t.Errorf("by hand the outputs miss the float model's by %v, and QuantizeML's by %v",
			miss("small.layers"), miss("small.signed"))
	}
}

func TestLayerRefuses(t *testing.T) {
	x, l := &onnx.Layer{Kind: onnx.InputQuantizer, Shape: []int{3}}, &onnx.Layer{Name: "fc", Kind: onnx.Dense1D}
	kernel := tensor.New(tensor.WithShape(2, 4), tensor.Of(tensor.Float32))
	for want, err := range map[string]error{
		`got "gamma"`: l.SetWeight("gamma", kernel),
		"want float32 values": l.SetWeight("kernel",
			tensor.New(tensor.WithShape(2, 3), tensor.Of(tensor.Float64))),
		"do not fit an input of shape [3]": errors.Join(x.Build(true), l.SetWeight("kernel", kernel), l.Build(true, x)),
		"want it built":                    l.Quantize([]float32{1}, false),
	} {
		if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), `layer "fc"`) {
			t.Errorf("got error %v, want %s", err, want)
		}
	}
}
