package main

import (
	"fmt"
	"log"
	"math"
	"os"
	"path/filepath"
	"slices"

	"github.com/go-qat/qat/internal/npy"
	"github.com/go-qat/qat/internal/plans"
	"github.com/go-qat/qat/quantizers"
	"github.com/go-qat/qat/train/data"
)

// int8Table sets our calibration, with every tensor at 8 bits, beside the peers'.
func int8Table() {
	fmt.Print("\n### Strictly int8: what varies between samples over the error, dB\n\n")
	fmt.Print("| Model | qat | TensorFlow | ONNX Runtime | Its best method | Margin |\n|---|--:|--:|--:|---|--:|\n")
	var sum float64
	var models, behind int
	for s := range subjects() {
		float, peers := s.outputs(s.model), s.peerOutputs()
		ours := s.decibels(float, s.outputs(s.calibrated(quantizers.Config{ActivationBits: 8})))
		method, runtime := "", math.Inf(-1)
		for _, m := range []string{"MinMax", "Entropy", "Percentile"} {
			figure := s.peerDecibels(peers, m, float)
			if figure > runtime {
				method, runtime = m, figure
			}
		}
		best, converter := runtime, "cannot read it"
		if _, ok := peers["TensorFlow float 0"]; ok {
			figure := s.peerDecibels(peers, "TensorFlow", float)
			best, converter = max(best, figure), fmt.Sprintf("%.1f", figure)
		}
		fmt.Printf("| %s | %.1f | %s | %.1f | %s | %+.1f |\n", s.name(), ours, converter, runtime, method, ours-best)
		sum += ours - best
		models++
		if ours < best {
			behind++
		}
	}
	if models > 0 {
		fmt.Printf("Mean margin over the better peer: %+.1f dB. Behind on %d of %d.\n",
			sum/float64(models), behind, models)
	}
}

// defaultsTable scores our calibration where it is free to widen tensors.
func defaultsTable() {
	fmt.Print("\n### Defaults: what varies between samples over the error, dB\n\n")
	fmt.Print("| Model | qat | Tensors at 16 bits |\n|---|--:|--:|\n")
	for s := range subjects() {
		q := s.calibrated(quantizers.Config{})
		figure := s.decibels(s.outputs(s.model), s.outputs(q))
		fmt.Printf("| %s | %.1f | %d |\n", s.name(), figure, len(plans.Of(q).Widened()))
	}
}

// peerOutputs returns the arrays of peers.py, which it runs unless they are cached.
func (s *subject) peerOutputs() map[string]npy.Array {
	folder := filepath.Join(*cache, fmt.Sprintf("%s-%d", s.name(), *samples))
	cached, inputs := filepath.Join(folder, "outputs.npz"), filepath.Join(folder, "samples.npz")
	if _, err := os.Stat(cached); err != nil {
		arrays := map[string]npy.Array{}
		for split, source := range map[string]data.Source{"train": s.calibration, "test": s.test} {
			fields, x := readAll(source)
			for i, field := range fields {
				shape := append([]int{source.Len()}, field.Shape...)
				arrays[fmt.Sprintf("x%d_%s", i, split)] = npy.Array{Shape: shape, Data: x[i]}
			}
		}
		writeArrays(inputs, arrays)
		answers := "probabilities"
		if s.byLogits() {
			answers = "logits"
		}
		python("peers.py", s.path, folder, answers)
		check(os.Remove(inputs))
	}
	return must(npy.ReadFile(cached))
}

// peerDecibels scores a recipe against its own runtime's float outputs, whose order and
// layout may differ from ours. They must vary as ours do, or the model or the samples differ.
func (s *subject) peerDecibels(peers map[string]npy.Array, recipe string, ourFloat [][]float32) float64 {
	var float, quantized [][]float32
	var ours, theirs []float64
	for i, y := range ourFloat {
		float = append(float, peers[fmt.Sprint(recipe, " float ", i)].Float32())
		quantized = append(quantized, peers[fmt.Sprint(recipe, " int8 ", i)].Float32())
		ours, theirs = append(ours, variation(y, s.test.Len())), append(theirs, variation(float[i], s.test.Len()))
	}
	slices.Sort(ours)
	slices.Sort(theirs)
	// A percent is far more than float32's rounding, and moves a figure by under 0.05 dB.
	if !slices.EqualFunc(ours, theirs, func(a, b float64) bool { return math.Abs(a-b) <= 0.01*a }) {
		log.Fatalf("%s: the float outputs vary by %.4g, but by %.4g for %s", s.name(), ours, theirs, recipe)
	}
	return s.decibels(float, quantized)
}

// decibels is the mean over the outputs of their variation over their error's power. Higher is better.
func (s *subject) decibels(float, quantized [][]float32) (mean float64) {
	for i, want := range float {
		var noise float64
		for j, got := range quantized[i] {
			miss := float64(got - want[j])
			noise += miss * miss
		}
		mean += 10 * math.Log10(variation(want, s.test.Len())/noise) / float64(len(float))
	}
	return mean
}

// variation sums the squares of how far n samples are from their mean sample.
func variation(y []float32, n int) (sum float64) {
	mean := make([]float64, len(y)/n)
	for i, v := range y {
		mean[i%len(mean)] += float64(v) / float64(n)
	}
	for i, v := range y {
		deviation := float64(v) - mean[i%len(mean)]
		sum += deviation * deviation
	}
	return sum
}
