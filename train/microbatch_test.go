package train

import (
	"errors"
	"math"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/go-qat/qat/internal/memory"
	"github.com/go-qat/qat/layers"
	"github.com/go-qat/qat/train/internal/toy"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// withoutNorms returns a classifier of the toy's images, with random draws and without batch norms.
func withoutNorms() *layers.Model {
	in := layers.Input(6, 6, 1)
	return must(layers.Functional([]*layers.InputLayer{in}, layers.Chain(in,
		&layers.GaussianNoise{Stddev: 0.1}, &layers.Conv2D{Filters: 4, KernelSize: []int{3}, Activation: "relu"},
		&layers.Flatten{}, &layers.Dropout{Rate: 0.2}, &layers.Dense{Units: 2, Activation: "softmax"})))
}

func TestMicroBatchesGiveTheSameTraining(t *testing.T) {
	set, start := toy.Data(t, 49), withoutNorms() // the last batch has one sample
	// Dice couples the samples of a batch.
	for _, loss := range []string{"crossentropy", "dice"} {
		o := Options{Epochs: 2, BatchSize: 16, Optimizer: SGD{Momentum: 0.5}, LearningRate: 0.1, Loss: loss}
		if loss != "dice" {
			o.ClassWeights = []float32{1, 2}
		}
		whole := cloneOf(t, start)
		want := must(Fit(t.Context(), whole, set, o))
		if toy.Distance(toy.Weights(whole), toy.Weights(start)) < 0.01 {
			t.Fatalf("%s: training moves no weight", loss)
		}
		for _, ranks := range []int{1, 2} {
			together(t, ranks, start, func(team *member, m *layers.Model) {
				o := o
				o.Team, o.MicroBatch = team, 3
				got, err := Fit(t.Context(), m, set, o)
				if err != nil || got.MicroBatch != 3 {
					t.Errorf("%s: got %+v and %v, want micro-batches of 3", loss, got, err)
					return
				}
				if loss == "dice" && ranks > 1 { // each rank then has a loss of its own
					return
				}
				// Only the order of float32 sums differs.
				distance := toy.Distance(toy.Weights(m), toy.Weights(whole))
				if !(distance < 1e-5 && math.Abs(got.Epochs[1].Loss-want.Epochs[1].Loss) < 1e-5) {
					t.Errorf("%s on %d ranks: the weights end %v apart, and the losses are %v and %v",
						loss, ranks, distance, got.Epochs[1].Loss, want.Epochs[1].Loss)
				}
			})
		}
	}
}

func TestMicroBatchesGiveAStudentTheSameGradients(t *testing.T) {
	start, few := toy.Quantized(t, toy.Model(t, 8)), toy.Data(t, 32)
	toy.Check(t, CalibrateRanges(t.Context(), start, few.Train, 0))
	for name, c := range map[string]struct {
		loss   string
		labels bool
	}{"teacher": {"", false}, "both": {"", true}, "both, scaled to each other": {"mse", true}} {
		gradients := func(microBatch int) []float32 {
			o := Options{BatchSize: 16, MicroBatch: microBatch, Loss: c.loss}
			preset := strategy{Labels: c.labels, Teacher: true}
			r := must(newRun(t.Context(), cloneOf(t, start), few, o, new(checkpointer), &preset))
			toy.Check(t, r.read(r.samples[:16], nil, 0))
			must(r.step(0))
			var all []float32
			for _, v := range r.program.Variables {
				all = append(all, v.Grad...)
			}
			return all
		}
		want := gradients(0)
		size := toy.Distance(want, make([]float32, len(want)))
		// The backward pass may multiply with 8 significant bits.
		distance := toy.Distance(gradients(5), want)
		if !(distance < size/256) {
			t.Errorf("%s: gradients of up to %v differ by %v", name, size, distance)
		}
	}
}

func TestBatchStatisticsAreNeverSplit(t *testing.T) {
	_, err := Fit(t.Context(), toy.Model(t, 4), toy.Data(t, 32), Options{MicroBatch: 4})
	if err == nil || !strings.Contains(err.Error(), "batch norms") {
		t.Errorf("got %v, want a refusal that names the batch norms", err)
	}
}

func TestFitKeepsWithinItsMemory(t *testing.T) {
	const samples = 512
	set := toy.Data(t, samples)
	// The wide tensors take about 1 MiB a sample.
	wide := func(middle layers.Layer) *layers.Model {
		in := layers.Input(6, 6, 1)
		return must(layers.Functional([]*layers.InputLayer{in}, layers.Chain(in,
			&layers.UpSampling2D{Size: []int{8}}, &layers.Conv2D{Filters: 64, KernelSize: []int{1}}, middle,
			&layers.GlobalAveragePooling2D{}, &layers.Dense{Units: 2, Activation: "softmax"})))
	}
	t.Setenv(memory.Variable, "256MiB")

	history := must(Fit(t.Context(), wide(&layers.ReLU{}), set, Options{BatchSize: samples}))
	if history.MicroBatch == 0 {
		t.Error("the batch was not split")
	}

	m := wide(&layers.BatchNormalization{})
	_, err := Fit(t.Context(), m, set, Options{BatchSize: samples})
	if !errors.Is(err, ErrOutOfMemory) {
		t.Fatalf("got %v, want a refusal", err)
	}
	named := regexp.MustCompile(`a batch size of (\d+) fits`).FindStringSubmatch(err.Error())
	if named == nil {
		t.Fatalf("%q names no batch size", err)
	}
	history = must(Fit(t.Context(), m, set, Options{BatchSize: must(strconv.Atoi(named[1]))}))
	if history.MicroBatch != 0 {
		t.Errorf("a batch with statistics was split into parts of %d", history.MicroBatch)
	}
}
