package main

import (
	"archive/zip"
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"gorgonia.org/tensor"

	"github.com/go-qat/qat/convert"
	"github.com/go-qat/qat/internal/board"
	"github.com/go-qat/qat/internal/npy"
	"github.com/go-qat/qat/internal/oracle"
	"github.com/go-qat/qat/keras"
	"github.com/go-qat/qat/layers"
)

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

	qat(t, "train", oracle.Root("testdata", "digits.keras"), "--data", in("digits"), "--float",
		"--epochs", "15", "--batch-size", "16", "--learning-rate", "0.005", "-o", in("float.keras"))
	r := runJob(t, "quantize", in("float.keras"), in("digits"),
		"--test-vectors", "8", "-o", in("whole.c"), "-o", in("parts.tflite"))
	if r.Accuracy < 0.9 || r.Accuracy < r.Float.Accuracy-0.01 {
		t.Errorf("got %+v, and %v in float", r, r.Float.Accuracy)
	}

	// A model of int16 values is at chance on the files' own, and is told the scale that it needs.
	float := must(keras.Load(in("float.keras")))
	pcm := must(layers.Sequential(layers.Input(8000), &layers.Rescaling{Scale: 0x1p-15}, float))
	must(0, keras.Save(pcm, in("pcm.keras")))
	advice := qat(t, "eval", in("pcm.keras"), "--data", in("digits"))
	if !strings.Contains(advice, "--input-scale 32768") {
		t.Errorf("want advice on the scale, got %s", advice)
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

// writeChords writes a folder with two classes of stereo recordings at 12 kHz, whose samples reach a peak.
func writeChords(t *testing.T, peak float64) string {
	dir := t.TempDir()
	for i := range 8 {
		samples := make([]int16, 2*900)
		for j := range samples {
			samples[j] = int16(math.Copysign(peak, math.Sin(float64(j*(1+i%2)+i)/(9+float64(j%2)/50))))
		}
		var file []byte
		for _, v := range []any{
			[]byte("RIFF\x00\x00\x00\x00WAVEfmt "), uint32(16), []uint16{1, 2}, []uint32{12000, 48000}, []uint16{4, 16},
			[]byte("data"), uint32(2 * len(samples)), samples,
		} {
			file = must(binary.Append(file, binary.LittleEndian, v))
		}
		folder := filepath.Join(dir, fmt.Sprint(i%2))
		must(0, os.MkdirAll(folder, 0o700))
		must(0, os.WriteFile(filepath.Join(folder, fmt.Sprint(i, ".wav")), file, 0o600))
	}
	return dir
}

func TestModelsKeepTheirSampleRateAndTakeAMicrophonesCodes(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	in := func(name string) string { return filepath.Join(dir, name) }
	m := must(layers.Sequential(layers.Input(600, 1), &layers.STFTSpectrogram{FrameLength: 32},
		&layers.GlobalAveragePooling1D{}, &layers.Dense{Units: 2, Activation: "softmax"}))
	must(0, keras.Save(m, in("new.keras")))
	for _, c := range []struct {
		peak  float64
		scale string
		step  float32
	}{{20, "1", 0x1p-15}, {32767, "1", 0x1p-15}, {5000, "32768", 1}} { // resampling overshoots a square wave
		chords := writeChords(t, c.peak)
		qat(t, "train", in("new.keras"), "--data", chords, "--sample-rate", "8000", "--input-scale", c.scale,
			"--epochs", "1", "-o", in("m.keras"))
		qat(t, "convert", in("m.keras"), "-o", in("m.npz"), "-o", in("m.c"), "-o", in("m.tflite"))
		step := must(convert.Open(in("m.npz"))).Frozen.Inputs[0].Scale
		if step != c.step {
			t.Errorf("%+v: got samples at the scale %v", c, step)
		}
		want := predictions(t, in("m.keras"), chords, "--sample-rate", "8000")
		for _, name := range []string{"m.keras", "m.npz"} {
			got := predictions(t, in(name), chords)
			if !slices.Equal(got, want) {
				t.Errorf("%+v: %s gives %v, and %v when it is told its rate", c, name, got, want)
			}
		}
		for _, name := range []string{"m.h", "m_features.h"} {
			if !bytes.Contains(must(os.ReadFile(in(name))), []byte("_SAMPLE_RATE 8000\n")) {
				t.Errorf("%s lacks the sample rate", name)
			}
		}
		scaling := must(convert.Open(in("m.tflite"))).Frozen.InputScaling
		if !scaling.IsZero() {
			t.Errorf("the model that takes the features has the samples' scaling, %+v", scaling)
		}
	}
}

func TestAFrontEndReplacesNoOtherOutput(t *testing.T) {
	dir, frozen := t.TempDir(), must(convert.Open(stored("../3/sound.npz"))).Frozen
	files := func(name string) []convert.File {
		return must(convert.Encode(frozen, filepath.Join(dir, name), convert.Options{}))
	}
	if err := convert.WriteFiles(slices.Concat(files("m.tflite"), files("m.onnx"))...); err != nil {
		t.Errorf("two formats cannot share their front end: %v", err)
	}
	if convert.WriteFiles(slices.Concat(files("m.tflite"), files("m_features.c"))...) == nil {
		t.Error("the whole model has replaced the front end")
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
func recordedVectors(path string) map[string]npy.Array {
	return must(npy.ReadFile(path + ".vectors.npz"))
}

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
