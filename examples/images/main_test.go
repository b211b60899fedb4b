package main

import (
	"bytes"
	"errors"
	"fmt"
	"image"
	"image/png"
	"os"
	"path/filepath"
	"testing"

	"github.com/go-qat/qat/convert"
	"github.com/go-qat/qat/internal/oracle"
	"github.com/go-qat/qat/train"
	"github.com/go-qat/qat/train/data"
)

func check(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

// wardrobe writes the images of three classes of a source to folders.
func wardrobe(t *testing.T, source data.Source) string {
	folder, names := t.TempDir(), map[float32]string{1: "trousers", 7: "sneakers", 8: "bags"}
	x, y := [][]float32{make([]float32, 28*28)}, [][]float32{{0}}
	for i := range 1000 {
		check(t, source.Read([]int{i}, x, y))
		if names[y[0][0]] == "" {
			continue
		}
		picture, class := image.NewGray(image.Rect(0, 0, 28, 28)), filepath.Join(folder, names[y[0][0]])
		for j, v := range x[0] {
			picture.Pix[j] = uint8(v)
		}
		var file bytes.Buffer
		check(t, png.Encode(&file, picture), os.MkdirAll(class, 0o700))
		check(t, os.WriteFile(filepath.Join(class, fmt.Sprint(i, ".png")), file.Bytes(), 0o600))
	}
	return folder
}

func TestRun(t *testing.T) {
	fashion, err := data.Open(oracle.Root("testdata", "fashion.npz"))
	check(t, err)
	output := filepath.Join(t.TempDir(), "new")
	check(t, run(t.Context(), wardrobe(t, fashion.Train), 24, 8, output))

	unseen, err := data.Open(wardrobe(t, fashion.Test))
	check(t, err, fashion.Close())
	exported, err := convert.Open(filepath.Join(output, "model.tflite"))
	check(t, err)
	p, err := train.NewFrozenPredictor(exported.Frozen)
	check(t, err)
	metrics, err := p.Evaluate(t.Context(), unseen.Train, "")
	check(t, err, unseen.Close())
	labels, err := os.ReadFile(filepath.Join(output, "labels.txt"))
	check(t, err)
	if metrics["accuracy"] < 0.9 || string(labels) != "bags\nsneakers\ntrousers\n" {
		t.Errorf("got the scores %v and the labels %q", metrics, labels)
	}
}
