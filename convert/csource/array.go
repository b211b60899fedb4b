package csource

import (
	"cmp"
	"io"
	"strings"

	"github.com/go-qat/qat/integer"
)

// An Array is a model's .tflite file, and what TFLite Micro's interpreter must be given to run it.
type Array struct {
	File    []byte
	FloatIO bool // the file's inputs and outputs are float32
	// Operators names the resolver's method for each operator, without its "Add".
	Operators []string
	// Variables is the number of resource variables.
	Variables int
	// Arena is the size of the tensor arena with the reference kernels, and CMSISArena that with CMSIS-NN's.
	Arena, CMSISArena int
}

// WriteArray writes C++ for TFLite Micro: the file of the model m as an array, with its resolver
// and the size of its arena. The source goes to cc, and its header, NAME.hpp, to h.
func WriteArray(cc, h io.Writer, m *integer.Model, a Array, o Options) error {
	o.Name = cmp.Or(o.Name, "model")
	prefix, err := identifier(o.Name)
	if err != nil {
		return err
	}
	f := &file{Options: o, Model: m, Prefix: prefix, Macro: strings.ToUpper(prefix) + "_TFLITE"}
	f.printer, f.addresses = newPrinter(f, false), map[*integer.Tensor]string{}
	f.addPorts("input", m.Inputs)
	f.addPorts("output", m.Outputs)
	if err := f.addVectors(); err != nil {
		return err
	}
	// The interpreter numbers the inputs and the outputs apart.
	type numbered struct {
		*port
		Number int
		Float  bool
	}
	var ports []numbered
	for i, p := range f.Ports {
		if !p.Input {
			i -= len(m.Inputs)
		}
		ports = append(ports, numbered{p, i, a.FloatIO && p.Type != integer.Int32})
	}
	data := map[string]any{"File": f, "Array": a, "Ports": ports, "Bytes": list(a.File, "")}
	if _, err := io.WriteString(h, f.render("array/header", data)); err != nil {
		return err
	}
	_, err = io.WriteString(cc, f.render("array/source", data))
	return err
}
