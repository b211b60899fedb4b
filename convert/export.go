package convert

import (
	"bytes"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"gorgonia.org/tensor"

	"github.com/go-qat/qat/convert/csource"
	"github.com/go-qat/qat/convert/kmodel"
	"github.com/go-qat/qat/convert/npz"
	"github.com/go-qat/qat/convert/onnx"
	"github.com/go-qat/qat/convert/quantizeml"
	"github.com/go-qat/qat/convert/tflite"
	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/quantizers"
)

// Options adjust an export. A format refuses those that would change it and that it has no use for.
type Options struct {
	// FloatIO gives the file float32 inputs and outputs in place of codes.
	FloatIO bool
	// Scratch is the size of a fast memory, as in [csource.Options].
	Scratch int
	// TestVectors has a batch of codes for each input, or is empty. They are
	// written with the outputs that they must give: into a .c file itself, and
	// beside any other file as PATH.vectors.npz.
	TestVectors []tensor.Tensor
	// Classes and Remarks go into a C header, as in [csource.Options]. Other formats leave them out.
	Classes, Remarks []string
	// Origin is the [quantizeml.Origin] of the model that was frozen, if it has one.
	// It is what an .h5 file then holds. Other formats leave it out.
	Origin []byte
}

// A Format is a kind of file that holds a frozen model.
type Format struct {
	Extension string
	// FloatIO and Scratch say whether it takes these [Options].
	FloatIO, Scratch bool

	write func(w io.Writer, m *integer.Model, o Options) error // nil for C, which has two files
}

var formats = []Format{
	{Extension: ".tflite", FloatIO: true, write: func(w io.Writer, m *integer.Model, o Options) error {
		return tflite.Write(w, m, tflite.Options{FloatIO: o.FloatIO})
	}},
	{Extension: ".onnx", FloatIO: true, write: func(w io.Writer, m *integer.Model, o Options) error {
		return onnx.Write(w, m, onnx.Options{FloatIO: o.FloatIO})
	}},
	{Extension: ".c", Scratch: true},
	{Extension: ".kmodel", write: func(w io.Writer, m *integer.Model, _ Options) error { return kmodel.Write(w, m) }},
	{Extension: ".npz", write: func(w io.Writer, m *integer.Model, _ Options) error { return npz.Write(w, m) }},
	{Extension: ".h5", write: func(w io.Writer, m *integer.Model, o Options) error {
		if o.Origin != nil {
			return quantizeml.WriteOrigin(w, m, o.Origin)
		}
		return quantizeml.Write(w, m)
	}},
}

// Formats returns every format that [Export] writes.
func Formats() []Format { return slices.Clone(formats) }

// FormatOf returns the format that a path's extension names, if one does.
func FormatOf(path string) (Format, bool) {
	for _, f := range formats {
		if strings.EqualFold(f.Extension, filepath.Ext(path)) {
			return f, true
		}
	}
	return Format{}, false
}

// Check returns an error unless the named target exports to the format.
func (f Format) Check(target string) error {
	t, err := quantizers.NewTarget(quantizers.Config{Target: target})
	if err != nil || slices.Contains(t.Exports(), f.Extension) {
		return err
	}
	var others []string
	for _, other := range quantizers.Targets() {
		if slices.Contains(other.Exports(), f.Extension) {
			others = append(others, other.Name())
		}
	}
	return fmt.Errorf("the %s target exports to %s; %s needs the target %s",
		t.Name(), strings.Join(t.Exports(), ", "), f.Extension, strings.Join(others, " or "))
}

// Paths returns the files that exporting to path writes, itself first.
func (f Format) Paths(path string, testVectors bool) []string {
	switch {
	case f.write == nil:
		return []string{path, strings.TrimSuffix(path, filepath.Ext(path)) + ".h"}
	case testVectors:
		return []string{path, path + ".vectors.npz"}
	}
	return []string{path}
}

// Export writes a frozen model in the format that the path's extension names.
// A .c file gets its .h beside it. It writes all its files whole, or none.
// It takes at most one Options.
func Export(m *integer.Model, path string, options ...Options) error {
	if len(options) > 1 {
		return fmt.Errorf("want at most one Options, got %d", len(options))
	}
	files, err := Encode(m, path, append(options, Options{})[0])
	if err != nil {
		return err
	}
	return WriteFiles(files...)
}

