package main

import (
	"path/filepath"
	"testing"

	"github.com/go-qat/qat/convert"
	"github.com/go-qat/qat/train"
	"github.com/go-qat/qat/train/data"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func TestExportedModelKeepsItsAccuracy(t *testing.T) {
	const dataPath = "../../testdata/fashion.npz"
	output := filepath.Join(t.TempDir(), "fashion.tflite")
	if err := run(t.Context(), "../../testdata/fashion.keras", dataPath, output); err != nil {
		t.Fatal(err)
	}
	set := must(data.Open(dataPath))
	predictor := must(train.NewFrozenPredictor(must(convert.Open(output)).Frozen))
	// The float model scores 0.897, with a standard error of 0.01 on these 1,000 images.
	accuracy := must(predictor.Evaluate(t.Context(), set.Test, ""))["accuracy"]
	if accuracy < 0.87 {
		t.Errorf("accuracy %v", accuracy)
	}
	if err := set.Close(); err != nil {
		t.Error(err)
	}
}
