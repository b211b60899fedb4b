package main

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/go-qat/qat/train/data"
)

// dataFlags say how to read the samples.
type dataFlags struct {
	cmd     *cobra.Command
	path    string
	options data.Options
	scale   scale
}

// dataFlagNames are the flags that mean nothing without --data.
var dataFlagNames = []string{"test-data", "input-scale", "label", "columns", "window", "stride"}

func (f *dataFlags) register(cmd *cobra.Command) {
	f.cmd, f.scale = cmd, 1
	flags := cmd.Flags()
	flags.StringVar(&f.path, "data", "", "`PATH` of the data: an .npz, .npy, IDX or CSV file, or a folder of images")
	flags.StringVar(&f.options.TestPath, "test-data", "", "`PATH` of a separate test set")
	flags.Var(&f.scale, "input-scale", "multiply the inputs by `FACTOR`, as in 1/255")
	flags.StringVar(&f.options.Label, "label", "", "`NAME` of the CSV column, the array or the file with the labels")
	flags.StringSliceVar(&f.options.Columns, "columns", nil, "`NAMES` of the CSV columns of a sample (default: all numbers but the label)")
	flags.IntVar(&f.options.Window, "window", 0, "make each sample `N` consecutive CSV rows")
	flags.IntVar(&f.options.Stride, "stride", 0, "start a window every `N` rows (default: the window)")
}

func (f *dataFlags) files() []string { return []string{f.path, f.options.TestPath, f.options.Label} }

// shapes returns the inputs' shapes, with the data's sizes for those that are open.
func (f *dataFlags) shapes(inputs []data.Field) (shapes [][]int, err error) {
	set, err := data.Open(f.path, f.options)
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
	inputs, outputs := m.ports()
	f.options.Outputs, f.options.Progress = outputs, c.stages()
	set, err := data.Open(f.path, f.options)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, set.Close()) }()
	c.note(set.Notes...)
	for _, split := range []struct {
		source *data.Source
		path   string
	}{{&set.Train, f.path}, {&set.Test, cmp.Or(f.options.TestPath, f.path)}} {
		if *split.source == nil {
			continue
		}
		if *split.source, err = data.Match(*split.source, inputs); err != nil {
			return fmt.Errorf("%s: %w", split.path, err)
		}
		if f.scale != 1 {
			*split.source = data.Scaled(*split.source, float32(f.scale))
		}
	}
	return work(set)
}

// A scale is a positive factor, written as a decimal or a fraction.
type scale float32

func (s *scale) Type() string { return "factor" }

func (s scale) String() string {
	if s > 0 && s < 1 {
		return "1/" + strconv.FormatFloat(1/float64(s), 'g', 6, 32)
	}
	return strconv.FormatFloat(float64(s), 'g', 6, 32)
}

func (s *scale) Set(text string) error {
	above, below, isFraction := strings.Cut(text, "/")
	if !isFraction {
		below = "1"
	}
	a, errA := strconv.ParseFloat(strings.TrimSpace(above), 64)
	b, errB := strconv.ParseFloat(strings.TrimSpace(below), 64)
	if *s = scale(a / b); errA != nil || errB != nil || !(*s > 0 && *s <= math.MaxFloat32) {
		return errors.New("want a positive number or a fraction, such as 1/255")
	}
	return nil
}
