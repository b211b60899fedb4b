package train_test

import (
	"errors"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"gorgonia.org/tensor"

	"github.com/go-qat/qat/layers"
	"github.com/go-qat/qat/quantizers"
	"github.com/go-qat/qat/train"
	"github.com/go-qat/qat/train/data"
	"github.com/go-qat/qat/train/internal/toy"
	"github.com/go-qat/qat/train/losses"
)

var taskCount = flag.Int("tasks", 30, "the number of random tasks to train")

func dense(values []float32, shape ...int) []tensor.Tensor {
	return []tensor.Tensor{tensor.New(tensor.WithShape(shape...), tensor.WithBacking(values))}
}

// A task is a random job, with a float model that has been trained on it.
type task struct {
	Loss             string
	Classes          int     // 0 for a regression
	Rarity           float64 // by which the last class's score is lowered
	Weighted, Norm   bool
	InScale, Outside float32 // of the inputs, and of a regression's targets
	Saved, Labelled  bool
	Samples, Bits    int
	FewClasses       bool
	Noisy            bool // a fifth of the training labels are drawn at random
	Mislabelled      bool // the training labels are in another unit, or two classes are swapped

	rng   *rand.Rand
	mix   []float64
	model *layers.Model
}

const features = 6

var pinball = losses.Func(func(gradient, output, target []float32) float64 {
	gradient[0] = 0.1
	if output[0] < target[0] {
		gradient[0] = -0.9
	}
	return float64(gradient[0] * (output[0] - target[0]))
})

func newTask(seed uint64) *task {
	rng := rand.New(rand.NewPCG(seed, 7))
	often := func(share float64) bool { return rng.Float64() < share }
	k := &task{
		Norm: often(0.5), Saved: often(0.8), Labelled: often(0.75), rng: rng, Outside: 1,
		InScale: []float32{1, 1, 0.02, 3000}[rng.IntN(4)],
		Samples: []int{24, 200, 1500, 6000}[rng.IntN(4)],
		Bits:    []int{8, 8, 4, 3}[rng.IntN(4)],
	}
	all := []string{
		"mse", "mae", "huber", "pinball", "bce", "binary_focal_crossentropy", "hinge",
		"crossentropy", "crossentropy", "categorical_focal_crossentropy",
	}
	switch i := rng.IntN(len(all)); {
	case i < 4:
		k.Loss, k.Outside = all[i], []float32{1, 0.01, 200}[rng.IntN(3)]
	case i < 7:
		k.Loss, k.Classes = all[i], 2
	default:
		k.Loss, k.Classes, k.FewClasses = all[i], 5, often(0.3)
	}
	if k.Classes > 0 && often(0.5) {
		k.Rarity, k.Weighted = 1+2*rng.Float64(), often(0.6)
	}
	k.Mislabelled, k.Noisy = k.Classes != 2 && often(0.15), k.Classes > 0 && often(0.2)
	for range features * max(k.Classes, 1) {
		k.mix = append(k.mix, rng.NormFloat64()/2)
	}
	return k
}

// draw returns samples at the scale of the model's training, or else at that of the task.
func (k *task) draw(n int, scaled, labelled, few bool) data.Source {
	var x, y []float32
	for len(y) < n {
		sample, scores := make([]float32, features), make([]float32, max(k.Classes, 1))
		for i := range sample {
			sample[i] = float32(k.rng.NormFloat64())
			for c := range scores {
				feature := float64(sample[i] + sample[i]*sample[0]/2)
				scores[c] += float32(k.mix[c*features+i]*feature + 0.1*k.rng.NormFloat64())
			}
		}
		label := scores[0]
		scores[len(scores)-1] -= float32(k.Rarity)
		if k.Classes > 0 {
			label = float32(slices.Index(scores, slices.Max(scores)))
		}
		if few && label > 1 {
			continue
		}
		for i := 0; scaled && i < features; i++ {
			sample[i] *= k.InScale
		}
		if scaled {
			label *= k.Outside
		}
		if n == k.Samples && k.Noisy && k.rng.IntN(5) == 0 {
			label = float32(k.rng.IntN(k.Classes))
		} else if n == k.Samples && k.Mislabelled && k.Classes == 0 {
			label *= 0.6
		} else if n == k.Samples && k.Mislabelled && label < 2 {
			label = 1 - label
		}
		x, y = append(x, sample...), append(y, label)
	}
	if !labelled {
		return ok(data.FromTensors(dense(x, n, features), nil))
	}
	return ok(data.FromTensors(dense(x, n, features), dense(y, n)))
}

