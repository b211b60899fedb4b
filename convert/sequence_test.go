package convert_test

import (
	"bytes"
	"io"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"gorgonia.org/tensor"

	"github.com/go-qat/qat/convert"
	"github.com/go-qat/qat/convert/onnx"
	"github.com/go-qat/qat/convert/tflite"
	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/kernel"
	"github.com/go-qat/qat/internal/nettest"
	"github.com/go-qat/qat/internal/oracle/lite"
	"github.com/go-qat/qat/layers"
	"github.com/go-qat/qat/quantizers"
	"github.com/go-qat/qat/train"
	"github.com/go-qat/qat/train/data"
)

const (
	steps      = 12
	vocabulary = 70_000
)

func sequences(units int) layers.Recurrence {
	return layers.Recurrence{Units: units, ReturnSequences: true}
}

func attend(keywords map[string]any, l *layers.MultiHeadAttention, x ...layers.Tensor) *layers.Node {
	args := []any{layers.InputIndex(0), layers.InputIndex(len(x) - 1)}
	return &layers.Node{Layer: l, Inputs: x, Args: args, Keywords: keywords}
}

// sequenceCases take a padded sequence of 5 channels, and one of words.
var sequenceCases = map[string]func(x, words layers.Tensor) []layers.Tensor{
	"cells": func(x, _ layers.Tensor) []layers.Tensor {
		return []layers.Tensor{
			layers.Call(&layers.SimpleRNN{Recurrence: sequences(7)}, x),
			layers.Call(&layers.LSTM{Recurrence: layers.Recurrence{Units: 9, Activation: "relu"}}, x),
			layers.Call(&layers.GRU{
				Recurrence: sequences(6), ResetBefore: true, RecurrentActivation: layers.HardSigmoidKeras2,
			}, x),
		}
	},
	"stack": func(x, _ layers.Tensor) []layers.Tensor {
		return []layers.Tensor{
			layers.Chain(x, &layers.Bidirectional{Layer: &layers.LSTM{Recurrence: sequences(8)}},
				&layers.GRU{Recurrence: layers.Recurrence{Units: 5}}),
		}
	},
	"states": func(x, _ layers.Tensor) []layers.Tensor {
		encoder := layers.Call(&layers.LSTM{Recurrence: layers.Recurrence{Units: 6, ReturnState: true}}, x)
		return []layers.Tensor{
			layers.Call(&layers.LSTM{Recurrence: sequences(6)}, x, encoder.Output(1), encoder.Output(2)),
			layers.Call(&layers.GRU{Recurrence: sequences(4)}, x,
				layers.Chain(x, &layers.Flatten{}, &layers.Dense{Units: 4})),
		}
	},
	"masks": func(x, words layers.Tensor) []layers.Tensor {
		embedded := layers.Call(&layers.Embedding{InputDim: vocabulary, OutputDim: 3, MaskZero: true}, words)
		masked := layers.Call(&layers.Masking{}, x)
		return []layers.Tensor{
			layers.Call(&layers.LSTM{Recurrence: layers.Recurrence{Units: 5}}, embedded),
			layers.Call(&layers.Bidirectional{Layer: &layers.GRU{Recurrence: sequences(4)}}, masked),
			layers.Call(&layers.GlobalAveragePooling1D{}, embedded),
			attend(map[string]any{"use_causal_mask": true},
				&layers.MultiHeadAttention{NumHeads: 2, KeyDim: 3, Dropout: 0.1},
				layers.Call(&layers.Dense{Units: 4}, masked)),
			attend(nil, &layers.MultiHeadAttention{NumHeads: 1, KeyDim: 4}, x,
				layers.Call(&layers.Dense{Units: 4}, embedded)),
		}
	},
	"attention": func(x, _ layers.Tensor) []layers.Tensor {
		scored := attend(map[string]any{"return_attention_scores": true}, &layers.MultiHeadAttention{
			NumHeads: 3, KeyDim: 4, ValueDim: 2,
		}, x)
		return []layers.Tensor{
			scored, scored.Output(1),
			attend(map[string]any{"use_causal_mask": true}, &layers.MultiHeadAttention{NumHeads: 2, KeyDim: 8}, x),
			layers.Chain(x, &layers.Dense{Units: 37}, &layers.LayerNormalization{}),
			layers.Call(&layers.Dot{Axes: layers.Axes{1}}, x,
				scored), layers.Call(&layers.Dot{Axes: layers.Axes{2}, Normalize: true}, x, scored),
		}
	},
}

