package importer_test

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/go-qat/qat/convert"
	"github.com/go-qat/qat/internal/graph"
	"github.com/go-qat/qat/internal/oracle"
	"github.com/go-qat/qat/internal/plans"
	"github.com/go-qat/qat/internal/shapes"
	"github.com/go-qat/qat/layers"
)

// TestSpelledLayersAreOne counts the layers of some classes in what exporters wrote.
func TestSpelledLayersAreOne(t *testing.T) {
	const attention, norm = "ops.DotProductAttention", "LayerNormalization"
	for name, want := range map[string]map[string]int{
		"frameworks/keras_text_transformer.onnx":   {attention: 1, norm: 2, "Permute": 0, "Embedding": 1},
		"frameworks/keras_text_transformer.tflite": {attention: 1, norm: 2, "Permute": 0, "Embedding": 1},
		"frameworks/keras_vit.tflite":              {attention: 2, norm: 5, "Permute": 0},
		"frameworks/keras_convnext.tflite":         {"ops.Rsqrt": 0, "Permute": 0},
		"frameworks/torch_vit.script.onnx":         {attention: 2, norm: 5, "Permute": 1}, // of the input
		"frameworks/torch_vit.dynamo.onnx":         {attention: 2, norm: 5, "Permute": 1},
		"frameworks/torch_lstm.script.onnx":        {"LSTM": 1, "Permute": 0},
		"frameworks/keras_unet_kaggle.onnx":        {"Permute": 0},
		"published/ultraface_rfb.onnx":             {"Permute": 1},
		"published/silero_vad.onnx":                {"ops.Hypot": 1, "ops.Square": 0, "ops.Mean": 0},
		"published/seeed_yolov5.tflite":            {"Permute": 3}, // at the end of each head
		"published/fastestdet.onnx":                {"Permute": 2}, // its channel shuffles are slices
	} {
		got := map[string]int{}
		for _, l := range must(convert.Open(oracle.Corpus(t, "../cases/"+name))).Model.Layers() {
			got[layers.Class(l)]++
		}
		for class, n := range want {
			if got[class] != n {
				t.Errorf("%s: got %d of %s, want %d; all are %v", name, got[class], class, n, got)
			}
		}
	}
}

func TestOpenSizesAndOutputs(t *testing.T) {
	path := oracle.Corpus(t, "../cases/published/ppocr_cls.onnx")
	for want, o := range map[string]convert.OpenOptions{
		"shape [3 0 0], in which 0 is open: give the input shape": {},
		"in which 0 is open, got [1 48 192]":                      {InputShapes: [][]int{{1, 48, 192}}},
		"a shape for each of the inputs":                          {InputShapes: [][]int{{3, 48, 192}, {1}}},
		`got "absent"`:                                            {Outputs: []string{"absent"}},
	} {
		if _, err := convert.Open(path, o); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v: got error %v, want one with %q", o, err, want)
		}
	}
}

// innerTransposes returns the transposes that lie between two convolutions. A
// scale that joins no other layer counts as one, since it is exported so.
func innerTransposes(p *graph.Plan) (names []string) {
	convolves := func(b *graph.Block) bool {
		_, isConv := b.Op.(graph.Conv)
		return isConv || b.Norm != nil
	}
	after, before := map[*graph.Value]bool{}, map[*graph.Value]bool{}
	for _, b := range p.Blocks {
		after[b.Out] = convolves(b) || slices.ContainsFunc(b.In, func(x *graph.Value) bool { return after[x] })
	}
	for _, b := range slices.Backward(p.Blocks) {
		for _, x := range b.In {
			before[x] = before[x] || convolves(b) || before[b.Out]
		}
		move, _ := b.Op.(graph.Move)
		_, transposes := move.Layout.(shapes.Transpose)
		if transposes && after[b.Out] && before[b.Out] {
			names = append(names, b.Out.Name)
		}
	}
	return names
}

func TestNoTransposesBetweenConvolutions(t *testing.T) {
	for _, path := range casePaths(t) {
		got := innerTransposes(plans.Float(must(convert.Open(path, optionsFor(path))).Model))
		if got != nil {
			t.Errorf("%s: got the transposes %v", filepath.Base(path), got)
		}
	}
}
