package main

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"gorgonia.org/tensor"

	"github.com/go-qat/qat/budget"
	"github.com/go-qat/qat/convert"
	"github.com/go-qat/qat/convert/quantizeml"
	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/keras"
	"github.com/go-qat/qat/train"
	"github.com/go-qat/qat/train/data"
)

// kerasExtensions name the files that keep a model's layers, for more training.
var kerasExtensions = []string{".keras", ".h5", ".hdf5"}

// The formats that take --float-io and --scratch, for messages.
var (
	floatIOFormats = extensionsWith(func(f convert.Format) bool { return f.FloatIO && !f.Special })
	scratchFormats = extensionsWith(func(f convert.Format) bool { return f.Scratch })
)

func extensionsWith(keep func(convert.Format) bool) string {
	return strings.Join(convert.Extensions(keep), " or ")
}

// outputFlags say which models to write.
type outputFlags struct {
	paths   []string
	floatIO bool
	scratch int
	vectors int

	streaming streamFlags

	rawInput    string
	libraryPath string
	library     *convert.Library

	classes, remarks []string // for a C header
	budget           budget.Limits
}

func (f *outputFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringArrayVarP(&f.paths, "output", "o", nil, "write `FILE`, which may be repeated: "+extensionsText())
	flags.BoolVar(&f.floatIO, "float-io", false, "give a "+floatIOFormats+" file float32 inputs and outputs")
	flags.IntVar(&f.vectors, "test-vectors", 0, "also write `N` inputs and their outputs, to check a board with")
	flags.Var((*byteCount)(&f.scratch), "scratch",
		"make a "+scratchFormats+" file pass its weights through a fast memory of this `SIZE`, as in 700 or 16KiB")
	f.streaming.register(cmd)
	flags.StringVar(&f.libraryPath, "library", "",
		"write the C as a library for Arduino, PlatformIO, ESP-IDF, Zephyr and CMake, in the folder `DIR`")
	flags.StringVar(&f.rawInput, "raw-input", "",
		"fold the input's scaling into the exports, which then take a sensor's values of `TYPE`: uint8, int8 or int16")
	offer(cmd, "raw-input", integer.RawTypes()...)
	cmd.MarkFlagsOneRequired("output", "library")
}

func extensionsText() string {
	all := slices.Clone(kerasExtensions[:2])
	for _, format := range convert.Formats() {
		if !slices.Contains(all, format.Extension) {
			all = append(all, format.Extension)
		}
	}
	return strings.Join(all, ", ")
}

// exportFormat returns the format in which path takes a frozen model. An .h5 file
// is a Keras file unless the target has a form of its own for it.
func exportFormat(path, target string) (convert.Format, bool) {
	format, ok := convert.FormatOf(path)
	return format, ok && (!slices.Contains(kerasExtensions, format.Extension) || format.Check(target) == nil)
}

// check finds the faults that need no model. Inputs are the files that are read.
func (f *outputFlags) check(inputs []string) error {
	if err := f.checkFirmware(); err != nil {
		return err
	}
	var paths []string
	exports, floatIO, scratch := f.library != nil, false, f.library != nil
	for _, path := range f.paths {
		if format, ok := exportFormat(path, ""); ok {
			exports, floatIO, scratch = true, floatIO || format.FloatIO, scratch || format.Scratch
			paths = append(paths, format.Paths(path, f.vectors > 0)...)
			continue
		}
		if !slices.Contains(kerasExtensions, strings.ToLower(filepath.Ext(path))) {
			return usagef("-o %s: want one of the extensions %s", path, extensionsText())
		}
		paths = append(paths, path)
	}
	switch {
	case f.vectors < 0:
		return usagef("--test-vectors: want a positive number, got %d", f.vectors)
	case f.floatIO && !floatIO:
		return usagef("--float-io has no effect without a %s output", floatIOFormats)
	case f.scratch > 0 && !scratch:
		return usagef("--scratch has no effect without a %s output", scratchFormats)
	case f.vectors > 0 && !exports:
		return usagef("--test-vectors has no effect on a Keras file")
	case f.streaming.on && len(f.paths) > 0 && !exports:
		return usagef("--streaming has no effect on a Keras file")
	case f.rawInput != "" && !exports:
		return usagef("--raw-input has no effect on a Keras file")
	}
	return checkPaths(paths, inputs)
}

