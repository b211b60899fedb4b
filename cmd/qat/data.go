package main

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/go-qat/qat/train"
	"github.com/go-qat/qat/train/data"
)

// dataFlags say how to read the samples.
type dataFlags struct {
	path    string
	options data.Options
	scaling scaling
	cmd     *cobra.Command

	scalingFrom string   // the model that gave the scaling, if no flag did
	outputs     []string // which must not replace a file that the data turns out to have
	raw         data.Set // the splits that are in use, before their scaling
}

// dataFlagNames are the flags that mean nothing without --data.
var dataFlagNames = []string{
	"test-data", "label", "columns", "window", "stride", "sample-rate",
}

func (f *dataFlags) register(cmd *cobra.Command) {
	f.cmd, f.scaling = cmd, scaling{numbers{1}, numbers{0}}
	flags := cmd.Flags()
	flags.StringVar(&f.path, "data", "",
		"`PATH` of the data: an .npz, .npy, IDX, CSV or WAV file, or a folder of images, WAV or CSV files")
	flags.StringVar(&f.options.TestPath, "test-data", "", "`PATH` of a separate test set")
	flags.Var((*factors)(&f.scaling.scales), "input-scale",
		"multiply the inputs by `FACTOR`, as in 1/255, or by a list with one for each channel")
	flags.Var(&f.scaling.offsets, "input-offset", "then add `NUMBER`, as in -1, or a list with one for each channel")
	flags.StringSliceVar(&f.options.Classes, "classes", nil,
		"`NAMES` of the classes, in the order of the model's outputs (default: the data's, sorted)")
	flags.StringVar(&f.options.Label, "label", "",
		"`NAME` of the CSV column, the array, the file or the folder of masks with the labels; a list for several")
	flags.StringSliceVar(&f.options.Columns, "columns", nil,
		"`NAMES` of the CSV columns of a sample (default: all numbers but the label)")
	flags.IntVar(&f.options.Window, "window", 0, "make each sample `N` consecutive CSV rows, or samples of sound")
	flags.IntVar(&f.options.Stride, "stride", 0,
		"start a window every `N` rows or samples (default: the window; of a WAV file, take only the loudest)")
	flags.IntVar(&f.options.SampleRate, "sample-rate", 0,
		"resample sound to `HERTZ` (default: the model's, or the files')")
}

func (f *dataFlags) files() []string {
	return []string{f.path, f.options.TestPath, f.options.ValidationPath, f.options.Label}
}

// shapes returns the inputs' shapes, with the data's sizes for those that are open.
func (f *dataFlags) shapes(inputs []data.Field) (shapes [][]int, err error) {
	o := f.options
	o.Inputs = inputs
	o.Regression = []bool{true} // which keeps every window, and only their shape counts
	set, err := data.Open(f.path, o)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, set.Close()) }()
	source, err := data.Match(cmp.Or(set.Train, set.Test), inputs)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", f.path, err)
	}
	inputs, _ = source.Fields()
	for _, input := range inputs {
		shapes = append(shapes, input.Shape)
	}
	return shapes, nil
}

// use calls work with the data, fitted to the model's inputs and scaled.
func (f *dataFlags) use(c *console, m *model, work func(*data.Set) error) (err error) {
	ports := m.ports()
	f.options.Inputs, f.options.Stateful = ports.Inputs, ports.Stateful
	f.options.Outputs, f.options.Regression, f.options.Progress = nil, ports.Regression, c.stages()
	for _, out := range ports.Outputs {
		f.options.Outputs = append(f.options.Outputs, out.Name)
	}
	set, err := f.open(m.savedClasses())
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, set.Close()) }()
	if err := checkPaths(f.outputs, set.Files); err != nil {
		return err
	}
	c.note(set.Notes...)
	f.raw = data.Set{Classes: set.Classes, Columns: set.Columns}
	match := data.Match
	if ports.Stateful {
		match = data.Recordings
		noteStateData(c, cmp.Or(set.Train, set.Test), ports.Inputs)
	}
	for _, split := range []struct {
		source, raw *data.Source
		path        string
	}{
		{&set.Train, &f.raw.Train, f.path},
		{&set.Validation, &f.raw.Validation, cmp.Or(f.options.ValidationPath, f.path)},
		{&set.Test, &f.raw.Test, cmp.Or(f.options.TestPath, f.path)},
	} {
		if *split.source == nil {
			continue
		}
		if *split.raw, err = match(*split.source, ports.Inputs); err == nil {
			*split.source, err = f.scaling.apply(*split.raw)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", split.path, err)
		}
	}
	f.announce(c, m)
	if ports.Stateful {
		announceRecordings(c, set)
	}
	if err = work(set); errors.Is(err, train.ErrNoLabels) {
		err = fmt.Errorf("%w; %s", err, labelHint)
	}
	return err
}

const labelHint = "--label names the CSV column, the array or the file that has them"

// announce shows the orders that the data has settled, which must be the model's.
func (f *dataFlags) announce(c *console, m *model) {
	if f.scalingFrom != "" {
		c.progressf("inputs: %v, as %s was saved; --input-scale 1 takes the data as it is", f.scaling, f.scalingFrom)
	}
	if f.raw.Columns != nil {
		c.progressf("columns: %s", listText(f.raw.Columns))
	}
	rate := f.sampleRate()
	if rate > 0 {
		c.progressf("sound: %d Hz", rate)
	}
	named := len(f.raw.Classes)
	if named > 0 {
		c.progressf("classes, from 0: %s", listText(f.raw.Classes))
	}
	scores := m.classes()
	if named > 0 && scores > 0 && named != scores {
		c.note(fmt.Sprintf("the model has %d classes, but %d are named here, so their numbers may be wrong; "+
			"--classes names all of them in the model's order", scores, named))
	}
}

// sampleRate returns that of the data, or 0 if it is not sound.
func (f *dataFlags) sampleRate() int {
	source := cmp.Or(f.raw.Train, f.raw.Test)
	if source == nil {
		return 0
	}
	inputs, _ := source.Fields()
	return inputs[0].SampleRate
}

// remarks says what a device must do to make its inputs as the data's were.
func (f *dataFlags) remarks() (lines []string) {
	if f.raw.Columns != nil {
		lines = append(lines, "The values of a row are "+strings.Join(f.raw.Columns, ", "))
	}
	rate := f.sampleRate()
	if rate > 0 {
		lines = append(lines, fmt.Sprintf("The data is sound at %d Hz, whose full scale is from -1 to 1", rate))
	}
	return lines
}

// listText prints a list of names that may be long.
func listText(names []string) string {
	const most = 12
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", listText(names[:most]), len(names)-most)
	}
	return nameText(strings.Join(names, ", "))
}
