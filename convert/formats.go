package convert

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-qat/qat/convert/csource"
	"github.com/go-qat/qat/convert/kmodel"
	"github.com/go-qat/qat/convert/npz"
	"github.com/go-qat/qat/convert/onnx"
	onnxfloat "github.com/go-qat/qat/convert/onnx/floatmodel"
	"github.com/go-qat/qat/convert/quantizeml"
	"github.com/go-qat/qat/convert/tflite"
	tflitefloat "github.com/go-qat/qat/convert/tflite/floatmodel"
	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/quantizers"
)

// A Format is a kind of file that holds a frozen model.
type Format struct {
	Extension string
	// FloatIO and Scratch say whether it takes these [Options].
	FloatIO, Scratch bool
	// RawInput says whether it holds the models of [integer.Model.WithRawInputs].
	RawInput bool
	// NoSoftmax says that a model must end at its logits, as by [WithoutSoftmax].
	NoSoftmax bool
	// Special says that it serves one tool, so that a target's exports are listed and tried without it.
	Special bool

	targets  []string // whose models it can hold; nil for all
	header   string   // the extension of a second file, if it has one; test vectors then go into the first
	emulated bool     // it can hold a device's own program, which the engine only emulates

	// spectrograms says that it can hold them. Any other format takes the features.
	spectrograms bool

	// devices are those that run only part of what it can hold, by name.
	devices map[string]review

	write func(out output, m *integer.Model, o Options) error
	read  reader // nil if Open does not read it
	// try, if not nil, refuses the same models as write with less work.
	try func(m *integer.Model) error
	// textBytes is the memory that printing a weight takes, if the file is text.
	textBytes int

	runtimes      []string // where it gives the engine's integers
	softmaxCaveat string   // what a softmax takes from that promise
	// exactness, if not nil, stands in for those two.
	exactness func(m *integer.Model) (runtimes []string, caveat string)
	// memory, if not nil, stands in for an interpreter's needs.
	memory func(m *integer.Model) (flash, ram int, err error)
}

// An output receives a model's file, and its header if the format has one.
type output struct {
	io.Writer
	header io.Writer
	name   string // of both, without the extension
}