func (k *task) trainFloat(t *testing.T) {
	head := &layers.Dense{Units: 1}
	if k.Classes > 2 {
		head = &layers.Dense{Units: k.Classes, Activation: "softmax"}
	} else if k.Classes == 2 && k.Loss != "hinge" {
		head.Activation = "sigmoid"
	}
	first := &layers.Dense{Units: 24}
	stack := []layers.Layer{layers.Input(features), first, &layers.ReLU{}, &layers.Dense{Units: 24}}
	if k.Norm {
		stack = append(stack, &layers.BatchNormalization{Momentum: 0.9})
	}
	k.model = ok(layers.Sequential(append(stack, &layers.ReLU{}, &layers.Dense{Units: 16, Activation: "relu"}, head)...))
	o := train.Options{Epochs: 8, LearningRate: 0.01, Loss: k.Loss}
	if k.Loss == "pinball" {
		o.Loss, o.Losses = "", []losses.Loss{pinball}
	}
	if k.Weighted {
		o.ClassWeights = append(slices.Repeat([]float32{1}, k.Classes-1), 8)
	}
	ok(train.Fit(t.Context(), k.model, &data.Set{Train: k.draw(4000, false, true, false)}, o))
	rescale := func(v *layers.Variable, factor float32) {
		values := v.Values()
		for i := range values {
			values[i] *= factor
		}
		toy.Check(t, v.SetValues(values))
	}
	rescale(first.Variables()[0], 1/k.InScale)
	for _, v := range head.Variables() {
		rescale(v, k.Outside)
	}
	if !k.Saved && k.Loss != "hinge" {
		k.model.Compiled = layers.Compiled{}
	}
}

// scores returns the job's own measures, each as a share for which more is better.
func (k *task) scores(t *testing.T, m *layers.Model, test data.Source) map[string]float64 {
	inputs, targets := test.Fields()
	labels, indices := data.Buffers(targets, test.Len()), make([]int, test.Len())
	for i := range indices {
		indices[i] = i
	}
	toy.Check(t, test.Read(indices, data.Buffers(inputs, test.Len()), labels))
	y := ok(ok(train.NewPredictor(m)).Predict(t.Context(), test))[0].(*tensor.Dense).Float32s()
	var right, hits, rare, covered, squares, energy float64
	for i, label := range labels[0] {
		row := y[i*len(y)/test.Len():][:len(y)/test.Len()]
		answer := float32(slices.Index(row, slices.Max(row)))
		if len(row) == 1 && (row[0] > 0.5 || k.Loss == "hinge" && row[0] > 0) {
			answer = 1
		}
		count := func(sum *float64, so bool) {
			if so {
				*sum++
			}
		}
		count(&right, answer == label)
		count(&rare, int(label) == k.Classes-1)
		count(&hits, int(label) == k.Classes-1 && answer == label)
		count(&covered, row[0] > label)
		squares, energy = squares+float64((row[0]-label)*(row[0]-label)), energy+float64(label*label)
	}
	switch n := float64(test.Len()); {
	case k.Loss == "pinball":
		return map[string]float64{"coverage": covered / n}
	case k.Classes == 0:
		return map[string]float64{"R²": 1 - squares/energy}
	case k.Weighted && rare >= 100:
		return map[string]float64{"recall": hits / rare}
	default:
		return map[string]float64{"accuracy": right / n}
	}
}

func TestTrainingNeverEndsBelowCalibration(t *testing.T) {
	helped := 0
	for seed := range uint64(*taskCount) {
		k := newTask(seed)
		k.trainFloat(t)
		source, test := k.draw(k.Samples, true, k.Labelled, k.FewClasses), k.draw(8000, true, true, false)
		config := quantizers.Config{WeightBits: k.Bits, ActivationBits: max(k.Bits, 4)}
		calibrated, trained := ok(layers.Quantize(k.model, config)), ok(layers.Quantize(k.model, config))
		fit, _ := train.HoldOut(source)
		toy.Check(t, train.Calibrate(t.Context(), calibrated, fit))
		history, err := train.Fit(t.Context(), trained, &data.Set{Train: source}, train.Options{Epochs: 5, Seed: seed})
		// Where a class is rare, noise makes up nearly all of its labels.
		if (k.Mislabelled || k.Noisy && k.Rarity > 2) && errors.Is(err, train.ErrOtherTask) {
			continue
		}
		if err != nil {
			t.Fatalf("task %d: %v\n%+v", seed, err, *k)
		}
		if !history.Reverted {
			helped++
		}
		float, before := k.scores(t, k.model, test), k.scores(t, calibrated, test)
		for name, after := range k.scores(t, trained, test) {
			// Rounding anew moves a score by a point or so. A recall or a coverage hangs on one threshold, and
			// moves more.
			noise := map[string]float64{"accuracy": 0.01, "R²": 0.01, "recall": 0.03, "coverage": 0.02}[name]
			summary := fmt.Sprintf("task %d: %s %.3f in float, %.3f calibrated, %.3f trained",
				seed, name, float[name], before[name], after)
			t.Log(summary)
			if after < min(before[name], float[name])-noise || math.IsNaN(after) {
				k.rng, k.mix, k.model = nil, nil, nil
				t.Errorf("%s by %s\n%+v", summary, history.Objective, *k)
			}
		}
	}
	if helped < *taskCount/3 {
		t.Errorf("training helped in only %d of %d tasks", helped, *taskCount)
	}
}
