package train

import (
	"context"
	"math"
	"slices"

	"github.com/go-qat/qat/internal/graph"
	"github.com/go-qat/qat/internal/kernel"
	"github.com/go-qat/qat/layers"
	"github.com/go-qat/qat/train/data"
	"github.com/go-qat/qat/train/losses"
)

// A teacherLoss is the loss by which one output follows the float model's: the cross entropy of
// their probabilities, or else their squared error with each channel in units of its spread.
type teacherLoss struct {
	activation string
	loss       losses.Loss
	gains      []float32 // for each element of a sample, if the error is squared

	batch  losses.Batch
	buffer []float32
}

const (
	spreadSamples = 256
	// A channel that spans fewer than leastCodes of its output counts as if it had so many. It
	// could not do better, and would drown the others.
	leastCodes = 8
)

// outputGains returns the inverse spread of the part that each element of each output is in,
// unless all are probabilities. The plan is that of the calibrated model.
func outputGains(
	ctx context.Context, float *Predictor, plan *graph.Plan, source data.Source, objectives []objective,
) ([][]float32, error) {
	gains, spreads := make([][]float32, len(objectives)), make([]spread, len(objectives))
	if !slices.ContainsFunc(objectives, func(o objective) bool { return o.probabilities() == "" }) {
		return gains, nil
	}
	for i := range objectives {
		spreads[i] = newSpread(objectives[i].Size())
	}
	sample := Sample(source, affordable(plan, spreadSamples))
	err := float.each(ctx, sample, nil, func(b *batch, results [][]float32) error {
		for i := range objectives {
			o := &objectives[i]
			o.setScores(o.scores(results)[:len(b.indices)*o.Size()])
			spreads[i].add(o.batch.Outputs)
		}
		return nil
	})
	for i, v := range plan.Outputs {
		floor := leastCodes * float64(plan.Producer(v).Output.Step)
		variances, _ := objectives[i].cellVariances(&spreads[i])
		for element := range v.Size() {
			variance := variances[objectives[i].cellOf(element)]
			gains[i] = append(gains[i], float32(1/math.Sqrt(variance+floor*floor)))
		}
	}
	return gains, err
}

// newTeacherLosses takes what outputGains returns. Without gains all channels count alike.
func newTeacherLosses(objectives []objective, gains [][]float32) []teacherLoss {
	names := map[string]string{"softmax": "crossentropy", "sigmoid": "binary_crossentropy", "": "mse"}
	all := make([]teacherLoss, len(objectives))
	for i := range objectives {
		o, tl := &objectives[i], &all[i]
		tl.activation = o.probabilities()
		loss := layers.Loss{Name: names[tl.activation], FromLogits: tl.activation != ""}
		tl.loss, _ = losses.New(loss, nil) // these exist
		if tl.activation == "" && gains != nil {
			tl.gains = gains[i]
		}
	}
	return all
}

// measure returns the sum of the samples' losses for the objective's batch, and sets grad to its
// gradient. The answers are the float model's scores. Probabilities are softened by the temperature.
func (tl *teacherLoss) measure(o *objective, grad, answers []float32, temperature float32) (float64, error) {
	n := len(o.batch.Outputs)
	tl.buffer = resized(tl.buffer, 2*n)
	b := &tl.batch
	*b = losses.Batch{
		Samples:  o.batch.Samples,
		Shape:    o.shape,
		Weights:  o.batch.Weights,
		Outputs:  tl.buffer[:n],
		Targets:  tl.buffer[n:],
		Gradient: grad,
	}
	answers = answers[:n]
	if o.needsTranspose() {
		answers = o.channelsLast(b.Targets, answers)
	}
	if tl.activation == "" {
		temperature = 1
	}
	kernel.Scale(b.Outputs, 1/temperature, o.batch.Outputs)
	kernel.Scale(b.Targets, 1/temperature, answers)
	losses.Activate(tl.activation, b.Targets, b.Targets, o.width)
	tl.weigh(tl.buffer)
	sum, err := tl.loss.Measure(b)
	tl.weigh(grad)
	kernel.Scale(grad, temperature, grad)
	return sum, err
}

func (tl *teacherLoss) weigh(values []float32) {
	for at := 0; tl.gains != nil && at < len(values); at += len(tl.gains) {
		kernel.Multiply(values[at:][:len(tl.gains)], values[at:], tl.gains)
	}
}