var formats = []Format{{
	Extension: ".tflite",
	RawInput:  true,
	FloatIO:   true,
	devices:   map[string]review{"arc": csource.ReviewMLI},
	targets:   tflite.Targets(),
	write: func(out output, m *integer.Model, o Options) error {
		return tflite.Write(out, m, tflite.Options{FloatIO: o.FloatIO})
	},
	read: parsing(func(data []byte, _ fs.FS, options OpenOptions) (o Opened, err error) {
		o.Frozen, err = tflite.Read(data)
		if errors.Is(err, tflite.ErrFloat) {
			o.Model, err = tflitefloat.Read(data, options)
		}
		return o, err
	}),
	exactness: func(m *integer.Model) ([]string, string) {
		runtimes, exceptions, _ := tflite.Exactness(m) // a model that cannot be written is exact nowhere
		return runtimes, strings.Join(exceptions, "; ")
	},
}, {
	Extension: ".onnx",
	RawInput:  true,
	FloatIO:   true,
	targets:   onnx.Targets(),
	write: func(out output, m *integer.Model, o Options) error {
		return onnx.Write(out, m, onnx.Options{FloatIO: o.FloatIO})
	},
	read: parsing(func(data []byte, dir fs.FS, options OpenOptions) (Opened, error) {
		m, err := onnxfloat.Read(data, dir, options)
		return Opened{Model: m}, err
	}),
	runtimes: []string{"ONNX Runtime"},
}, {
	Extension: ".c",
	RawInput:  true,
	Scratch:   true,
	header:    ".h",
	textBytes: 100, // a few characters in each processor's form
	write: func(out output, m *integer.Model, o Options) error {
		return csource.Write(out, out.header, m, o.source(out.name))
	},
	try: func(m *integer.Model) error {
		_, err := csource.Size(m)
		return err
	},
	runtimes: []string{"C99 (GCC for x86-64, Cortex-M and AVR)"},
	memory: func(m *integer.Model) (flash, ram int, err error) {
		if flash, err = csource.CortexM4.Flash(m); err != nil {
			return 0, 0, err
		}
		return flash, csource.RAM(m), nil
	},
	spectrograms: true,
}, {
	Extension: ".kmodel",
	targets:   []string{"k210"},
	emulated:  true,
	write:     func(out output, m *integer.Model, _ Options) error { return kmodel.Write(out, m) },
	read: parsing(func(data []byte, _ fs.FS, _ OpenOptions) (Opened, error) {
		m, err := kmodel.Read(data)
		return Opened{Frozen: m}, err
	}),
	runtimes:      []string{"the K210's runtime, as emulated"},
	softmaxCaveat: "the board's float softmax can differ by one code",
	memory: func(m *integer.Model) (flash, ram int, err error) {
		file, err := kmodel.Compile(m)
		if err != nil {
			return 0, 0, err
		}
		return 0, int(file.MainBytes), nil
	},
}, {
	Extension: ".npz",
	RawInput:  true,
	write:     func(out output, m *integer.Model, _ Options) error { return npz.Write(out, m) },
	read: func(path string, _ OpenOptions) (Opened, error) {
		m, err := npz.Read(path)
		return Opened{Frozen: m}, err
	},
	spectrograms: true,
}, {
	Extension: ".h5",
	devices:   map[string]review{"akida": reviewAkida},
	targets:   []string{"fixedpoint"},
	write: func(out output, m *integer.Model, o Options) error {
		if o.Origin != nil {
			return quantizeml.WriteOrigin(out, m, o.Origin)
		}
		return quantizeml.Write(out, m)
	},
	runtimes:      []string{"QuantizeML"},
	softmaxCaveat: "QuantizeML computes a softmax in float",
}, microFormat(".cc"), microFormat(".cpp"), {
	Extension: ".qonnx",
	RawInput:  true,
	NoSoftmax: true,
	Special:   true,
	targets:   onnx.Targets(),
	write:     func(out output, m *integer.Model, _ Options) error { return onnx.WriteQONNX(out, m) },
	exactness: func(m *integer.Model) ([]string, string) {
		beyond := onnx.BeyondHLS4ML(m)
		if beyond == nil {
			return []string{"qonnx", "hls4ml's C++"}, ""
		}
		return []string{"qonnx"}, fmt.Sprintf("hls4ml does not convert the layers %q", beyond)
	},
	memory: func(*integer.Model) (flash, ram int, err error) { return 0, 0, nil },
}}

// Formats returns every format that [Export] writes.
func Formats() []Format { return slices.Clone(formats) }

// Extensions returns those of the formats that keep accepts.
func Extensions(keep func(Format) bool) (extensions []string) {
	for _, f := range formats {
		if keep(f) {
			extensions = append(extensions, f.Extension)
		}
	}
	return extensions
}

// FormatOf returns the format that a path's extension names, if one does.
func FormatOf(path string) (Format, bool) {
	for _, f := range formats {
		if strings.EqualFold(f.Extension, filepath.Ext(path)) {
			return f, true
		}
	}
	return Format{}, false
}

func (f Format) holds(t quantizers.Target) bool {
	return f.targets == nil || slices.Contains(f.targets, t.Name())
}

// Check returns an error unless the named target exports to the format.
func (f Format) Check(target string) error {
	t, err := quantizers.NewTarget(quantizers.Config{Target: target})
	if err != nil || f.holds(t) {
		return err
	}
	exports := Extensions(func(other Format) bool { return other.holds(t) && !other.Special })
	return fmt.Errorf("the %s target exports to %s; %s needs the target %s",
		t.Name(), strings.Join(exports, ", "), f.Extension, strings.Join(f.targets, " or "))
}
