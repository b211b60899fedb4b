package csource

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"strings"

	"gorgonia.org/tensor"

	"github.com/go-qat/qat/integer"
)

// Options control [Write].
type Options struct {
	// Name is the name of both files without their extensions; the default is
	// "model". Identifiers begin with it, with _ for what C does not allow.
	Name string
	// Scratch is the size in bytes of a fast memory. If it is not zero, weights
	// are copied there in slices of whole output channels before they are used.
	Scratch int
	// TestVectors has a batch of codes for each input, or is empty. They are
	// written with the outputs that they must give and a function that checks them.
	TestVectors []tensor.Tensor
	// Classes names each class number, for the macro NAME_CLASSES.
	Classes []string
	// Remarks are lines of comment on the inputs.
	Remarks []string
}

// Write writes the model's source file to c and its header to h. It writes
// nothing if the model or the options are refused.
func Write(c, h io.Writer, m *integer.Model, o Options) error {
	f, err := translate(m, o, false)
	if err != nil {
		return err
	}
	if err := f.addVectors(); err != nil {
		return err
	}
	if _, err := io.WriteString(h, f.render("header.tmpl", f)); err != nil {
		return err
	}
	_, err = io.WriteString(c, f.render("source.tmpl", f))
	return err
}

// A Footprint is the memory that a model's C needs, in bytes.
type Footprint struct {
	// Constants is the flash that weights, biases, multipliers and tables take with the general
	// kernels. [Processor.Flash] counts a microcontroller's own layout of them, and the code.
	Constants int
	// Arena is the working memory. The inputs and outputs lie outside it.
	Arena int
	// InPlace is the working memory that also holds the inputs and outputs.
	InPlace int
	// State is what the model keeps between samples, outside either.
	State int
}

// Size returns the footprint of what [Write] writes, which no option changes.
func Size(m *integer.Model) (Footprint, error) {
	f, err := translate(m, Options{}, true)
	if err != nil {
		return Footprint{}, err
	}
	return f.Footprint, nil
}

// RAM returns the bytes that a valid model needs, with its inputs and outputs in the arena, and its state.
func RAM(m *integer.Model) int {
	l := layOut(staged(m))
	return l.inPlace.arena() + l.stateBytes()
}

// A file is a model on its way to C. The templates read its exported fields.
type file struct {
	Options
	Footprint
	Model         *integer.Model
	Prefix, Macro string // of identifiers and of macros
	Ports         []*port
	Members       []member // of the struct of a model that keeps state
	Samples       int      // the number of test vectors
	// The parts of the source: shared code, the layers' own, and the entry points'.
	Kernels, Definitions *bytes.Buffer
	Run, RunInPlace      entry

	printer
	// condition names the branch of an #if that is being defined, or is empty.
	condition string
	// extraBytes is what each processor's own forms take in flash beyond Constants.
	extraBytes map[string]int
	// code is the most that the machine code of the form being defined takes.
	code int
	// kernelNames has the functions in assembly, by their condition and text.
	kernelNames map[string]string
	// steps counts the arithmetic that has been written, by its kind, for estimates of time.
	steps map[string]int

	storage   storage
	layout    *layout
	chainCode int // the bytes of machine code that drive the chains
	addresses map[*integer.Tensor]string
}

// A port is a parameter of the entry point.
type port struct {
	*integer.Tensor
	ID, Macro string
	Input     bool
	Offset    int // in the arena that holds the ports
	Vectors   []string
}

func newFile(m *integer.Model, o Options, sizeOnly bool) *file {
	f := &file{
		Options: o, Model: m,
		Kernels: new(bytes.Buffer), Definitions: new(bytes.Buffer),
		extraBytes: map[string]int{}, kernelNames: map[string]string{}, steps: map[string]int{},
		storage: chooseStorage(m), addresses: map[*integer.Tensor]string{},
	}
	f.printer = newPrinter(f, sizeOnly)
	return f
}

func translate(m *integer.Model, o Options, sizeOnly bool) (*file, error) {
	o.Name = cmp.Or(o.Name, "model")
	prefix, err := identifier(o.Name)
	if err != nil {
		return nil, err
	}
	if o.Scratch != 0 {
		_, err = Slices(m, o.Scratch)
	} else {
		err = m.Validate()
	}
	if err != nil {
		return nil, err
	}
	f := newFile(m, o, sizeOnly)
	f.Prefix, f.Macro = prefix, strings.ToUpper(prefix)
	m = staged(m)
	f.addPorts("input", m.Inputs)
	f.addPorts("output", m.Outputs)

	f.layout = layOut(m)
	f.Arena, f.InPlace = f.layout.apart.arena(), f.layout.inPlace.arena()
	f.State = f.layout.stateBytes()
	for _, p := range f.Ports {
		p.Offset = f.layout.inPlace.tensors[f.layout.Home(p.Tensor)]
	}
	f.addMembers()
	callees, err := f.definePasses()
	if err != nil {
		return nil, err
	}
	f.Run, f.RunInPlace = f.entry(callees, f.layout.apart), f.entry(callees, f.layout.inPlace)
	return f, nil
}

func (f *file) addPorts(kind string, tensors []*integer.Tensor) {
	for i, t := range tensors {
		id := kind
		if len(tensors) > 1 {
			id = fmt.Sprint(kind, i)
		}
		f.Ports = append(f.Ports, &port{
			Tensor: t, ID: id, Macro: f.Macro + "_" + strings.ToUpper(id), Input: kind == "input",
		})
		if t.Unsigned && kind == "input" {
			f.addresses[t] = "(const int8_t *)" + id
		} else if t.Constant == nil {
			f.addresses[t] = cmp.Or(f.addresses[t], id)
		}
	}
}
