package main

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"gorgonia.org/tensor"

	"github.com/go-qat/qat/convert"
	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/oracle"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func TestSmallBuildGivesTheSameAnswers(t *testing.T) {
	program := filepath.Join(t.TempDir(), "small.exe")
	oracle.Run(t, "go", "build", "-tags", "notensor", "-ldflags=-s -w", "-o", program, ".")
	const promised = 6_000_000 // bytes, in docs/library.md
	size := must(os.Stat(program)).Size()
	if size >= promised {
		t.Errorf("the program has %d bytes, want under %d", size, promised)
	}

	stored := oracle.Root("testdata", "stored", "1", "image-portable.npz")
	model, exported := must(open(stored)), filepath.Join(t.TempDir(), "model.tflite")
	if err := convert.Export(model, exported); err != nil {
		t.Fatal(err)
	}
	sample := make([]float32, model.Inputs[0].Size())
	for i := range sample {
		sample[i] = float32(i%17) / 16
	}
	batch := tensor.New(tensor.WithShape(append([]int{1}, model.Inputs[0].Shape...)...), tensor.WithBacking(sample))
	want := must(must(integer.NewEngine(model)).Predict(batch))[0].Data().([]float32)
	for _, path := range []string{stored, exported} {
		cmd := exec.CommandContext(t.Context(), program, path)
		cmd.Stdin, cmd.Stderr = bytes.NewReader(must(json.Marshal(sample))), t.Output()
		var got []float32
		if err := json.Unmarshal(must(cmd.Output()), &got); err != nil || !slices.Equal(got, want) {
			t.Errorf("%s gives %v and error %v, want %v", path, got, err, want)
		}
	}
}
