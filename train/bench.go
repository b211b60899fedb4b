package train

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"time"

	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/cpu"
	"github.com/go-qat/qat/internal/freeze"
	"github.com/go-qat/qat/internal/graph"
	"github.com/go-qat/qat/internal/kernel"
	"github.com/go-qat/qat/internal/memory"
	"github.com/go-qat/qat/internal/plans"
	"github.com/go-qat/qat/layers"
	"github.com/go-qat/qat/quantizers"
	"github.com/go-qat/qat/recorders"
	"github.com/go-qat/qat/train/data"
)

// Stepper returns a function that takes one whole training step, with Adam, on
// a batch of random inputs. It is for timing, and spoils the model's weights.
func Stepper(ctx context.Context, m *layers.Model, batchSize int) (func() error, error) {
	r, err := benchRun(ctx, m, batchSize)
	if err != nil {
		return nil, err
	}
	return func() error {
		_, err := r.step(r.LearningRate)
		return err
	}, nil
}

// TimeLayers takes the steps of [Stepper] for about the duration d. It returns the least
// time that a step spent on each tensor and its gradient, and on the rest: rounding,
// packing and updating the weights.
func TimeLayers(
	ctx context.Context, m *layers.Model, batchSize int, d time.Duration,
) (byTensor map[string]time.Duration, rest time.Duration, err error) {
	r, err := benchRun(ctx, m, batchSize)
	if err != nil {
		return nil, 0, err
	}
	byTensor, rest = map[string]time.Duration{}, math.MaxInt64
	latest := map[string]time.Duration{}
	r.program.Time = func(b *graph.Block, took time.Duration) { latest[b.Out.Name] += took }
	for steps, first := 0, time.Now(); (steps < 3 || time.Since(first) < d) && err == nil; steps++ {
		clear(latest)
		start := time.Now()
		_, err = r.step(r.LearningRate)
		left := time.Since(start)
		for name, took := range latest {
			byTensor[name], left = min(cmp.Or(byTensor[name], took), took), left-took
		}
		rest, err = min(rest, left), cmp.Or(err, ctx.Err())
	}
	return byTensor, rest, err
}

// benchRun returns a run that has read its one batch.
func benchRun(ctx context.Context, m *layers.Model, batchSize int) (*run, error) {
	inputs, outputs := inputsOf(m), fields(m.OutputNames(), m.OutputShapes())
	work := fmt.Sprintf("a batch of %d samples", batchSize)
	if err := memory.Check(work, batchSize*(sampleBytes(inputs)+sampleBytes(outputs))); err != nil {
		return nil, err
	}
	rng := rand.New(rand.NewPCG(1, 1))
	x, y := inputsInDomain(m, batchSize, rng), data.Buffers(outputs, batchSize)
	loss := "mse"
	for i, f := range outputs {
		if len(f.Shape) == 1 {
			loss = ""
			for row := range batchSize {
				y[i][row*f.Size()+rng.IntN(f.Size())] = 1
			}
		}
	}
	source, err := data.FromTensors(tensors(x, inputs, batchSize), tensors(y, outputs, batchSize))
	if err != nil {
		return nil, err
	}
	o := Options{BatchSize: batchSize, Optimizer: Adam{}, LearningRate: 1e-4, Loss: loss}
	c := strategy{Labels: true, Live: plans.Of(m).Target == nil || batchSize >= statisticsSamples}
	r, err := newRun(ctx, m, &data.Set{Train: source}, o, new(checkpointer), &c)
	if err != nil {
		return nil, err
	}
	return r, r.read(r.samples, nil, 0)
}

// Runner returns a function that runs one random sample through the model in
// float, for timing.
func Runner(m *layers.Model) (func() error, error) {
	program, err := cpu.Compile(plans.Float(m), cpu.Options{Batch: 1})
	if err != nil {
		return nil, err
	}
	for i, values := range randomInputs(m, 1, rand.New(rand.NewPCG(1, 1))) {
		copy(program.Inputs[i], values)
	}
	return func() error { return program.Forward(1) }, nil
}

// rehearsedElements is the most values that a model may compute from a sample and
// still be run for a rehearsal.
const rehearsedElements = 1 << 21

