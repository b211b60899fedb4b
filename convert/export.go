package convert

import (
	"bytes"
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"gorgonia.org/tensor"

	"github.com/go-qat/qat/convert/csource"
	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/memory"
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

// source returns the options of a C or C++ file with the given name.
func (o Options) source(name string) csource.Options {
	return csource.Options{
		Name: name, Scratch: o.Scratch, TestVectors: o.TestVectors, Classes: o.Classes, Remarks: o.Remarks,
	}
}

// Paths returns the files that exporting to path writes, itself first.
func (f Format) Paths(path string, testVectors bool) []string {
	switch {
	case f.header != "":
		return []string{path, strings.TrimSuffix(path, filepath.Ext(path)) + f.header}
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
		known := Extensions(func(Format) bool { return true })
		return nil, fmt.Errorf("%s: want one of the extensions %s", path, strings.Join(known, ", "))
	}
	files, err := f.Encode(m, path, o)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return files, nil
}

// Encode returns the model's files in this format, under the names of [Format.Paths].
// If the format cannot hold the model's spectrograms, they follow in C, as NAME_features.c and its header.
func (f Format) Encode(m *integer.Model, path string, o Options) ([]File, error) {
	front, rest := f.split(m)
	if front != nil {
		return f.encodeParts(m, front, rest, path, o)
	}
	if err := f.accepts(m, o); err != nil {
		return nil, err
	}
	if err := f.checkRoom("writing", m, f.textBytes); err != nil {
		return nil, err
	}
	var main, beside bytes.Buffer
	name := strings.TrimSuffix(filepath.Base(path), filepath.Ext(path))
	if err := f.write(output{&main, &beside, name}, m, o); err != nil {
		return nil, err
	}
	if len(o.TestVectors) > 0 && f.header == "" {
		if err := writeVectors(&beside, m, o.TestVectors); err != nil {
			return nil, err
		}
	}
	paths := f.Paths(path, len(o.TestVectors) > 0)
	files := []File{{paths[0], main.Bytes()}}
	if len(paths) > 1 {
		files = append(files, File{paths[1], beside.Bytes()})
	}
	return files, nil
}

// Try returns the reason, if any, why [Format.Encode] would refuse the model with the default options.
// It prints no C, which for a large model takes long and needs much memory.
func (f Format) Try(m *integer.Model) error {
	if f.try == nil {
		_, err := f.Encode(m, "model"+f.Extension, Options{})
		return err
	}
	if err := cmp.Or(f.accepts(m, Options{}), f.checkRoom("laying out", m, 0)); err != nil {
		return err
	}
	return f.try(m)
}

// checkRoom refuses work without the memory to lay out each weight for the format, and some bytes more.
func (f Format) checkRoom(work string, m *integer.Model, more int) error {
	const bytesPerWeight = 8 // in each processor's form, or copied as a file grows
	weights := 0
	for _, l := range m.Layers {
		w := l.Weights()
		if w != nil {
			weights += len(w.Codes)
		}
	}
	return memory.Check(work+" a "+f.Extension+" file", (bytesPerWeight+more)*weights)
}

func (f Format) accepts(m *integer.Model, o Options) error {
	if err := f.Check(m.Target); err != nil {
		return err
	}
	unsigned := slices.ContainsFunc(m.Inputs, func(t *integer.Tensor) bool { return t.Unsigned })
	switch {
	case !f.emulated && emulated(m) != nil:
		return fmt.Errorf("a kmodel that was read computes as only the K210 does, which a %s file cannot hold: "+
			"export the quantized Keras model instead", f.Extension)
	case unsigned && (!f.RawInput || o.FloatIO):
		return fmt.Errorf("a %s file with these options cannot take unsigned inputs", f.Extension)
	case o.FloatIO && !f.FloatIO:
		return fmt.Errorf("a %s file cannot have float inputs and outputs", f.Extension)
	case o.Scratch != 0 && !f.Scratch:
		return fmt.Errorf("a %s file has no use for a scratch memory", f.Extension)
	}
	return nil
}

// Exactness returns where the model's file in this format computes the engine's
// integers, and the exceptions to that if there are any.
func (f Format) Exactness(m *integer.Model) (runtimes []string, caveat string) {
	if f.Check(m.Target) != nil {
		return nil, ""
	}
	_, m = f.split(m)
	if f.exactness != nil {
		return f.exactness(m)
	}
	for _, l := range m.Layers {
		if _, ok := l.Op.(*integer.Softmax); ok {
			caveat = f.softmaxCaveat
		}
	}
	return slices.Clone(f.runtimes), caveat
}

// Memory returns what the model's file needs on a device. Flash is that of the C's constants
// and code on a Cortex-M4, and 0 for a format that is stored as it is. RAM holds the
// inputs, the outputs, the state and the tensors that are alive together; an interpreter
// adds its own records. Neither counts a [Format.FrontEnd].
func (f Format) Memory(m *integer.Model) (flash, ram int, err error) {
	program := emulated(m)
	if program != nil {
		return len(program.File), program.RAM, nil
	}
	_, m = f.split(m)
	if f.memory == nil {
		return 0, m.PortBytes() + m.StateBytes() + m.PlanMemory(1).Bytes, nil
	}
	if err := f.checkRoom("laying out", m, 0); err != nil {
		return 0, 0, err
	}
	return f.memory(m)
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
