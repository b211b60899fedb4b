package main

import (
	"archive/zip"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"testing"

	"gorgonia.org/tensor"

	"github.com/go-qat/qat/convert"
	"github.com/go-qat/qat/internal/board"
	"github.com/go-qat/qat/internal/npy"
	"github.com/go-qat/qat/internal/oracle"
)

var fullDigits = flag.Bool("digits", false, "train on the spoken digits until the model is good")

// digitsProgram runs the whole model and then its front end alone, between marks, and both self tests.
const digitsProgram = `#include <stdio.h>
#include "whole.h"
#include "parts_features.h"
void mark(void);
int main(void)
{
    static char arena[WHOLE_ARENA_BYTES + PARTS_FEATURES_ARENA_BYTES];
    static int8_t y[PARTS_FEATURES_OUTPUT_SIZE];

    mark(), whole_run(whole_test_input[0], y, arena);
    mark(), parts_features_run(whole_test_input[0], y, arena);
    mark();
    printf("%d wrong", (int)(whole_self_test(arena) + parts_features_self_test(arena)));
    return 0;
}
`

func TestSpokenDigitsFromSamplesToC(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	in := func(name string) string { return filepath.Join(dir, name) }
	archive := must(zip.OpenReader(sharedCase(t, "data/digits_wav.zip")))
	must(0, os.CopyFS(dir, archive))
	must(0, archive.Close())

	epochs, least := "3", 0.4
	if *fullDigits {
		epochs, least = "20", 0.9
	}
	qat(t, "train", oracle.Root("testdata", "digits.keras"), "--data", in("digits"), "--float",
		"--epochs", epochs, "--batch-size", "16", "--learning-rate", "0.005", "-o", in("float.keras"))
	r := runJob(t, "quantize", in("float.keras"), in("digits"),
		"--test-vectors", "8", "-o", in("whole.c"), "-o", in("parts.tflite"))
	if r.Float.Accuracy < least || *fullDigits && r.Accuracy < r.Float.Accuracy-0.01 || r.Fidelity.Outputs[0].Error > 0.1 {
		t.Errorf("got %+v, and %v in float", r, r.Float.Accuracy)
	}

	// The .tflite file goes on from the features to the same answers.
	whole, rest := recordedVectors(r.path), recordedVectors(in("parts.tflite"))
	if !reflect.DeepEqual(runVectors(in("parts.tflite"), rest), outputCodes(whole)) {
		t.Error("the front end and the .tflite file do not give the whole model's integers")
	}

	oracle.Run(t, board.M4.Compiler, "--version")
	oracle.Run(t, board.M4.Emulator, "--version")
	must(0, os.WriteFile(in("main.c"), []byte(digitsProgram), 0o600))
	printed, counts, err := board.M4.Run(t.TempDir(), "-O2", in("main.c"), in("whole.c"), in("parts_features.c"))
	if err != nil || string(printed) != "0 wrong" {
		t.Fatalf("got %q and the error %v", printed, err)
	}
	frontEnd, network := counts[1].Cycles, counts[0].Cycles-counts[1].Cycles
	t.Logf("accuracy %.4f, %.4f in float; %d cycles in the front end, %d in the network",
		r.Accuracy, r.Float.Accuracy, frontEnd, network)
	if frontEnd > network {
		t.Errorf("the front end takes %d cycles, and the network %d", frontEnd, network)
	}
}

func TestStoredSpectrogramsGiveTheirIntegers(t *testing.T) {
	frozen, recorded := filepath.Join(t.TempDir(), "sound.npz"), recordedVectors(stored("../3/sound.npz"))
	qat(t, "convert", stored("../3/sound.keras"), "-o", frozen)
	for _, path := range []string{frozen, stored("../3/sound.npz")} {
		if !reflect.DeepEqual(runVectors(path, recorded), outputCodes(recorded)) {
			t.Errorf("%s gives other integers than it did", path)
		}
	}
}

// recordedVectors returns the test vectors beside a file.
func recordedVectors(path string) map[string]npy.Array { return must(npy.ReadFile(path + ".vectors.npz")) }

// runVectors returns the codes of each output that a file gives for the one input of some test vectors.
func runVectors(path string, vectors map[string]npy.Array) (codes []any) {
	x := tensor.New(tensor.WithShape(vectors["x_codes"].Shape...), tensor.WithBacking(vectors["x_codes"].Data))
	for _, y := range must(convert.RunCodes(must(convert.Open(path)).Frozen, []tensor.Tensor{x})).OutputCodes {
		codes = append(codes, y.Data())
	}
	return codes
}

// outputCodes returns those that some test vectors record.
func outputCodes(vectors map[string]npy.Array) (codes []any) {
	if y, ok := vectors["y_codes"]; ok {
		return []any{y.Data}
	}
	for i := 0; vectors[fmt.Sprintf("y%d_codes", i)].Data != nil; i++ {
		codes = append(codes, vectors[fmt.Sprintf("y%d_codes", i)].Data)
	}
	return codes
}
