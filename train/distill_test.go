package train

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/go-qat/qat/internal/oracle"
	"github.com/go-qat/qat/internal/plans"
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
	r, err := newRun(t.Context(), m, set, Options{}, new(checkpointer), nil)
	toy.Check(t, err)
	toy.Check(t, r.read(r.samples[:r.BatchSize], nil, 0))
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
	miss, size := toy.Distance(frozen.teacher.answers[0], want), toy.Distance(want, make([]float32, len(want)))
	if miss > 0.1*size {
		t.Errorf("scores of size %v are %v apart", size, miss)
	}
	bytes := toy.BytesPerStep(t, func() error {
		_, err := frozen.step(frozen.LearningRate)
		return err
	})
	// The race detector, which runs the short tests, allocates.
	if !testing.Short() && bytes > uint64(toy.BytesPerBlock*len(plans.Of(frozen.model).Blocks)) {
		t.Errorf("a distilled step allocates %d bytes", bytes)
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

// detector returns a trained model of one input, and its 512 samples. Those for
// which positive is true stand out, and have the label 1.
func detector(t *testing.T, middle layers.Layer, positive func(sample int) bool) (*layers.Model, data.Source) {
	const n = calibrationSamples
	in := layers.Input(1)
	m, err := layers.Functional([]*layers.InputLayer{in}, layers.Chain(in,
		&layers.Dense{Units: 8}, &layers.Dense{Units: 8}, middle, &layers.Dense{Units: 1, Activation: "sigmoid"}))
	toy.Check(t, err)
	x, y := noise(inputsOf(m), n, rand.New(rand.NewPCG(1, 1))), make([]float32, n)
	for i := range n {
		if positive(i) {
			x[0][i], y[i] = 10, 1
		}
	}
	source, err := data.FromTensors(tensors(x, inputsOf(m), n), tensors([][]float32{y}, inputsOf(m), n))
	toy.Check(t, err)
	_, err = Fit(t.Context(), m, &data.Set{Train: source}, Options{Epochs: 100, BatchSize: n, LearningRate: 0.05})
	toy.Check(t, err)
	return m, source
}

// verdict returns the frozen teacher's score for a detector's positive sample.
func verdict(t *testing.T, m *layers.Model, source data.Source, o Options) float32 {
	c := strategy{Labels: true, Teacher: true, Live: true}
	r, err := newRun(t.Context(), m, &data.Set{Train: source}, o, new(checkpointer), &c)
	if err != nil || r.teacher == nil || r.teacher.frozen == nil {
		t.Errorf("want a frozen teacher, got none and the error %v", err)
		return 0
	}
	r.teacher.frozen.answer([][]float32{{10}}, 1)
	return r.teacher.answers[0][0]
}

func TestAFrozenTeacherKnowsARareClass(t *testing.T) {
	// The run draws its samples, and the teacher draws from those.
	drawn := draw(calibrationSamples, calibrationSamples)
	m, source := detector(t, &layers.ReLU{}, func(sample int) bool {
		return sample == drawn[drawn[200]] || sample == drawn[drawn[300]]
	})
	score := verdict(t, toy.Quantized(t, m), source, Options{})
	if score < 2 {
		t.Errorf("a positive sample scores %v", score)
	}
}

func TestATeamHasTheTeacherOfOneProcess(t *testing.T) {
	m, source := detector(t, &layers.BatchNormalization{Momentum: 0.8}, func(sample int) bool { return sample%2 == 0 })
	want := verdict(t, toy.Quantized(t, m), source, Options{BatchSize: 4})
	together(t, 5, toy.Quantized(t, m), func(team *member, m *layers.Model) {
		got := verdict(t, m, source, Options{BatchSize: 4, Team: team})
		if max(got-want, want-got) > want/50 {
			t.Errorf("rank %d: want the score %v, got %v", team.rank, want, got)
		}
	})
}

func TestAStudentOfWideValuesHasAFloatTeacher(t *testing.T) {
	m, source := detector(t, &layers.ReLU{}, func(sample int) bool { return sample%2 == 0 })
	m, err := layers.Quantize(m, quantizers.Config{Target: "micro", WeightBits: 4, ActivationBits: 16})
	toy.Check(t, err)
	r, err := newRun(t.Context(), m, &data.Set{Train: source}, Options{}, new(checkpointer), nil)
	toy.Check(t, err)
	if r.teacher.frozen != nil {
		t.Error("the teacher is frozen")
	}
}

func TestOnlyTheStudentsCalibrationShowsProgress(t *testing.T) {
	set, finished := toy.Data(t, 129), 0
	ctx := WithProgress(t.Context(), func(stage string, done, total int) {
		if stage == "calibrating" {
			finished += done / total
		}
	})
	r, err := newRun(ctx, student(t, set), set, Options{}, new(checkpointer), nil)
	toy.Check(t, err)
	if r.teacher == nil || finished != 1 {
		t.Errorf("want a teacher and one stage, got %d stages", finished)
	}
}
