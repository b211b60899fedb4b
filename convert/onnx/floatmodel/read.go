package floatmodel

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"slices"

	"github.com/go-qat/qat/convert/internal/importer"
	"github.com/go-qat/qat/convert/onnx/internal/wire"
	"github.com/go-qat/qat/layers"
)

// Options fix the sizes that a file leaves open, and say where its model ends.
type Options = importer.Options

// A reader hands a file's nodes to the importer.
type reader struct {
	*importer.Builder
	node

	dir                     fs.FS
	opset                   int
	steps                   []*step
	inputNames, outputNames []string

	stored      map[string]wire.Message       // initializers
	fixed       map[string]*importer.Constant // inputs that the options make constants
	values      map[string]importer.Value
	types       map[string]wire.DataType
	rounded     map[string]rounding // the float tensors that are known to lie on a grid
	wanted      map[string]bool     // the tensors that the outputs depend on
	truncated   map[string]bool     // indices that still have their fractions
	multiplied  map[string]bool     // the tensors that a matrix multiplies
	unsupported map[string]string   // outputs that are not computed, and whose they are
}

// Read returns the model in a file. dir is the folder with the file's external
// data, and may be nil. One error names all the operators that it cannot read.
func Read(data []byte, dir fs.FS, options ...Options) (*layers.Model, error) {
	o, model := append(options, Options{})[0], wire.Message(data)
	g := model.At(wire.ModelGraph)
	if g == nil {
		return nil, errors.New("want an ONNX model, got a file with no graph, or a truncated one")
	}
	r, err := newReader(model, dir, o.Outputs)
	if err != nil {
		return nil, err
	}
	if err := r.fixInputs(g, o); err != nil {
		return nil, err
	}
	inputs, err := r.inputShapes(g, o)
	if err != nil {
		return nil, err
	}
	file := importer.File{Name: cmp.Or(g.Text(wire.GraphName), "model"), Bytes: len(data) + externalBytes(g, dir)}
	file.Batch = batchOf(inputs)
	m, err := r.build(file, inputs)
	if err != nil && file.Batch == importer.OpenBatch {
		// Exporters move the batch about and compute with its size, which they can only do once it is known.
		file.Batch, file.Notes = 1, []string{aloneNote}
		return r.build(file, inputs)
	}
	return m, err
}

const aloneNote = "the file moves or uses its batch axis, so each sample is computed as the file computes a batch of 1"

func newReader(model wire.Message, dir fs.FS, outputs []string) (r *reader, err error) {
	g := model.At(wire.ModelGraph)
	r = &reader{
		dir: dir, outputNames: outputs,
		stored: map[string]wire.Message{}, types: map[string]wire.DataType{}, multiplied: map[string]bool{},
	}
	for set := range model.All(wire.ModelOpsetImport) {
		if isStandard(set.Text(wire.OpsetDomain)) {
			r.opset = set.Int(wire.OpsetVersion)
		}
	}
	r.store(g)
	isStored := func(name string) bool { return r.stored[name] != nil }
	r.inputNames = slices.DeleteFunc(portNames(g, wire.GraphInput), isStored)
	if len(outputs) == 0 {
		r.outputNames = portNames(g, wire.GraphOutput)
	}
	if r.steps, r.wanted, err = needed(g, r.outputNames, 0); err != nil {
		return nil, err
	}
	for _, name := range outputs {
		if !slices.ContainsFunc(r.steps, func(s *step) bool { return slices.Contains(s.outputs, name) }) {
			return nil, fmt.Errorf("want outputs that its nodes compute, got %q", name)
		}
	}
	for _, s := range r.steps {
		if len(s.inputs) > 0 && (s.op == "Gemm" || s.op == "MatMul") {
			r.multiplied[s.inputs[0]] = true
		}
	}
	return r, r.refuse()
}

// store notes the initializers of a graph.
func (r *reader) store(g wire.Message) {
	for t := range g.All(wire.GraphInitializer) {
		name := t.Text(wire.TensorName)
		r.stored[name], r.types[name] = t, wire.DataType(t.Int(wire.TensorDataType))
	}
}

// build reads all the nodes, with some size of the batch.
func (r *reader) build(file importer.File, inputs [][]int) (*layers.Model, error) {
	r.Builder = importer.New(file)
	r.values, r.truncated, r.unsupported = map[string]value{}, map[string]bool{}, map[string]string{}
	r.rounded = map[string]rounding{}
	for name, c := range r.fixed {
		r.values[name] = value{Constant: c}
	}
	for i, name := range r.inputNames {
		shape := slices.Clone(inputs[i])
		for axis, n := range shape {
			if n == importer.OpenBatch {
				shape[axis] = file.Batch
			}
		}
		r.values[name] = r.Input(name, shape)
	}
	if err := r.Err(); err != nil {
		return nil, err
	}
	for _, s := range r.steps {
		r.read(s)
		if err := r.Err(); err != nil {
			err = fmt.Errorf("%s %q: %w", r.op, cmp.Or(s.Text(wire.NodeName), r.output()), err)
			return nil, r.advise(err, func(other *step) bool { return other == s })
		}
	}
	var outputs []value
	for _, name := range r.outputNames {
		r.node = node{inputs: []string{name}}
		outputs = append(outputs, r.operand(0))
		if r.truncated[name] {
			r.Fail(noRounding)
		}
		if err := r.Err(); err != nil {
			return nil, fmt.Errorf("output %q: %w", name, err)
		}
	}
	for i, y := range r.Lifted(outputs) {
		r.Begin(r.outputNames[i])
		r.Output(r.Identity(y))
	}
	return r.Build()
}

// externalBytes returns the size of the files that hold a graph's data.
func externalBytes(g wire.Message, dir fs.FS) (bytes int) {
	seen := map[string]bool{}
	for t := range g.All(wire.GraphInitializer) {
		name := externalKeys(t)["location"]
		if dir == nil || seen[name] {
			continue
		}
		seen[name] = true
		if info, err := fs.Stat(dir, name); err == nil {
			bytes = int(min(int64(bytes)+info.Size(), math.MaxInt32/2))
		}
	}
	return bytes
}