// checkPaths refuses outputs that cannot be written, or would replace an input
// or each other.
func checkPaths(outputs, inputs []string) error {
	for i, path := range outputs {
		j := slices.IndexFunc(inputs, func(input string) bool { return sameFile(input, path) })
		if j >= 0 {
			return fmt.Errorf("the output %s would overwrite the input %s", path, inputs[j])
		}
		if slices.ContainsFunc(outputs[:i], func(other string) bool {
			return filepath.Clean(other) == filepath.Clean(path)
		}) {
			return usagef("%s would be written twice", path)
		}
		if err := convert.CheckWritable(path); err != nil {
			return err
		}
	}
	return nil
}

func sameFile(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}

// checkTarget refuses the formats that a target lacks. A float model has the target "".
func (f *outputFlags) checkTarget(target string) error {
	if target == "" && f.library != nil {
		return usagef("--library holds an integer model, and --float keeps this one in float")
	}
	for _, path := range f.paths {
		if target != "" && strings.HasSuffix(strings.ToLower(path), ".weights.h5") {
			return usagef("-o %s: a file of weights alone would lose the quantizers; write a .keras file", path)
		}
		if format, ok := exportFormat(path, target); ok && target == "" {
			return usagef("-o %s: a %s file holds an integer model, and --float keeps this one in float",
				path, format.Extension)
		} else if ok {
			if err := format.Check(target); err != nil {
				return fmt.Errorf("%s: %w", path, err)
			}
		}
	}
	return nil
}

// An output is a model that is ready to be written, and what to say about it.
type output struct {
	Path     string    `json:"path"`
	Bytes    int       `json:"bytes"`
	Beside   []string  `json:"beside,omitempty"`
	Flash    int       `json:"flash_bytes,omitempty"`
	RAM      int       `json:"peak_ram_bytes,omitempty"`
	Runtimes []string  `json:"exact_on,omitempty"`
	Caveat   string    `json:"caveat,omitempty"`
	Timing   *timing   `json:"streaming,omitempty"`
	FrontEnd *frontEnd `json:"front_end,omitempty"`

	files []convert.File
}

// A frontEnd is the size of the C that computes a file's features.
type frontEnd struct {
	Flash int `json:"flash_bytes"`
	RAM   int `json:"peak_ram_bytes"`
}

// encode prepares every output of the model as it now is. Test vectors are
// drawn from the source, or random if it is nil.
func (f *outputFlags) encode(
	ctx context.Context, c *console, m *model, source data.Source,
) (outputs []output, err error) {
	if err := m.freeze(); err != nil {
		return nil, err
	}
	m, timing, err := f.streaming.apply(m)
	if err != nil {
		return nil, err
	}
	if timing != nil {
		source = nil // its samples are windows
		f.streaming.timing = timing
		f.remarks = append(f.remarks, timing.sentences(m.frozen)...)
	}
	target, device := "", *m
	if m.frozen != nil {
		target = m.frozen.Target
		if device.frozen, source, err = f.forDevice(m.frozen, source); err != nil {
			return nil, err
		}
	}
	vectors, err := testVectors(ctx, c, device.frozen, source, f.vectors)
	if err != nil {
		return nil, err
	}
	for _, path := range f.paths {
		var o output
		if format, ok := exportFormat(path, target); ok {
			o, err = f.export(&device, format, path, vectors)
			o.Timing = timing
		} else {
			o, err = save(m, path)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		o.Path, o.Bytes = path, len(o.files[0].Data)
		for _, file := range o.files[1:] {
			o.Beside = append(o.Beside, file.Path)
		}
		outputs = append(outputs, o)
	}
	if f.library != nil {
		o, err := f.exportLibrary(ctx, c, &device, source, vectors)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", f.libraryPath, err)
		}
		o.Timing = timing
		outputs = append(outputs, o)
	}
	return outputs, ctx.Err()
}

