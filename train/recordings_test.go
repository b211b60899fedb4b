package train_test

import (
	"errors"
	"math/rand/v2"
	"slices"
	"testing"

	"gorgonia.org/tensor"

	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/layers"
	"github.com/go-qat/qat/quantizers"
	"github.com/go-qat/qat/train"
	"github.com/go-qat/qat/train/data"
	"github.com/go-qat/qat/train/internal/toy"
)

const recordingSteps = 12

// twins returns a model that takes a step at a time, and one with its weights that takes a recording.
func twins() (stream, whole *layers.Model) {
	build := func(steps int, r layers.Recurrence) *layers.Model {
		return ok(layers.Sequential(layers.Input(steps, 3), &layers.LSTM{Recurrence: r}, &layers.Dense{Units: 1}))
	}
	return build(1, layers.Recurrence{Units: 4, Stateful: true}), build(recordingSteps, layers.Recurrence{Units: 4})
}

func TestRecordingsRunInOrder(t *testing.T) {
	stream, whole := twins()
	x := []tensor.Tensor{normal(rand.New(rand.NewPCG(1, 1)), 20, recordingSteps, 3)}
	source := ok(data.Recordings(ok(data.FromTensors(x, ok(whole.Predict(x...)))), train.PortsOf(stream).Inputs))
	// The labels are what the twin gives at the end of each recording, but for the order of its sums.
	mae := ok(train.Evaluate(t.Context(), stream, source))["mae"]
	if !(mae < 1e-6) {
		t.Errorf("the last steps are %g from the whole recordings", mae)
	}

	quantized := ok(layers.Quantize(stream, quantizers.Config{}))
	toy.Check(t, train.Calibrate(t.Context(), quantized, source))
	for _, m := range []*layers.Model{stream, quantized} {
		p := ok(train.NewPredictor(m))
		predict := func(s data.Source) []float32 { return ok(p.Predict(t.Context(), s))[0].(*tensor.Dense).Float32s() }
		all, some := predict(source), predict(data.Subset(source, []int{200, 5, 30, 5}))
		if !slices.Equal(some, []float32{all[200], all[5], all[30], all[5]}) {
			t.Errorf("a subset has lost the past of its samples: got %v", some)
		}
	}

	_, held := train.HoldOut(source)
	steps := data.TimelineOf(held).Places
	if len(steps) != 2*recordingSteps || steps[0]%recordingSteps != 0 {
		t.Errorf("want two whole recordings held out, got the steps %v", steps)
	}
	one := ok(data.Recordings(ok(data.FromTensors([]tensor.Tensor{normal(rand.New(rand.NewPCG(1, 1)), 256, 1, 3)}, nil)),
		train.PortsOf(stream).Inputs))
	_, held = train.HoldOut(one)
	steps = data.TimelineOf(held).Places
	if len(steps) != 32 || !slices.Equal(steps[:4], []int{14, 15, 30, 31}) {
		t.Errorf("want stretches from all over one recording held out, got the steps %v", steps)
	}
	_, err := train.Fit(t.Context(), quantized, &data.Set{Train: source}, train.Options{})
	if !errors.Is(err, train.ErrStateful) {
		t.Errorf("got error %v from training", err)
	}
}

func TestRehearsalRunsAStatefulCellOnce(t *testing.T) {
	m := ok(layers.Sequential(layers.Input(2, 3), &layers.LSTM{Recurrence: layers.Recurrence{Units: 4, Stateful: true}}))
	cells := 0
	for _, l := range ok(train.Rehearse(t.Context(), m, quantizers.Config{})).Layers {
		if _, isCell := l.Op.(*integer.Recurrent); isCell {
			cells++
		}
	}
	if cells != 1 {
		t.Errorf("got %d cells", cells)
	}
}
