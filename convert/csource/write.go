package csource

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"slices"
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
	// Constants is the flash that weights, biases, multipliers and tables take.
	// The code adds a few kilobytes, which [Processor.Flash] counts.
	Constants int
	// Arena is the working memory. The inputs and outputs lie outside it.
	Arena int
}

// Size returns the footprint of what [Write] writes, which no option changes.
func Size(m *integer.Model) (Footprint, error) {
	f, err := translate(m, Options{}, true)
	if err != nil {
		return Footprint{}, err
	}
	return f.Footprint, nil
}

// RAM returns the bytes of a valid model's arena, inputs and outputs.
func RAM(m *integer.Model) int { return layOut(staged(m)).arena() + m.PortBytes() }

// A file is a model on its way to C. The templates read its exported fields.
type file struct {
	Options
	Footprint
	Model         *integer.Model
	Prefix, Macro string // of identifiers and of macros
	Ports         []*port
	Samples       int  // the number of test vectors
	Planned       bool // whether anything lives in the arena
	// The parts of the source: shared code, the layers' own, and the entry point's.
	Kernels, Definitions *bytes.Buffer
	Calls                []string

	printer
	// condition names the branch of an #if that is being defined, or is empty.
	condition string
	// extraBytes is what each processor's own forms take in flash beyond Constants.
	extraBytes map[string]int

	storage   storage
	plan      *memory
	addresses map[*integer.Tensor]string
	used      map[*integer.Tensor]bool
}

// A port is a parameter of the entry point.
type port struct {
	*integer.Tensor
	ID, Macro string
	Input     bool
	Vectors   []string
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
	f := &file{
		Options: o, Model: m, Prefix: prefix, Macro: strings.ToUpper(prefix),
		Kernels: new(bytes.Buffer), Definitions: new(bytes.Buffer), extraBytes: map[string]int{},
		storage: chooseStorage(m), addresses: map[*integer.Tensor]string{}, used: map[*integer.Tensor]bool{},
	}
	f.printer = newPrinter(f, sizeOnly)
	m = staged(m)
	f.addPorts("input", m.Inputs)
	f.addPorts("output", m.Outputs)

	f.plan = layOut(m)
	f.Planned, f.Arena = f.plan.Bytes > 0, f.plan.arena()

	for i, p := range f.plan.passes {
		run := f.whole
		if p.bands != nil {
			run = f.banded
		}
		if err := run(fmt.Sprint("layer", i), p); err != nil {
			return nil, err
		}
	}
	for _, p := range slices.Backward(f.Ports) {
		if p.Input && !f.used[p.Tensor] {
			f.Calls = slices.Insert(f.Calls, 0, fmt.Sprintf("(void)%s;", p.ID))
			continue
		}
		from := f.address(p.Tensor)
		if p.Constant != nil {
			f.Calls = append(f.Calls, fmt.Sprintf("copy_flash(%s, %s, %s_BYTES);", p.ID, from, p.Macro))
		} else if from != p.ID {
			f.Calls = append(f.Calls, fmt.Sprintf("memcpy(%s, %s, %s_BYTES);", p.ID, from, p.Macro))
		}
	}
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
		if t.Constant == nil {
			f.addresses[t] = cmp.Or(f.addresses[t], id)
		}
	}
}

// address returns a C expression for the memory of t, which for a constant is a flash_t.
func (f *file) address(t *integer.Tensor) string {
	t = f.plan.Home(t)
	f.used[t] = true
	if offset, ok := f.plan.Offset[t]; ok {
		if t.Type == integer.Int8 {
			return fmt.Sprint("memory + ", offset)
		}
		return fmt.Sprintf("(void *)(memory + %d)", offset)
	}
	if f.addresses[t] == "" {
		id := fmt.Sprint("constant", len(f.addresses))
		f.addresses[t] = at(id)
		f.define("\n/* %s */\n", quote(t.Name))
		array(f, codeType(t.Type), id, t.Constant)
	}
	return f.addresses[t]
}
