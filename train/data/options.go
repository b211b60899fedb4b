package data

import (
	"fmt"
	"slices"
)

// Options say how to read a data set. The zero value suits most. An option that
// does not apply to the data is an error, except those that describe the model.
type Options struct {
	// TestPath names a separate test set, which replaces any test split.
	TestPath string
	// ValidationPath names a separate validation set, which replaces any beside the test split.
	ValidationPath string

	// Inputs are a model's. They give samples of sound their rate and length, and
	// those of a folder of CSV files their length.
	Inputs []Field
	// Stateful says that the model keeps state. Each WAV file, and each CSV file of a folder, is then
	// one of the [Recordings], and its class is the label of its last step.
	Stateful bool
	// Outputs names a model's outputs. If there is an array named after each,
	// those are the targets, in this order.
	Outputs []string
	// Regression says for each of a model's outputs whether it gives measurements,
	// and not classes. It is nil if that is not known. It settles what whole
	// numbers in a CSV label column are: no window spans a change of class.
	Regression []bool
	// Classes names each of a model's class numbers. Folders and labels in
	// a CSV file get their numbers from it. The default is the training data's names, sorted.
	Classes []string

	// Label says where the labels are. For a CSV file it is a column's name, or its
	// number from 1; the default is a column called label, class or target. For an
	// .npz file or a folder of arrays it names an array, and for a lone .npy or IDX
	// file it is the path of another. Each of these may be a list with commas, in
	// the order of a model's outputs. For images it is the folder of their masks.
	Label string
	// Columns names the CSV columns of a sample, in order. The default is all
	// but the labels, weights, text, times and row numbers.
	Columns []string
	// Window makes each sample of a CSV file that many consecutive rows, and each of a WAV
	// file that long at the sample rate. For recordings the default is the model's length.
	Window int
	// Stride is the distance from one window to the next. For CSV files the default is
	// Window. A WAV file without it is one sample: its loudest window.
	Stride int
	// SampleRate is what sound is resampled to, in hertz. The default is the model's,
	// or else the one that all the files have.
	SampleRate int

	// ImageShape is the height, width and channels that images are brought to.
	// Sizes that are 0 or absent are those of the first image. [Match] overrides it.
	ImageShape []int

	// Progress, if not nil, is told how many bytes of a CSV file, or how many masks, have been read.
	Progress func(stage string, done, total int)
}

// check refuses options that suit no data.
func (o *Options) check() error {
	switch {
	case o.Window < 0 || o.Stride < 0:
		return fmt.Errorf("want a positive window and stride, got %d and %d", o.Window, o.Stride)
	case o.SampleRate < 0:
		return fmt.Errorf("want a positive sample rate, got %d", o.SampleRate)
	case hasRepeats(o.Classes):
		return fmt.Errorf("want each class named once, got %s", someOf(o.Classes))
	}
	return nil
}

func hasRepeats(names []string) bool {
	return len(slices.Compact(slices.Sorted(slices.Values(names)))) < len(names)
}

// checkUsed refuses options that had no effect on the data.
func (o *opener) checkUsed() error {
	switch {
	case o.csvColumns == nil && len(o.Columns) > 0:
		return fmt.Errorf("%s: a choice of columns needs a CSV file", o.path)
	case o.csvColumns == nil && o.sound.Shape == nil && o.Window+o.Stride > 0:
		return fmt.Errorf("%s: a window or a stride needs a CSV file or WAV files", o.path)
	case o.sound.Shape == nil && o.SampleRate > 0:
		return fmt.Errorf("%s: a sample rate needs WAV files", o.path)
	case o.sound.Shape != nil && o.Label != "":
		return fmt.Errorf("%s: the class of a sound is the name of its folder, so the label %q does not apply",
			o.path, o.Label)
	case o.imageShape == nil && len(o.ImageShape) > 0:
		return fmt.Errorf("%s: an image shape needs image files", o.path)
	case o.Label != "" && !o.labelFound:
		return fmt.Errorf("%s: the label of images is the folder of their masks, and %q is no such folder",
			o.path, o.Label)
	}
	return nil
}
