package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"gorgonia.org/tensor"

	"github.com/go-qat/qat/budget"
	"github.com/go-qat/qat/convert"
	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/quantizers"
	"github.com/go-qat/qat/train/data"
)

// adoptScaling takes the scaling that the model was saved with, unless flags give one.
func (f *dataFlags) adoptScaling(m *model) {
	saved := m.inputScaling()
	if saved.KeepsValues() || f.cmd.Flags().Changed("input-scale") || f.cmd.Flags().Changed("input-offset") {
		return
	}
	f.scaling, f.scalingFrom = scaling{numbers{1}, numbers{0}}, m.path
	if len(saved.Scales) > 0 {
		f.scaling.scales = saved.Scales
	}
	if len(saved.Offsets) > 0 {
		f.scaling.offsets = saved.Offsets
	}
}

func (m *model) inputScaling() quantizers.InputScaling {
	if m.layers != nil {
		return m.layers.InputScaling
	}
	return m.frozen.InputScaling
}

// setScaling has the model's files keep a scaling, and the rate of its sound unless that is 0.
func (m *model) setScaling(s scaling, sampleRate int) error {
	saved := quantizers.InputScaling{Scales: s.scales, Offsets: s.offsets}
	saved.ChannelsFirst = saved.Channels() > 1 && m.ports().Inputs[0].ChannelsFirst
	if saved.KeepsValues() {
		saved = quantizers.InputScaling{}
	}
	saved.SampleRate = cmp.Or(sampleRate, m.inputScaling().SampleRate)
	if m.layers != nil {
		m.layers.InputScaling = saved
	}
	if m.frozen != nil {
		m.frozen.InputScaling = saved
	}
	return saved.Validate()
}

// checkFirmware finds the faults of --raw-input and --library that need no model.
func (f *outputFlags) checkFirmware() (err error) {
	switch {
	case f.rawInput == "":
	case !slices.Contains(integer.RawTypes(), f.rawInput):
		return usagef("--raw-input: want one of %s, got %q", strings.Join(integer.RawTypes(), ", "), f.rawInput)
	case f.floatIO:
		return usagef("--raw-input and --float-io ask for different inputs")
	}
	for _, path := range f.paths {
		format, ok := exportFormat(path, "")
		if ok && f.rawInput != "" && !format.RawInput {
			return usagef("-o %s: a %s file cannot take --raw-input", path, format.Extension)
		}
	}
	if f.libraryPath == "" {
		return nil
	}
	if f.library, err = convert.PlanLibrary(f.libraryPath); err != nil {
		return fmt.Errorf("--library %s: %w", f.libraryPath, err)
	}
	return nil
}

// exportLibrary prepares the library. It needs test vectors, and draws a few if none were asked for.
func (f *outputFlags) exportLibrary(
	ctx context.Context, c *console, m *model, source data.Source, vectors []tensor.Tensor,
) (o output, err error) {
	if vectors == nil {
		n := convert.SelfTestSamples(m.frozen)
		if source != nil {
			n = min(n, source.Len())
		}
		if vectors, err = testVectors(ctx, c, m.frozen, source, n); err != nil {
			return o, err
		}
	}
	if o, err = f.export(m, f.library.Format(), f.library.Source, vectors); err != nil {
		return o, err
	}
	for _, path := range f.library.Kept {
		c.note(path + " has been changed, and stays as it is; delete it to have it written anew")
	}
	o.Path, o.Bytes, o.files = f.libraryPath, len(o.files[0].Data), f.library.Files(o.files)
	return o, nil
}

// checkSoftmax refuses, before any work is done, the formats that cannot end as the model does.
func (f *outputFlags) checkSoftmax(m *model) error {
	for _, path := range f.paths {
		format, _ := convert.FormatOf(path)
		if format.NoSoftmax && !m.logits && m.ports().Softmax {
			return fmt.Errorf("-o %s: a %s file has no exact softmax; --logits leaves it out, which keeps the class",
				path, format.Extension)
		}
	}
	return nil
}

// forDevice returns the model that is exported, and the samples as that model takes them.
func (f *outputFlags) forDevice(m *integer.Model, source data.Source) (*integer.Model, data.Source, error) {
	if f.rawInput == "" {
		return m, source, nil
	}
	// Sound is read with a full scale of 1, which a microphone gives as 32,768.
	unit := float32(1)
	if m.SampleRate() > 0 && f.rawInput == "int16" {
		unit = 1 << 15
	}
	counted := *m
	counted.InputScaling.Scales, counted.InputScaling.Offsets = nil, nil
	var toRaw scaling // from the model's values
	for c := range m.InputScaling.Channels() {
		scale, offset := m.InputScaling.Channel(c)
		counted.InputScaling.Scales = append(counted.InputScaling.Scales, scale/unit)
		counted.InputScaling.Offsets = append(counted.InputScaling.Offsets, offset)
		toRaw = scaling{append(toRaw.scales, unit/scale), append(toRaw.offsets, -offset*unit/scale)}
	}
	folded, err := counted.WithRawInputs(f.rawInput)
	if err == nil && f.budget != (budget.Limits{}) {
		err = f.budget.Hold(folded)
	}
	if err != nil {
		return nil, nil, fmt.Errorf("--raw-input: %w", err)
	}
	if folded.InputScaling.Scales != nil { // its inputs mean what they did
		folded.InputScaling = m.InputScaling
		return folded, source, nil
	}
	folded.InputScaling.Scales = []float32{unit}
	if source != nil {
		source, err = toRaw.apply(source)
	}
	return folded, source, err
}

// scalingRemarks says what a device must do to its sensor's values.
func (f *outputFlags) scalingRemarks(m *integer.Model) []string {
	switch s := m.InputScaling; {
	case f.rawInput != "":
		return []string{"Give the sensor's " + f.rawInput + " values as they are: they are the input's codes"}
	case !s.KeepsValues():
		return []string{fmt.Sprintf("The model takes the data's values times %v, plus %v",
			numbers(s.Scales), numbers(s.Offsets))}
	}
	return nil
}
