package main

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"gorgonia.org/tensor"

	"github.com/go-qat/qat/convert"
	"github.com/go-qat/qat/internal/npy"
	"github.com/go-qat/qat/internal/oracle"
)

// stored names a file that a release wrote. Such files are never made anew: a
// change that fails these tests would strand what users have saved.
func stored(name string) string { return oracle.Root("testdata", "stored", "1", name) }

// checkRecorded compares a model with the one stored under name: with what the
// release computed from the test samples, and with its frozen file on any codes.
func checkRecorded(t *testing.T, model, name string) {
	t.Helper()
	family, _, _ := strings.Cut(strings.Replace(name, "finished", "image", 1), "-")
	codes, frozen := filepath.Join(t.TempDir(), "codes.npz"), filepath.Join(t.TempDir(), "frozen.npz")
	qat(t, "predict", model, "--data", stored(family+"_data.npz"), "--codes", "-o", codes)
	predicted, recorded := must(npy.ReadFile(codes)), must(npy.ReadFile(stored(name+".codes.npz")))
	if !reflect.DeepEqual(predicted, recorded) {
		t.Errorf("got the codes %v, want %v", predicted["y_codes"], recorded["y_codes"])
	}

	qat(t, "convert", model, "-o", frozen)
	now, then := must(convert.Open(frozen)).Frozen, must(convert.Open(stored(name+".npz"))).Frozen
	random := must(convert.RandomCodes(then, 200, 1))
	got, want := must(convert.RunCodes(now, random)), must(convert.RunCodes(then, random))
	if !got.OutputCodes[0].Eq(want.OutputCodes[0]) {
		t.Errorf("on random codes, got %v, want %v", got.OutputCodes[0], want.OutputCodes[0])
	}
}

func TestStoredModelsGiveTheirIntegers(t *testing.T) {
	paths := must(filepath.Glob(stored("*-*")))
	if len(paths) != 34 {
		t.Fatalf("found %d stored files", len(paths))
	}
	for _, path := range paths {
		name, extension, _ := strings.Cut(filepath.Base(path), ".")
		if extension != "codes.npz" {
			t.Run(filepath.Base(path), func(t *testing.T) { checkRecorded(t, path, name) })
		}
	}
}

func TestStoredStateGivesItsIntegers(t *testing.T) {
	model := stored("../3/rows.npz")
	recorded := must(npy.ReadFile(model + ".vectors.npz"))
	x := tensor.New(tensor.WithShape(recorded["x_codes"].Shape...), tensor.WithBacking(recorded["x_codes"].Data))
	got := must(convert.RunCodes(must(convert.Open(model)).Frozen, []tensor.Tensor{x})).OutputCodes[0].Data()
	if !reflect.DeepEqual(got, recorded["y_codes"].Data) {
		t.Errorf("got the codes %v, want %v", got, recorded["y_codes"].Data)
	}
}

// resume goes on with a copy of a stored run.
func resume(t *testing.T, run, epochs string) (model, printed string) {
	t.Helper()
	dir := t.TempDir()
	if err := os.CopyFS(dir, os.DirFS(stored(run))); err != nil {
		t.Fatal(err)
	}
	model = filepath.Join(dir, "model.npz")
	return model, qat(t, "train", stored("image.keras"), "--data", stored("image_data.npz"),
		"--weight-bits", "4", "--batch-size", "16",
		"--validation-split", "0.25", "--epochs", epochs, "--checkpoint", dir, "--resume", "-o", model)
}

func TestStoredCheckpointsResume(t *testing.T) {
	model, _ := resume(t, "finished", "3")
	checkRecorded(t, model, "finished")

	// Further training rounds its sums as the processor does, so no bits are recorded.
	for run, step := range map[string]string{"stopped": "64", "../2/stopped": "63"} {
		_, printed := resume(t, run, "200")
		resumed := strings.Contains(printed, "resuming at step "+step+" ")
		if !resumed || !strings.Contains(printed, "epoch 200/200") || strings.Contains(printed, "epoch 20/200") {
			t.Errorf("%s: want the run to go on from step %s to its end, got:\n%s", run, step, printed)
		}
	}
}
