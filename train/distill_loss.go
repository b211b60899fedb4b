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
// their probabilities, or else their squared error with each part in units of its spread.
type teacherLoss struct {
	activation string
	loss       losses.Loss
	weights    partWeights // if the error is squared

	batch         losses.Batch
	buffer, gains []float32
}

const (
	spreadSamples = 256
	// A channel that spans fewer than leastCodes of its output counts as if it had so many. It
	// could not do better, and would drown the others.
	leastCodes = 8
)

// partWeights weigh the squared errors of an output, with its channels last, so that each of its parts counts.
type partWeights struct {
	Elements []float32 // for each element of a sample
	// The values of each channel from Least up are its rare highest ones, and have the weight Rare besides.
	Least, Rare []float32
	Floors      []float32 // of each channel, or nil
}

// outputWeights returns the weights of each output, unless all are probabilities.
// The plan is that of the calibrated model.
func outputWeights(
	ctx context.Context, float *Predictor, plan *graph.Plan, source data.Source, objectives []objective,
) ([]partWeights, error) {
	all := make([]partWeights, len(objectives))
	if !slices.ContainsFunc(objectives, func(o objective) bool { return o.probabilities() == "" }) {
		return all, nil
	}
	sample := Sample(source, affordable(plan, spreadSamples))
	first, err := float.outputsOn(ctx, Sample(sample, floorSamples))
	if err != nil {
		return nil, err
	}
	comparisons := newComparisons(objectives, floorsOf(objectives, first), sample.Len())
	err = float.each(ctx, sample, nil, func(b *batch, results [][]float32) error {
		for i, values := range rowsOf(results, fieldsOf(float.outputs), 0, len(b.indices)) {
			comparisons[i].add(b, values, values)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	for i, v := range plan.Outputs {
		all[i] = comparisons[i].weights(leastCodes * float64(plan.Producer(v).Output.Step))
	}
	return all, nil
}

// weights returns those of the reference's parts, where none varies by less than leastDeviation.
func (c *comparison) weights(leastDeviation float64) partWeights {
	w := partWeights{Least: make([]float32, c.width), Rare: make([]float32, c.width), Floors: c.floors}
	variances, _ := c.cellVariances(&c.spread)
	for element := range c.Size() {
		w.Elements = append(w.Elements, float32(1/(variances[c.cellOf(element)]+leastDeviation*leastDeviation)))
	}
	for _, p := range c.rareParts(leastDeviation * leastDeviation) {
		w.Least[p.cell], w.Rare[p.cell] = p.least, float32(float64(c.count)/p.size/p.variance)
	}
	return w
}

// gains sets dst to the root of the weight of each of the float model's answers. It raises those to the
// floors, below which the student's outputs are as good as any.
func (w partWeights) gains(dst, outputs, answers []float32) {
	for i, answer := range answers {
		weight, channel := w.Elements[i%len(w.Elements)], i%len(w.Rare)
		if answer >= w.Least[channel] {
			weight += w.Rare[channel]
		}
		if w.Floors != nil && max(answer, outputs[i]) < w.Floors[channel] {
			weight = 0
		} else if w.Floors != nil {
			answers[i] = max(answer, w.Floors[channel])
		}
		dst[i] = float32(math.Sqrt(float64(weight)))
	}
}

// newTeacherLosses takes what outputWeights returns. Without weights all channels count alike.
func newTeacherLosses(objectives []objective, weights []partWeights) []teacherLoss {
	names := map[string]string{"softmax": "crossentropy", "sigmoid": "binary_crossentropy", "": "mse"}
	all := make([]teacherLoss, len(objectives))
	for i := range objectives {
		o, tl := &objectives[i], &all[i]
		tl.activation = o.probabilities()
		loss := layers.Loss{Name: names[tl.activation], FromLogits: tl.activation != ""}
		tl.loss, _ = losses.New(loss, nil) // these exist
		if tl.activation == "" && weights != nil {
			tl.weights = weights[i]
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
	if tl.weights.Elements != nil {
		tl.gains = resized(tl.gains, n)
		tl.weights.gains(tl.gains, b.Outputs, b.Targets)
	}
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