// testVectors returns the codes of n samples of the source, or random ones if it is nil.
func testVectors(ctx context.Context, c *console, m *integer.Model, source data.Source, n int) ([]tensor.Tensor, error) {
	switch {
	case n == 0:
		return nil, nil
	case source == nil:
		return convert.RandomCodes(m, n, c.seed)
	case len(m.States) > 0:
		return firstSteps(ctx, m, source, n)
	case source.Len() < n:
		return nil, fmt.Errorf("--test-vectors: want at most the %d samples of the data, got %d", source.Len(), n)
	}
	return train.InputCodes(ctx, m, train.Sample(source, n))
}

func (f *outputFlags) export(
	m *model, format convert.Format, path string, vectors []tensor.Tensor,
) (o output, err error) {
	options := convert.Options{
		FloatIO:     f.floatIO && format.FloatIO,
		TestVectors: vectors,
		Classes:     f.classes,
		Remarks:     slices.Concat(f.remarks, f.scalingRemarks(m.frozen)),
	}
	if m.layers != nil {
		options.Origin = quantizeml.Origin(m.layers)
	}
	if format.Scratch {
		options.Scratch = f.scratch
	}
	if o.files, err = format.Encode(m.frozen, path, options); err != nil {
		return o, err
	}
	o.Runtimes, o.Caveat = format.Exactness(m.frozen)
	sized := *m.frozen
	sized.Small = sized.Small || options.Scratch != 0 // only the general kernels run in slices
	if o.Flash, o.RAM, err = format.Memory(&sized); err != nil {
		return o, err
	}
	front := format.FrontEnd(m.frozen)
	if front != nil {
		source, _ := convert.FormatOf(".c")
		o.FrontEnd = new(frontEnd)
		o.FrontEnd.Flash, o.FrontEnd.RAM, err = source.Memory(front)
	}
	return o, err
}

func save(m *model, path string) (output, error) {
	var file bytes.Buffer
	err := m.needLayers("a Keras file")
	if err == nil {
		err = keras.Write(&file, m.layers, path)
	}
	return output{files: []convert.File{{Path: path, Data: file.Bytes()}}}, err
}

// write writes all the outputs or none, and says what they are.
func write(c *console, outputs []output) error {
	var files []convert.File
	for _, o := range outputs {
		files = append(files, o.files...)
	}
	if err := convert.WriteFiles(files...); err != nil {
		return err
	}
	for _, o := range outputs {
		size := bytesText(o.Bytes)
		if o.Flash > 0 && o.Flash != o.Bytes { // it is not stored as it is, but compiled
			size = "about " + bytesText(o.Flash) + " of flash on a Cortex-M4"
		}
		line := fmt.Sprintf("wrote %s: %s", strings.Join(append([]string{o.Path}, o.Beside...), " and "), size)
		if o.RAM > 0 {
			line += ", " + bytesText(o.RAM) + " of RAM"
		}
		last := len(o.Runtimes) - 1
		if last > 0 {
			line += "; exact on " + strings.Join(o.Runtimes[:last], ", ") + " and " + o.Runtimes[last]
		} else if last == 0 {
			line += "; exact on " + o.Runtimes[0]
		}
		if strings.Contains(o.Caveat, "softmax") {
			line += "\n  (" + o.Caveat + "; --logits leaves out a final softmax)"
		} else if o.Caveat != "" {
			line += "\n  (" + o.Caveat + ")"
		}
		if o.FrontEnd != nil {
			line += fmt.Sprintf("\n  (it takes features, whose C needs about %s more of flash on a Cortex-M4, and %s of RAM)",
				bytesText(o.FrontEnd.Flash), bytesText(o.FrontEnd.RAM))
		}
		c.resultf("%s", line)
	}
	return nil
}
