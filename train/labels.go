package train

import (
	"fmt"
	"slices"
	"strings"

	"github.com/go-qat/qat/train/data"
	"github.com/go-qat/qat/train/losses"
)

// A labelSample is some of an output's labels, which show their form.
type labelSample struct {
	input  data.Field  // the model's first
	field  *data.Field // nil if the data has no labels
	values []float32
}

func (l labelSample) all(f func(v float32) bool) bool {
	return !slices.ContainsFunc(l.values, func(v float32) bool { return !f(v) })
}

func (l labelSample) binary() bool { return l.all(func(v float32) bool { return v == 0 || v == 1 }) }

func (l labelSample) whole() bool { return l.all(isWhole) }

func (l labelSample) inUnitRange() bool {
	return slices.Min(l.values) >= 0 && slices.Max(l.values) <= 1
}

func isWhole(v float32) bool { return v == float32(int64(v)) }

// oneHot reports whether each row has a single 1, among zeros or among −1.
func (l labelSample) oneHot(r rows) bool {
	if r.width == 1 || !l.all(func(v float32) bool { return v == 0 || v == 1 || v == -1 }) {
		return false
	}
	for row := range slices.Chunk(r.channelsLast(nil, l.values), r.width) {
		first := slices.Index(row, 1)
		if first < 0 || slices.Contains(row[first+1:], 1) {
			return false
		}
	}
	return true
}

// form says how the labels go with the output.
func (l labelSample) form(o *objective) (labelForm, error) {
	task := o.form.Task
	reproduces := o.Size() == l.input.Size() && o.Size() > 1 && o.activation != "softmax" && task != losses.Classes
	switch {
	case l.field == nil && reproduces:
		return firstInput, nil
	case l.field == nil:
		return absent, nil
	case task == losses.Transcript || task == losses.Identity:
		return verbatim, nil
	case l.field.Size() == o.Size():
		got, want := squeeze(l.field.Shape), squeeze(o.Shape)
		if !slices.Equal(got, want) && len(got) == len(want) {
			break // the same axes in another order
		}
		return dense, nil
	case l.field.Size() == o.count:
		regresses := o.origin < evidentLoss && !o.chosen.Custom && task == losses.Values
		// A few classes beside many outputs annotate an autoencoder's data, and are not its targets.
		if reproduces && (regresses || 2*int(slices.Max(l.values))+2 < o.width) {
			return firstInput, nil
		}
		if !o.chosen.Custom || l.all(func(v float32) bool { return isWhole(v) && v >= 0 && int(v) < o.width }) {
			return classNumber, nil
		}
	case reproduces && o.loss == nil && len(squeeze(l.field.Shape)) < 2:
		return firstInput, nil
	}
	switch {
	case o.loss != nil:
		return verbatim, nil
	case o.origin == unknownLoss:
		return absent, nil // only that loss knows what they mean
	}
	return absent, fmt.Errorf("want labels of shape %v, or one class number for each row, got %v",
		o.Shape, l.field.Shape)
}

// inferLoss returns the loss that goes with the output's activation and its labels.
func (l labelSample) inferLoss(o *objective) string {
	switch {
	case o.activation == "softmax":
		return "crossentropy"
	case o.activation == "sigmoid" && (o.labels != dense || l.whole() || l.inUnitRange()):
		return "binary_crossentropy"
	case o.labels == classNumber || o.labels == dense && l.binary() && l.oneHot(o.rows):
		return "crossentropy"
	case o.labels == dense && l.binary():
		return "binary_crossentropy"
	}
	return "mse"
}

// answers says how the output is read.
func (l labelSample) answers(o *objective) answerKind {
	switch task := o.form.Task; {
	case o.labels == verbatim:
		return opaque
	case o.labels == firstInput:
		return numbers
	case o.labels == classNumber || o.activation == "softmax" || task == losses.Classes && o.width > 1:
		return oneClass
	case task == losses.Margins && o.labels == dense && l.oneHot(o.rows):
		return oneClass
	case task == losses.Flags || task == losses.Margins || o.activation == "sigmoid" && l.binary():
		return yesOrNo
	}
	return numbers
}

// check refuses labels that an output of probabilities can never reach, whatever the loss.
func (l labelSample) check(o *objective) error {
	if o.labels != dense || o.activation == "" || o.form.Task == losses.Margins || !l.whole() || l.binary() {
		return nil
	}
	return labelError(l.values, 0)
}

// labelError names labels that do not lie from least to 1.
func labelError(values []float32, least float32) error {
	distinct := slices.Compact(slices.Sorted(slices.Values(values)))
	if len(distinct) > 4 {
		return fmt.Errorf("want labels from %v to 1, got values from %v to %v",
			least, distinct[0], distinct[len(distinct)-1])
	}
	return fmt.Errorf("want labels from %v to 1, got the labels %s",
		least, strings.ReplaceAll(strings.Trim(fmt.Sprint(distinct), "[]"), " ", ", "))
}

// classOf returns the class that a row of probabilities or targets chooses.
func classOf(row []float32) int {
	if len(row) == 1 && row[0] > 0.5 {
		return 1
	}
	return max(slices.Index(row, slices.Max(row)), 0)
}
