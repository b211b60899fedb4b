package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/go-qat/qat/layers"
	"github.com/go-qat/qat/train"
	"github.com/go-qat/qat/train/data"
)

// transferFlags adapt a trained model to a new task.
type transferFlags struct {
	newHead          bool
	cut              string
	freeze, unfreeze []string
}

func (f *transferFlags) registerTransfer(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.BoolVar(&f.newHead, "new-head", false, "replace the model's classifier by a new one for the data's classes")
	flags.StringVar(&f.cut, "cut", "", "put the new head after `LAYER`, and leave out all that follows it")
	flags.StringSliceVar(&f.freeze, "freeze", nil,
		"keep the weights of the layers that match `PATTERNS`, as in '*' or 'conv1*,conv2*'")
	flags.StringSliceVar(&f.unfreeze, "unfreeze", nil, "then let the layers that match `PATTERNS` train")
}

// transfer freezes the model's layers and replaces its head, as the flags say.
func (j *trainJob) transfer() error {
	f, m := j.transferFlags, j.model
	for _, pattern := range f.freeze {
		if err := m.layers.SetFrozen(pattern, true); err != nil {
			return fmt.Errorf("--freeze: %w", err)
		}
	}
	for _, pattern := range f.unfreeze {
		if err := m.layers.SetFrozen(pattern, false); err != nil {
			return fmt.Errorf("--unfreeze: %w", err)
		}
	}
	if f.newHead {
		if err := j.replaceHead(); err != nil {
			return fmt.Errorf("--new-head: %w", err)
		}
	} else if f.freeze == nil && f.unfreeze == nil {
		return nil
	}
	all, trainable := 0, 0
	for _, w := range layers.Variables(m.layers) {
		size := data.Field{Shape: w.Shape}.Size()
		all += size
		if w.Trainable() {
			trainable += size
		}
	}
	if trainable == 0 {
		return errors.New("every layer is frozen: give --unfreeze or --new-head")
	}
	j.progressf("training %s of the %s weights", countText(trainable), countText(all))
	if f.freeze != nil && !j.float {
		j.note("calibration cannot adjust frozen layers to their rounding; without --freeze, quantizing may cost less")
	}
	return nil
}

func (j *trainJob) replaceHead() error {
	head, err := j.data.head(j.model)
	if err != nil {
		return err
	}
	head.After, head.Seed = j.cut, j.seed
	old := j.model.layers
	if j.model.layers, err = old.WithHead(head); err != nil {
		return fmt.Errorf("%s: %w", j.model.path, err)
	}
	var removed []string
	layers.Walk(old.Network(), func(l layers.Layer) {
		name := l.Common().Name
		if old.Layer(name) == l && j.model.layers.Layer(name) == nil || name == j.model.layers.OutputNames()[0] {
			removed = append(removed, name)
		}
	})
	place := "on the model's output"
	if removed != nil {
		place = "in place of " + listText(removed)
	}
	j.progressf("a new head for %d classes, %s", head.Classes, place)
	return nil
}

const (
	// fineTuningRate is the default for a float model with a new head. A higher one would spoil its features.
	fineTuningRate = 1e-4
	// A small data set gets enough epochs for fineTuningSteps, but at most fineTuningEpochs.
	fineTuningSteps, fineTuningEpochs = 150, 30
)

// fitHead gives a new head its first weights. The labels are then the task, however well it does.
func (j *trainJob) fitHead(ctx context.Context, set *data.Set) error {
	if !j.newHead {
		return nil
	}
	j.progressf("fitting the head to the model's features")
	j.allowChance, j.options.NoDistillation = true, !j.float
	if j.float {
		j.options.LearningRate = cmp.Or(j.options.LearningRate, fineTuningRate)
		j.options.KeepStatistics = true // the head is fitted to the features that they give
	}
	if !j.cmd.Flags().Changed("epochs") {
		epochs := fineTuningSteps * j.options.BatchSize / set.Train.Len()
		j.options.Epochs = min(max(epochs, j.options.Epochs), fineTuningEpochs)
	}
	if err := train.FitHead(ctx, j.model.layers, set, j.options); err != nil {
		return fmt.Errorf("--new-head: %s: %w", j.data.path, err)
	}
	return nil
}

// head returns the head that the training split's labels ask for.
func (f *dataFlags) head(m *model) (h layers.Head, err error) {
	o := f.options
	o.Inputs, o.Regression = m.ports().Inputs, []bool{false}
	set, err := data.Open(f.path, o)
	if err != nil {
		return h, err
	}
	defer func() { err = errors.Join(err, set.Close()) }()
	source := cmp.Or(set.Train, set.Test)
	_, targets := source.Fields()
	if len(targets) != 1 {
		return h, fmt.Errorf("%s: want one label for each sample, got %d; %s", f.path, len(targets), labelHint)
	}
	axes := slices.DeleteFunc(slices.Clone(targets[0].Shape), func(n int) bool { return n == 1 })
	h = layers.Head{Classes: len(set.Classes), EachPosition: len(axes) > 1}
	if h.Classes == 0 {
		oneHot := len(axes) == 1 || len(axes) == 3
		if h.Classes, err = countClasses(source, oneHot); err != nil {
			return h, fmt.Errorf("%s: %w", f.path, err)
		}
	}
	return h, nil
}

// countClasses reads all the labels, which are class numbers, or else one-hot along their last axis.
func countClasses(source data.Source, oneHot bool) (classes int, err error) {
	const mostClasses = 1 << 16
	inputs, targets := source.Fields()
	x, y := data.Buffers(inputs, 1), data.Buffers(targets, 1)
	for i := range source.Len() {
		if err := source.Read([]int{i}, x, y); err != nil {
			return 0, err
		}
		ones := 0
		for _, v := range y[0] {
			if v != float32(int(v)) || v >= mostClasses || oneHot && v != 0 && v != 1 {
				return 0, fmt.Errorf("want labels that are class numbers or one-hot, got %v in sample %d", v, i)
			}
			classes, ones = max(classes, int(v)+1), ones+int(v)
		}
		if oneHot {
			classes = targets[0].Shape[len(targets[0].Shape)-1]
			if ones*classes != len(y[0]) {
				return 0, fmt.Errorf("want one class in each one-hot label, got %d ones in sample %d", ones, i)
			}
		}
	}
	return classes, nil
}
