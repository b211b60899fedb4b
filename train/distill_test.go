package train

import (
	"slices"
	"testing"

	"github.com/go-qat/qat/internal/oracle"
	"github.com/go-qat/qat/keras"
	"github.com/go-qat/qat/layers"
	"github.com/go-qat/qat/quantizers"
	"github.com/go-qat/qat/train/data"
	"github.com/go-qat/qat/train/internal/toy"
)

// lesson returns a run that has read a batch, for a student of so many bits.
func lesson(t *testing.T, bits int, change func(*layers.Model)) *run {
	m, err := keras.Load(oracle.Root("testdata", "fashion.keras"))
	toy.Check(t, err)
	set, err := data.Open(oracle.Root("testdata", "fashion.npz"))
	toy.Check(t, err)
	t.Cleanup(func() { toy.Check(t, set.Close()) })
	change(m)
	m, err = layers.Quantize(m, quantizers.Config{WeightBits: bits, ActivationBits: bits})
	toy.Check(t, err)
	r, err := newRun(t.Context(), m, set.Train, Options{}, new(keeper))
	toy.Check(t, err)
	toy.Check(t, r.read(r.samples[:r.BatchSize], data.Augmentation{}, 0))
	toy.Check(t, r.teacher.answer(r.program, r.BatchSize))
	return r
}

func TestANarrowStudentLearnsFromIntegers(t *testing.T) {
	var float *Predictor
	frozen := lesson(t, 3, func(m *layers.Model) {
		var err error
		float, err = NewFloatPredictor(cloneOf(t, m))
		toy.Check(t, err)
	})
	if frozen.teacher.frozen == nil {
		t.Fatal("the teacher is not frozen")
	}
	copy(float.x[0], frozen.batch.x[0])
	results, err := float.run(frozen.BatchSize)
	toy.Check(t, err)
	// The teacher has measured its batch norms afresh, so it strays by more than rounding.
	want := frozen.objectives[0].scores(results)[:len(frozen.teacher.answers[0])]
	if miss, size := toy.Distance(frozen.teacher.answers[0], want), toy.Distance(want, make([]float32, len(want))); miss > 0.1*size {
		t.Errorf("scores of size %v are %v apart", size, miss)
	}
	step := func() {
		_, err := frozen.step(frozen.LearningRate)
		toy.Check(t, err)
	}
	if step(); !testing.Short() && testing.AllocsPerRun(5, step) != 0 { // the race detector allocates
		t.Error("a distilled step allocates")
	}
}

func TestATeacherThatBytesWouldSpoilStaysInFloat(t *testing.T) {
	r := lesson(t, 4, func(m *layers.Model) {
		// One vast channel, which the last layer ignores, leaves the others no codes.
		const channels, classes = 32, 10
		weights := m.Weights()
		beta, kernel := weights[len(weights)-5], weights[len(weights)-2]
		beta.Data[0] = 1e4
		for pixel := range slices.Chunk(kernel.Data, channels*classes) {
			clear(pixel[:classes])
		}
	})
	if r.teacher.frozen != nil {
		t.Error("the teacher is frozen")
	}
}
