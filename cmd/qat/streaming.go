package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/go-qat/qat/budget"
	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/train"
)

// streamFlags ask for the model that takes a frame at a time, in place of whole windows.
type streamFlags struct {
	cmd          *cobra.Command
	on           bool
	frames, axis int
	budget       budget.Limits // of the streaming model
	timing       *timing       // of the streaming model, once it is encoded
}

func (f *streamFlags) register(cmd *cobra.Command) {
	f.cmd = cmd
	flags := cmd.Flags()
	flags.BoolVar(&f.on, "streaming", false, "make the integer model take a frame at a time, in place of whole windows")
	flags.IntVar(&f.frames, "frames", 0, "with --streaming, take `N` frames a call (default the fewest)")
	flags.IntVar(&f.axis, "time-axis", 0,
		"with --streaming, the `AXIS` of time in one sample, from 0 (default the first that is not the channels)")
}

// check finds the faults that need no model.
func (f *streamFlags) check() error {
	switch {
	case !f.on:
		return refuse(f.cmd, "without --streaming", "frames", "time-axis")
	case f.frames < 1 && f.cmd.Flags().Changed("frames"):
		return usagef("--frames: want at least 1, got %d", f.frames)
	}
	return nil
}

// A timing says how to call a streaming model.
type timing struct {
	Axis   int   `json:"time_axis"`
	Frames int   `json:"frames"`
	Window int   `json:"window"`
	Delays []int `json:"delays"`

	Remembers string `json:"remembers,omitempty"`
}

// sentences returns the timing of a model in words.
func (t *timing) sentences(m *integer.Model) []string {
	lines := []string{
		fmt.Sprintf("Each call takes %d of the window's %d frames, on axis %d.", t.Frames, t.Window, t.Axis),
	}
	for i, delay := range t.Delays {
		if delay > 0 {
			lines = append(lines, fmt.Sprintf("After a reset, ignore the output %s for %s.",
				nameText(m.Outputs[i].Name), english.Plural(delay, "call", "")))
		}
	}
	if t.Remembers != "" {
		lines = append(lines, fmt.Sprintf("The layer %s sees what came before a window, which it never did in training: "+
			"for a window's own integers, reset before its first frame.", nameText(t.Remembers)))
	}
	return lines
}

func (f *streamFlags) options() integer.StreamOptions {
	options := integer.StreamOptions{Frames: f.frames}
	if f.cmd.Flags().Changed("time-axis") {
		options.Axis = &f.axis
	}
	return options
}

// apply returns the model with its integers streaming, and their timing. Without --streaming it returns m and nil.
func (f *streamFlags) apply(m *model) (*model, *timing, error) {
	if !f.on {
		return m, nil, nil
	}
	frozen, t, err := m.frozen.Streaming(f.options())
	if err == nil && f.budget != (budget.Limits{}) {
		err = f.budget.Hold(frozen)
	}
	if err != nil {
		return nil, nil, fmt.Errorf("%s: %w", m.path, err)
	}
	streaming := *m
	streaming.frozen = frozen
	return &streaming, (*timing)(&t), nil
}

// rehearseStreaming refuses a model that cannot stream before any time is spent on it. The budget
// of RAM passes to the streaming model, since the whole window is never on the device.
func (j *job) rehearseStreaming(ctx context.Context) (err error) {
	f, m := &j.outputs.streaming, *j.model
	if !f.on {
		return nil
	}
	if j.mustQuantize {
		if m.frozen, err = train.Rehearse(ctx, m.layers, j.config); err != nil {
			return fmt.Errorf("%s: %w", m.path, err)
		}
	} else if err := m.freeze(); err != nil {
		return err
	}
	f.budget.RAM = j.budget.RAM // the flash depends on widths that are still to be chosen
	_, _, err = f.apply(&m)
	f.budget, j.budget.RAM = j.budget, 0
	return err
}

// scoreStream scores the streaming model with no reset between the samples, if that changes its answers.
func (j *job) scoreStream(ctx context.Context, e testSet, object map[string]any) error {
	f := &j.outputs.streaming
	if f.timing == nil || f.timing.Remembers == "" || !j.leads() {
		return nil
	}
	p, err := train.NewStreamPredictor(j.model.frozen, f.options())
	if err != nil {
		return err
	}
	a, err := p.Assess(ctx, e.source, e.loss)
	if errors.Is(err, train.ErrNoLabels) {
		return nil
	} else if err != nil {
		return err
	}
	j.resultf("stream:  %s on the same samples, one after another with no reset", metricsText(a.Metrics))
	object["stream"] = metricsObject(a.Metrics)
	return nil
}