// Encode returns the files that [Export] would write.
func Encode(m *integer.Model, path string, o Options) ([]File, error) {
	f, ok := FormatOf(path)
	if !ok {
		var known []string
		for _, f := range formats {
			known = append(known, f.Extension)
		}
		return nil, fmt.Errorf("%s: want one of the extensions %s", path, strings.Join(known, ", "))
	}
	files, err := f.Encode(m, path, o)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return files, nil
}

// Encode returns the model's files in this format, under the names of [Format.Paths].
func (f Format) Encode(m *integer.Model, path string, o Options) ([]File, error) {
	var main, beside bytes.Buffer
	err := f.Check(m.Target)
	switch {
	case err != nil:
	case f.Extension != ".kmodel" && emulated(m) != nil:
		err = fmt.Errorf("a kmodel that was read computes as only the K210 does, which a %s file cannot hold: export the quantized Keras model instead", f.Extension)
	case o.FloatIO && !f.FloatIO:
		err = fmt.Errorf("a %s file cannot have float inputs and outputs", f.Extension)
	case o.Scratch != 0 && !f.Scratch:
		err = fmt.Errorf("a %s file has no use for a scratch memory", f.Extension)
	case f.write == nil:
		name := strings.TrimSuffix(filepath.Base(path), filepath.Ext(path))
		err = csource.Write(&main, &beside, m, csource.Options{Name: name, Scratch: o.Scratch, TestVectors: o.TestVectors, Classes: o.Classes, Remarks: o.Remarks})
	default:
		if err = f.write(&main, m, o); err == nil && len(o.TestVectors) > 0 {
			err = writeVectors(&beside, m, o.TestVectors)
		}
	}
	if err != nil {
		return nil, err
	}
	var files []File
	for i, path := range f.Paths(path, len(o.TestVectors) > 0) {
		files = append(files, File{path, [...][]byte{main.Bytes(), beside.Bytes()}[i]})
	}
	return files, nil
}

// Exactness returns where the model's file in this format computes the engine's
// integers, and the exceptions to that if there are any.
func (f Format) Exactness(m *integer.Model) (runtimes []string, caveat string) {
	target, err := quantizers.NewTarget(quantizers.Config{Target: m.Target})
	if err != nil {
		return nil, ""
	}
	softmax := slices.ContainsFunc(m.Layers, func(l *integer.Layer) bool { _, ok := l.Op.(*integer.Softmax); return ok })
	switch {
	case f.Extension == ".tflite":
		runtimes, exceptions, _ := tflite.Exactness(m) // a model that cannot be written is exact nowhere
		return runtimes, strings.Join(exceptions, "; ")
	case softmax && f.Extension == ".kmodel":
		caveat = "the board's float softmax can differ by one code"
	case softmax && f.Extension == ".h5":
		caveat = "QuantizeML computes a softmax in float"
	}
	return target.Runtimes(f.Extension), caveat
}

// Memory returns what the model's file needs on a device. Flash is that of the
// constants in C, and 0 for a format that is stored as it is. RAM holds the
// inputs, the outputs and the tensors that are alive together; an interpreter
// adds its own records.
func (f Format) Memory(m *integer.Model) (flash, ram int, err error) {
	if program := emulated(m); program != nil {
		return len(program.File), program.RAM, nil
	}
	if f.Extension == ".kmodel" {
		file, err := kmodel.Compile(m)
		if err != nil {
			return 0, 0, err
		}
		return 0, int(file.MainBytes), nil
	}
	if f.write != nil {
		return 0, m.PortBytes() + m.Plan(1).Bytes, nil
	}
	size, err := csource.Size(m)
	return size.Constants, m.PortBytes() + size.Arena, err
}

// emulated returns the device's own program, if the model was read from one.
func emulated(m *integer.Model) *integer.Emulated {
	for _, l := range m.Layers {
		if program, ok := l.Op.(*integer.Emulated); ok && program.File != nil {
			return program
		}
	}
	return nil
}