// sequenceInputs returns samples that are padded with zeros at their end.
func sequenceInputs(n int) []tensor.Tensor {
	rng, x, words := rand.New(rand.NewPCG(2, 2)), make([]float32, n*steps*5), make([]float32, n*steps)
	for sample := range n {
		for step := range 1 + rng.IntN(steps) {
			words[sample*steps+step] = float32(1 + rng.IntN(vocabulary-1))
			for c := range 5 {
				x[(sample*steps+step)*5+c] = float32(rng.NormFloat64())
			}
		}
	}
	return []tensor.Tensor{
		tensor.New(tensor.WithShape(n, steps, 5), tensor.WithBacking(x)),
		tensor.New(tensor.WithShape(n, steps), tensor.WithBacking(words)),
	}
}

func frozenSequence(t *testing.T, name string, c quantizers.Config) (*layers.Model, *integer.Model) {
	x, words := layers.Input(steps, 5), layers.Input(steps)
	m := must(layers.Functional([]*layers.InputLayer{x, words}, sequenceCases[name](x, words)...))
	m.Name = name
	for _, w := range m.Weights() {
		if len(w.Data) == vocabulary*3 {
			kernel.Scale(w.Data, 20, w.Data)
		}
	}
	q := must(layers.Quantize(m, c))
	if err := train.Calibrate(t.Context(), q, must(data.FromTensors(sequenceInputs(samples), nil))); err != nil {
		t.Fatal(err)
	}
	return m, must(convert.Freeze(q))
}

var sequenceTargets = []quantizers.Config{
	{}, {Target: "fixedpoint"}, {Target: "micro"}, {Target: "micro", ActivationBits: 16},
}

func TestSequenceLayersKeepTheirFunction(t *testing.T) {
	for name := range sequenceCases {
		for _, c := range sequenceTargets {
			m, frozen := frozenSequence(t, name, c)
			want := must(m.Predict(sequenceInputs(samples)...))
			got := must(must(integer.NewEngine(frozen)).Predict(sequenceInputs(samples)...))
			for i := range want {
				// One rounding to 8 bits leaves about 40 dB, less 6 with a binary point,
				// and the longest case has some twenty in a row.
				ratio := decibels(floats(want[i:i+1]), floats(got[i:i+1]))
				if !(ratio > 20) {
					t.Errorf("%s, %+v: output %d has %.1f dB", name, c, i, ratio)
				}
			}
		}
	}
}

func TestSequenceLayersExportExactly(t *testing.T) {
	var jobs []lite.Job
	var models []*integer.Model
	var cases []nettest.Case
	for _, name := range slices.Sorted(maps.Keys(sequenceCases)) {
		for _, c := range sequenceTargets {
			_, m := frozenSequence(t, name, c)
			codes := must(m.Quantize(sequenceInputs(16)...))
			if c.Target != "micro" {
				cases = append(cases, nettest.NewCase(t, m, 1, func(w io.Writer, m *integer.Model) error {
					return onnx.Write(w, m, onnx.Options{})
				}))
				last := &cases[len(cases)-1]
				last.Inputs, last.Want = codes, must(must(integer.NewEngine(m)).Run(codes...))
			}
			if c.Target == "fixedpoint" {
				continue
			}
			var file bytes.Buffer
			if err := tflite.Write(&file, m, tflite.Options{}); err != nil {
				t.Fatalf("%s, %+v: %v", name, c, err)
			}
			job := lite.Job{File: file.Bytes(), Inputs: codes, Runtimes: []string{lite.Micro}}
			if c.Target == "" && tflite.Inexact(m) == nil {
				job.Runtimes = append(job.Runtimes, lite.Default, lite.Reference)
			}
			back, err := tflite.Read(job.File)
			if err != nil {
				t.Fatalf("%s, %+v: %v", name, c, err)
			}
			want, got := must(must(integer.NewEngine(m)).Run(codes...)), must(must(integer.NewEngine(back)).Run(codes...))
			sameCodes := func(a, b tensor.Tensor) bool { return slices.Equal(nettest.Codes(a), nettest.Codes(b)) }
			if !slices.EqualFunc(got, want, sameCodes) {
				t.Errorf("%s, %+v: the file reads back as another function", name, c)
			}
			jobs, models = append(jobs, job), append(models, m)
		}
	}
	for i, results := range lite.Run(t, jobs...) {
		m := models[i]
		want := must(must(integer.NewEngine(m)).Run(jobs[i].Inputs...))
		for runtime, got := range results {
			if len(got.Outputs) != len(want) {
				t.Errorf("%s, %s %v: %v", m.Name, m.Target, m.Inputs[0].Type, got.Err)
			}
			for j, y := range got.Outputs {
				if !slices.Equal(nettest.Codes(y), nettest.Codes(want[j])) {
					t.Errorf("%s, %s %v: output %d differs on %s", m.Name, m.Target, m.Inputs[0].Type, j, runtime)
				}
			}
		}
	}
	nettest.Agree(t, "onnx/testdata/run.py", cases)
}