// Rehearse quantizes and freezes a model with ranges from random values. The
// result has the layers, size and speed of the real one, but not its accuracy.
func Rehearse(ctx context.Context, m *layers.Model, c quantizers.Config) (*integer.Model, error) {
	q, err := layers.Quantize(m, c)
	if err != nil {
		return nil, err
	}
	rng := rand.New(rand.NewPCG(1, 1))
	_, computed := plans.Of(q).Elements()
	// Noise may lie outside the model's domain, as it does for a logarithm.
	if computed > rehearsedElements || calibrateOnNoise(ctx, q, rng) != nil {
		if err := cmp.Or(ctx.Err(), assumeRanges(plans.Of(q), rng)); err != nil {
			return nil, err
		}
	}
	frozen, err := freeze.Model(q)
	if err != nil || len(frozen.States) == 0 {
		return frozen, err
	}
	return frozen.WithCellsJoined(), nil
}

// calibrateOnNoise calibrates a quantized model on a few random samples.
func calibrateOnNoise(ctx context.Context, m *layers.Model, rng *rand.Rand) error {
	const samples = 4
	source, err := data.FromTensors(tensors(randomInputs(m, samples, rng), inputsOf(m), samples), nil)
	if err != nil {
		return err
	}
	return calibrateRanges(ctx, m, source, 0, alone{}, false)
}

// assumeRanges calibrates a plan as if each tensor held noise, which takes no
// memory for the tensors.
func assumeRanges(plan *graph.Plan, rng *rand.Rand) error {
	values := make([]float32, 256)
	for _, b := range plan.Blocks {
		if err := b.CheckFinite(); err != nil {
			return fmt.Errorf("layer %q: %w", b.Name(), err)
		}
		if b.Weights != nil && b.Weights.Steps == nil {
			b.CalibrateWeights()
		}
		if b.Output.Step == 0 {
			for i := range values {
				values[i] = min(max(float32(rng.NormFloat64()), b.Clamp.Min), b.Clamp.Max)
			}
			h := new(recorders.Histogram)
			h.Record(values)
			b.Output.Calibrate(plan.Target, h)
		}
	}
	return plan.Settle()
}

// inputsInDomain returns random inputs. They lie between 0 and 1 if the model cannot take others,
// as one with a logarithm or a root cannot.
func inputsInDomain(m *layers.Model, n int, rng *rand.Rand) [][]float32 {
	all := randomInputs(m, n, rng)
	if staysFinite(plans.Float(m), all, n) {
		return all
	}
	for _, values := range all {
		for i := range values {
			values[i] = 0.25 + rng.Float32()/2
		}
	}
	return withIndices(m, all, rng)
}

// staysFinite reports whether a float plan runs on the first of n samples, and computes only finite values.
func staysFinite(plan *graph.Plan, inputs [][]float32, n int) bool {
	program, err := cpu.Compile(plan, cpu.Options{Batch: plan.BatchFor(n), Coarse: true})
	if err != nil {
		return false
	}
	finite := true
	program.Observe = func(_ *graph.Block, values []float32) { finite = finite && kernel.Finite(values) }
	for i, x := range inputs {
		copy(program.Inputs[i], x)
	}
	return program.Forward(program.Batch) == nil && finite
}

// randomInputs returns noise for a model, or any indices that its embeddings have.
func randomInputs(m *layers.Model, n int, rng *rand.Rand) [][]float32 {
	return withIndices(m, noise(inputsOf(m), n, rng), rng)
}

// withIndices replaces the inputs that an embedding reads by random indices.
func withIndices(m *layers.Model, all [][]float32, rng *rand.Rand) [][]float32 {
	for input, v := range plans.Float(m).OwnInputs() {
		rows := plans.Float(m).Vocabulary(v)
		if rows > 0 {
			for i := range all[input] {
				all[input][i] = float32(rng.IntN(rows))
			}
		}
	}
	return all
}

// noise returns n samples of each field from the standard normal distribution.
func noise(fields []data.Field, n int, rng *rand.Rand) [][]float32 {
	all := data.Buffers(fields, n)
	for _, values := range all {
		for i := range values {
			values[i] = float32(rng.NormFloat64())
		}
	}
	return all
}
