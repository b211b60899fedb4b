package train

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/go-qat/qat/layers"
	"github.com/go-qat/qat/train/data"
)

// An output describes one of a model's outputs.
type output struct {
	data.Field
	activation string // "softmax", "sigmoid" or ""
	saved      layers.Loss
}

// An objective is what one output is held to.
type objective struct {
	output
	kind   lossKind
	labels labelForm
	width  int // of a row of the output
	// onLogits says that the loss reads what goes into the output's activation.
	onLogits bool
	field    int // the data's target
	meter    *meter
}

// A labelForm says where an objective's targets come from.
type labelForm int

const (
	absent      labelForm = iota
	dense                 // a target for each element of the output
	classNumber           // a class for each row
	firstInput            // the output is to reproduce the input
)

// probeSamples is how many labels are looked at to tell their form.
const probeSamples = 512

// newObjectives pairs outputs with the source's targets. Where loss is empty and
// none was saved, it follows from the output's activation and the labels.
func newObjectives(outputs []output, source data.Source, loss string) ([]objective, error) {
	inputs, targets := source.Fields()
	if len(targets) != 0 && len(targets) != len(outputs) {
		return nil, fmt.Errorf("want labels for %d outputs, got %d: %v", len(outputs), len(targets), targets)
	}
	indices := spaced(source.Len(), min(probeSamples, max(1<<22/inputs[0].Size(), 8)))
	labels := data.Buffers(targets, len(indices))
	if err := source.Read(indices, data.Buffers(inputs, len(indices)), labels); err != nil {
		return nil, err
	}
	objectives := make([]objective, len(outputs))
	for i, out := range outputs {
		o := objective{output: out, width: out.Shape[len(out.Shape)-1], field: i}
		var target *data.Field
		var seen []float32
		if len(targets) > 0 {
			target, seen = &targets[i], labels[i]
		}
		if err := o.settle(cmp.Or(loss, out.saved.Name), inputs[0], target, seen); err != nil {
			return nil, fmt.Errorf("output %q: %w", out.Name, err)
		}
		o.meter = newMeter(o)
		objectives[i] = o
	}
	return objectives, nil
}

// settle chooses the loss and the form of the labels, given some of them.
func (o *objective) settle(loss string, input data.Field, target *data.Field, seen []float32) (err error) {
	reproduces := o.Size() == input.Size() && o.Size() > 1 && o.activation != "softmax"
	switch {
	case target != nil && target.Size() == o.Size():
		o.labels = dense
	case target != nil && target.Size() == o.Size()/o.width:
		o.labels = classNumber
	case target != nil && !reproduces:
		return fmt.Errorf("want labels of shape %v, or one class number for each row, got %v", o.Shape, target.Shape)
	}
	// Few classes beside many outputs are notes on an autoencoder's data, not its targets.
	if reproduces && (o.labels == absent || o.labels == classNumber && 2*int(slices.Max(seen))+2 < o.width) {
		o.labels = firstInput
	}

	switch {
	case loss != "":
		o.kind, err = parseLoss(loss)
	case o.activation == "softmax":
		o.kind = crossEntropy
	case o.activation == "sigmoid" && (o.labels != dense || slices.Min(seen) >= 0 && slices.Max(seen) <= 1):
		o.kind = binaryCrossEntropy
	case o.labels == classNumber || o.labels == dense && oneHot(seen, o.width):
		o.kind = crossEntropy
	case o.labels == dense && !slices.ContainsFunc(seen, func(v float32) bool { return v != 0 && v != 1 }):
		o.kind = binaryCrossEntropy
	}
	switch {
	case err != nil:
		return err
	case o.kind == crossEntropy && o.width == 1:
		o.kind = binaryCrossEntropy
	case o.kind == binaryCrossEntropy && o.activation == "softmax" && o.width == 2:
		o.kind = crossEntropy // the same loss
	case o.kind == binaryCrossEntropy && o.activation == "softmax":
		return fmt.Errorf("the loss %v does not fit a softmax over %d classes", o.kind, o.width)
	case !o.kind.classifies() && o.labels == classNumber && reproduces:
		o.labels = firstInput
	}
	o.onLogits = o.kind.classifies() && o.activation != ""
	return nil
}

func oneHot(labels []float32, width int) bool {
	for row := range slices.Chunk(labels, width) {
		if class := classOf(row); width == 1 || row[class] != 1 || slices.ContainsFunc(slices.Concat(row[:class], row[class+1:]), func(v float32) bool { return v != 0 }) {
			return false
		}
	}
	return true
}

// targets sets a target for each element of the output, from a batch.
func (o *objective) targets(dst []float32, b *batch) error {
	switch o.labels {
	case dense:
		copy(dst, b.y[o.field])
	case firstInput:
		copy(dst, b.x[0])
	case classNumber:
		clear(dst)
		for row, label := range b.y[o.field][:len(dst)/o.width] {
			class := int(label)
			if float32(class) != label || class < 0 || class >= o.width {
				return fmt.Errorf("output %q: want class numbers from 0 to %d, got %v in sample %d", o.Name, o.width-1, label, b.indices[row*o.width/o.Size()])
			}
			dst[row*o.width+class] = 1
		}
	}
	return nil
}
