package train

import (
	"fmt"
	"slices"

	"github.com/go-qat/qat/internal/shapes"
	"github.com/go-qat/qat/train/losses"
)

// targets is an objective's state for the samples at hand, with the classes last.
type targets struct {
	targetShape []int
	batch       losses.Batch
	// counted is 1 for each row, or 0 if it is padding or its class is ignored. It is nil if all count.
	counted []float32

	targetBuffer, weightBuffer, countedBuffer, scoreBuffer []float32
}

// A labelled is some samples as objectives need them.
type labelled struct {
	indices []int
	x, y    [][]float32
	weights []float32   // of the source's samples; nil if all are 1
	padding [][]float32 // the mask of each output, or nil
}

// prepare sets the batch's weights, and with labels its targets.
func (o *objective) prepare(l labelled, labels bool) error {
	n, b := len(l.indices), &o.batch
	b.Samples, b.Shape, b.TargetShape, o.counted = n, o.shape, o.targetShape, nil
	if l.padding != nil && l.padding[o.index] != nil && o.inPlace() && o.labels != verbatim {
		o.countedBuffer = append(o.countedBuffer[:0], l.padding[o.index][:n*o.count]...)
		o.counted = o.countedBuffer
	}
	if labels {
		if err := o.setTargets(l); err != nil {
			return fmt.Errorf("output %q: %w", o.Name, err)
		}
	}
	o.setWeights(l)
	return nil
}

func (o *objective) setTargets(l labelled) error {
	b := &o.batch
	size := b.Samples * shapes.Size(o.targetShape)
	if o.labels == classNumber || !o.inPlace() {
		o.targetBuffer = resized(o.targetBuffer, size)
	}
	switch o.labels {
	case verbatim:
		b.Targets = l.y[o.index][:size]
		return nil
	case classNumber:
		return o.spreadClasses(l)
	case firstInput:
		b.Targets = o.channelsLast(o.targetBuffer, l.x[0][:size])
		return nil
	}
	b.Targets = o.channelsLast(o.targetBuffer, l.y[o.index][:size])
	if o.form.Task == losses.Values {
		return nil
	}
	least := float32(0)
	if o.form.Task == losses.Margins {
		least = -1
	}
	// Resized or noisy images stray a little from their range.
	if slices.ContainsFunc(b.Targets, func(v float32) bool { return v < least-0.5 || v > 1.5 }) {
		return labelError(b.Targets, least)
	}
	return nil
}

// spreadClasses makes a row of targets from each class number.
func (o *objective) spreadClasses(l labelled) error {
	o.batch.Targets = o.targetBuffer
	clear(o.targetBuffer)
	if o.form.IgnoreClass != nil && o.counted == nil {
		o.countedBuffer = resized(o.countedBuffer, len(l.indices)*o.count)
		o.counted = o.countedBuffer
		shapes.Fill(o.counted, 1)
	}
	for row, label := range l.y[o.index][:len(l.indices)*o.count] {
		switch class := int(label); {
		case o.form.IgnoreClass != nil && label == float32(*o.form.IgnoreClass), o.counted != nil && o.counted[row] == 0:
			o.counted[row] = 0
		case !isWhole(label) || class < 0 || class >= o.width:
			return fmt.Errorf("want class numbers from 0 to %d, got %v in sample %d",
				o.width-1, label, l.indices[row/o.count])
		default:
			o.targetBuffer[row*o.width+class] = 1
		}
	}
	return nil
}

// setClassWeights gives the weights to each output that chooses among so many classes.
func setClassWeights(objectives []objective, weights []float32) error {
	if weights == nil {
		return nil
	}
	taken := false
	for i := range objectives {
		o := &objectives[i]
		oneLabel := o.answers == oneClass || o.answers == yesOrNo && o.width == 1
		// A loss of overlap has no term for each row.
		byRow := o.count == 1 || !slices.Contains([]string{"dice", "tversky", "custom"}, losses.Name(o.chosen))
		if oneLabel && byRow && max(o.width, 2) == len(weights) {
			o.classWeights, taken = weights, true
		}
	}
	o := &objectives[0]
	if !taken {
		return fmt.Errorf("output %q: class weights need one class for each sample or pixel, a loss for each, "+
			"and %d weights, got %d for the loss %s",
			o.Name, max(o.width, 2), len(weights), losses.Name(o.chosen))
	}
	return nil
}

func (o *objective) setWeights(l labelled) {
	b, each := &o.batch, 1
	if o.counted != nil || o.classWeights != nil {
		each = o.count
	} else if l.weights == nil {
		b.Weights = nil
		return
	}
	o.weightBuffer = resized(o.weightBuffer, b.Samples*each)
	b.Weights = o.weightBuffer
	for i := range b.Weights {
		weight := float32(1)
		if l.weights != nil {
			weight = l.weights[l.indices[i/each]]
		}
		if o.counted != nil {
			weight *= o.counted[i]
		}
		if o.classWeights != nil {
			weight *= o.classWeights[classOf(b.Targets[i*o.width:][:o.width])]
		}
		b.Weights[i] = weight
	}
}

// share returns what Keras divides the loss of the samples by: their number, less the
// rows that do not count. That of a batch is the sum of its parts'.
func (o *objective) share() float64 {
	terms := o.counted
	if o.form.Reduction == "mean_with_sample_weight" {
		terms = o.batch.Weights
	}
	if terms == nil {
		return float64(o.batch.Samples)
	}
	sum := 0.0
	for _, v := range terms {
		sum += float64(v)
	}
	return sum * float64(o.batch.Samples) / float64(len(terms))
}

// gain returns the factor that takes the sum of a batch's losses to the output's part of Keras's loss.
func (o *objective) gain(share float64) float64 {
	switch {
	case o.form.Reduction == "sum":
		return float64(o.weight) * float64(o.form.Terms)
	case share == 0:
		return 0
	}
	return float64(o.weight) / share
}

// needsTranspose reports whether the scores come with their classes elsewhere than last.
func (o *objective) needsTranspose() bool { return !o.inPlace() && (!o.onLogits || !o.turned) }

// setScores gives the batch its outputs, from the value that the loss reads.
func (o *objective) setScores(scores []float32) {
	o.batch.Outputs = scores
	if o.needsTranspose() {
		o.scoreBuffer = o.channelsLast(o.scoreBuffer, scores)
		o.batch.Outputs = o.scoreBuffer
	}
}

// scores returns what the loss reads among a predictor's results.
func (o *objective) scores(results [][]float32) []float32 {
	if o.onLogits {
		return results[len(results)/2+o.index]
	}
	return results[o.index]
}
