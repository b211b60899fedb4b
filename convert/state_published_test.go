package convert_test

import (
	"archive/zip"
	"io/fs"
	"math"
	"math/cmplx"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/dsp/fourier"
	"gorgonia.org/tensor"

	"github.com/go-qat/qat/convert"
	"github.com/go-qat/qat/internal/oracle"
	"github.com/go-qat/qat/internal/plans"
	"github.com/go-qat/qat/internal/wav"
	"github.com/go-qat/qat/layers"
	"github.com/go-qat/qat/quantizers"
	"github.com/go-qat/qat/train"
	"github.com/go-qat/qat/train/data"
)

// speech returns spoken digits at 16 kHz, loud and soft, with pauses and noise, cut into frames.
func speech(t *testing.T, split string, frames, size, hop int) []float32 {
	archive := must(zip.OpenReader(oracle.Corpus(t, "../cases/data/digits_wav.zip")))
	defer func() { noError(t, archive.Close()) }()
	names := must(fs.Glob(archive, "digits/"+split+"/*/*.wav"))
	rng, path := rand.New(rand.NewPCG(1, 1)), filepath.Join(t.TempDir(), "digit.wav")
	var sound, all []float32
	for len(sound) < frames*hop+size {
		noError(t, os.WriteFile(path, must(fs.ReadFile(archive, names[rng.IntN(len(names))])), 0o600))
		file := must(wav.Stat(path))
		word := make([]float32, file.Len(16000)+rng.IntN(10000))
		noError(t, file.Read(word, 0, 16000, 1))
		gain := float32(0.8*math.Pow(0.05, rng.Float64())) / slices.Max(word)
		for _, v := range word {
			sound = append(sound, gain*v+0.002*float32(rng.NormFloat64()))
		}
	}
	for frame := range frames {
		all = append(all, sound[frame*hop:][:size]...)
	}
	return all
}

func waveforms(t *testing.T, split string, frames int) tensor.Tensor {
	return tensor.New(tensor.WithShape(frames, 576), tensor.WithBacking(speech(t, split, frames, 576, 512)))
}

func spectra(t *testing.T, split string, frames int) tensor.Tensor {
	const size = 512
	fft, samples := fourier.NewFFT(size), make([]float64, size)
	var all []float32
	for frame := range slices.Chunk(speech(t, split, frames, size, 128), size) {
		for i, v := range frame {
			samples[i] = float64(v)
		}
		for _, bin := range fft.Coefficients(nil, samples) {
			all = append(all, float32(cmplx.Abs(bin)))
		}
	}
	return tensor.New(tensor.WithShape(frames, 1, size/2+1), tensor.WithBacking(all))
}

// Package importer holds the float models to their own runtimes.
func TestPublishedStreams(t *testing.T) {
	var cases []mixedCase
	for _, c := range []struct {
		file, input, output string
		states              int
		most                float64 // of the error
		frames              func(t *testing.T, split string, frames int) tensor.Tensor
	}{
		// In the pauses, rounding DTLN's first recurrent kernel to 8 bits alone makes an error of 7%.
		{"dtln_1.onnx", "input_3", "tf_op_layer_stack_2", 4, 0.15, spectra},
		{"dtln_1.tflite", "input_3", "Identity_1", 4, 0.15, spectra},
		{"silero_vad.onnx", "state", "stateN", 2, 0.05, waveforms}, // as calibration aims for
	} {
		if c.file == "dtln_1.onnx" && !*long {
			continue
		}
		opened := must(convert.Open(oracle.Corpus(t, "../cases/published/"+c.file)))
		float := must(opened.Model.WithStates(layers.State{Input: c.input, Output: c.output}))
		if len(plans.Of(float).States) != c.states {
			t.Errorf("%s: got %d states, want %d", c.file, len(plans.Of(float).States), c.states)
		}
		q := calibratedOn(t, float, quantizers.Config{}, c.frames(t, "train", 1200))
		test := must(data.FromTensors([]tensor.Tensor{c.frames(t, "test", 2000)}, nil))
		fidelity := must(must(train.NewPredictor(q)).Compare(t.Context(), must(train.NewPredictor(float)), test, ""))[0]
		t.Logf("%s: %v", c.file, fidelity)
		if fidelity.Error > c.most || *fidelity.Agreement < 0.97 {
			t.Errorf("%s: %v", c.file, fidelity)
		}
		cases = append(cases, caseOn(q, strings.ReplaceAll(c.file, ".", "_"), c.frames(t, "test", 30)))
	}
	checkStatesEverywhere(t, cases)
}
