package losses_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	G "gorgonia.org/gorgonia"

	"github.com/go-qat/qat/layers"
	"github.com/go-qat/qat/train/losses"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func builtin(text string, shape ...int) *losses.Builtin {
	return must(losses.New(must(losses.Parse(text))[0], shape))
}

// randomBatch has outputs from 0.1 to 0.9, weights, and targets that suit the task.
func randomBatch(rng *rand.Rand, task losses.Task, samples int, shape ...int) *losses.Batch {
	b := &losses.Batch{Samples: samples, Shape: shape, TargetShape: shape}
	size := 1
	for _, n := range shape {
		size *= n
	}
	for i := range samples {
		b.Weights = append(b.Weights, 0.5+rng.Float32())
		for range size {
			b.Outputs = append(b.Outputs, 0.1+0.8*rng.Float32())
		}
		switch task {
		case losses.Transcript:
			b.Targets = append(b.Targets, 1, float32(i%3), 0)
		case losses.Identity:
			b.Targets = append(b.Targets, float32(i%2))
		default:
			for range size {
				b.Targets = append(b.Targets, 0.1+0.8*rng.Float32())
			}
		}
	}
	b.Gradient = make([]float32, len(b.Outputs))
	return b
}

func TestGradientsAreTheSlopes(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	withSettings := []string{
		"huber(delta=0.1)", "dice(axis=(1,2))", "circle(gamma=2)", "crossentropy(label_smoothing=0.2)",
	}
	for _, text := range append(losses.Names(), withSettings...) {
		for _, activation := range []string{"", "sigmoid", "softmax"} {
			shape := []int{5, 3}
			if strings.HasPrefix(text, "circle") {
				shape = shape[1:]
			}
			plain := builtin(text, shape...)
			loss, b := losses.Behind(activation, plain), randomBatch(rng, plain.Task, 4, shape...)
			must(loss.Measure(b))
			gradient, wrong := slices.Clone(b.Gradient), 0
			for i, v := range b.Outputs {
				const step = 1e-3
				b.Outputs[i] = v + step
				above := must(loss.Measure(b))
				b.Outputs[i] = v - step
				slope := (above - must(loss.Measure(b))) / (2 * step)
				// The outputs are float32, whose rounding the step magnifies.
				b.Outputs[i] = v
				if math.Abs(slope-float64(gradient[i])) > 0.01*math.Abs(slope)+2e-4*max(math.Abs(above), 1) {
					wrong++
				}
			}
			if wrong > len(gradient)/10 { // a row may straddle a kink
				t.Errorf("%s behind %q: %d of %d slopes are wrong", text, activation, wrong, len(gradient))
			}
		}
	}
}

func TestOwnLossesMatchABuiltinOne(t *testing.T) {
	squares := func(y, target *G.Node) *G.Node { return G.Must(G.Square(G.Must(G.Sub(y, target)))) }
	for name, own := range map[string]losses.Loss{
		"by element": losses.Gorgonia(func(y, target *G.Node) (*G.Node, error) { return squares(y, target), nil }),
		"by sample": losses.Gorgonia(func(y, target *G.Node) (*G.Node, error) {
			return G.Mean(squares(y, target), 1)
		}),
		"scalar": losses.Gorgonia(func(y, target *G.Node) (*G.Node, error) { return G.Mean(squares(y, target)) }),
		"function": losses.Func(func(gradient, y, target []float32) (sum float64) {
			for i, v := range y {
				sum, gradient[i] = sum+float64((v-target[i])*(v-target[i]))/3, 2*(v-target[i])/3
			}
			return sum
		}),
	} {
		for _, samples := range []int{1, 5, 2, 5} {
			b := randomBatch(rand.New(rand.NewPCG(2, uint64(samples))), losses.Values, samples, 3)
			if name == "scalar" {
				b.Weights = nil
			}
			want := must(builtin("mse", 3).Measure(b))
			wanted := slices.Clone(b.Gradient)
			near := func(a, b float32) bool { return math.Abs(float64(a-b)) < 1e-6 } // float32 rounding
			got := must(own.Measure(b))
			if !near(float32(got), float32(want)) || !slices.EqualFunc(b.Gradient, wanted, near) {
				t.Errorf("%s, %d samples: got %v and %v, want %v and %v", name, samples, got, b.Gradient, want, wanted)
			}
		}
	}
}

func TestParse(t *testing.T) {
	got := must(losses.Parse(`MSE, Dice(axis=(1, 2), weight=0), ` +
		`SparseCategoricalCrossentropy(from_logits=True, reduction='sum', label_smoothing=0.1)`))
	want := []layers.Loss{
		{Name: "mean_squared_error", Weight: 1.0, Settings: map[string]any{}},
		{Name: "dice", Weight: 0.0, Settings: map[string]any{"axis": []any{1.0, 2.0}}},
		{
			Name:           "categorical_crossentropy",
			Weight:         1.0,
			LabelSmoothing: 0.1,
			Settings:       map[string]any{"from_logits": true, "reduction": "sum"},
		},
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v", got)
	}
	for _, loss := range want[:2] {
		again := must(losses.Parse(losses.Format(loss)))[0]
		if !reflect.DeepEqual(again, loss) {
			t.Errorf("%s came back as %+v", losses.Format(loss), again)
		}
	}
	for text, words := range map[string]string{
		"":                      "want a loss",
		"pinball":               `unknown loss "pinball"`,
		"huber(dleta=1)":        `no setting "dleta"`,
		"huber(delta=0)":        "positive delta",
		"huber(delta=big)":      "want a value such as 1",
		"huber(1)":              "want settings such as",
		"mse(from_logits=True)": "neither logits",
		"mse(weight=-1)":        "no negative weight",
	} {
		if _, err := losses.Parse(text); err == nil || !strings.Contains(err.Error(), words) {
			t.Errorf("%q: want an error with %q, got %v", text, words, err)
		}
	}
}

func TestAnAxisMustExist(t *testing.T) {
	for _, text := range []string{
		"crossentropy(axis=2)", "cosine_similarity(axis=-3)", "crossentropy(axis=-2)", "dice(axis=[1, 5])",
	} {
		_, err := losses.New(must(losses.Parse(text))[0], []int{3})
		if err == nil || !strings.Contains(err.Error(), "axis") {
			t.Errorf("%s: got %v", text, err)
		}
	}
}

func ExampleFunc() {
	// The pinball loss makes a model predict the 90th percentile.
	pinball := losses.Func(func(gradient, output, target []float32) float64 {
		gradient[0] = 0.1
		if output[0] < target[0] {
			gradient[0] = -0.9
		}
		return float64(gradient[0] * (output[0] - target[0]))
	})
	b := &losses.Batch{
		Samples:  2,
		Shape:    []int{1},
		Outputs:  []float32{1, 1},
		Targets:  []float32{0, 2},
		Gradient: make([]float32, 2),
	}
	sum, err := pinball.Measure(b)
	fmt.Printf("%.1f %v %v\n", sum, b.Gradient, err)
	// Output: 1.0 [0.1 -0.9] <nil>
}
