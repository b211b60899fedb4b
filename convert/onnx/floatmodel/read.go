package floatmodel

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/go-qat/qat/convert/internal/importer"
	"github.com/go-qat/qat/convert/onnx/internal/wire"
	"github.com/go-qat/qat/internal/shapes"
	"github.com/go-qat/qat/layers"
)

// maxNodes is far above what people make.
const maxNodes = 20_000

// A reader hands a file's nodes to the importer.
type reader struct {
	*importer.Builder
	node

	dir         fs.FS
	opset       int
	stored      map[string]wire.Message // initializers
	values      map[string]importer.Value
	isUint8     map[string]bool
	multiplied  map[string]bool   // the tensors that a matrix multiplies
	unsupported map[string]string // outputs that are not computed, and whose they are
}

// Read returns the model in a file. dir is the folder with the file's external
// data, and may be nil. One error names all the operators that it cannot read.
func Read(data []byte, dir fs.FS) (*layers.Model, error) {
	model := wire.Message(data)
	g := model.At(wire.ModelGraph)
	if g == nil {
		return nil, errors.New("want an ONNX model, got a file with no graph, or a truncated one")
	}
	if err := refuse(g); err != nil {
		return nil, err
	}
	r := newReader(model, dir)
	if err := r.readInputs(g, len(data)+externalBytes(g, dir)); err != nil {
		return nil, err
	}
	for n := range g.All(wire.GraphNode) {
		r.read(n)
		if err := r.Err(); err != nil {
			return nil, fmt.Errorf("%s %q: %w", r.op, cmp.Or(n.Text(wire.NodeName), r.output()), err)
		}
	}
	for v := range g.All(wire.GraphOutput) {
		name := v.Text(wire.ValueInfoName)
		r.node = node{inputs: []string{name}}
		r.Begin(name)
		r.Output(r.Identity(r.tensor(0)))
		if err := r.Err(); err != nil {
			return nil, fmt.Errorf("output %q: %w", name, err)
		}
	}
	return r.Build()
}

func newReader(model wire.Message, dir fs.FS) *reader {
	r := &reader{
		dir: dir, stored: map[string]wire.Message{}, values: map[string]importer.Value{},
		isUint8: map[string]bool{}, multiplied: map[string]bool{}, unsupported: map[string]string{},
	}
	for set := range model.All(wire.ModelOpsetImport) {
		if isStandard(set.Text(wire.OpsetDomain)) {
			r.opset = set.Int(wire.OpsetVersion)
		}
	}
	g := model.At(wire.ModelGraph)
	for t := range g.All(wire.GraphInitializer) {
		r.stored[t.Text(wire.TensorName)] = t
	}
	for n := range g.All(wire.GraphNode) {
		op, inputs := n.Text(wire.NodeOpType), n.Texts(wire.NodeInput)
		if len(inputs) > 0 && (op == "Gemm" || op == "MatMul") {
			r.multiplied[inputs[0]] = true
		}
	}
	return r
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

func isStandard(domain string) bool { return domain == "" || domain == "ai.onnx" }

func refuse(g wire.Message) error {
	unknown, nodes := map[string]bool{}, 0
	for n := range g.All(wire.GraphNode) {
		nodes++
		if nodes > maxNodes {
			return fmt.Errorf("the model is past the limit of %d nodes", maxNodes)
		}
		domain, op := n.Text(wire.NodeDomain), n.Text(wire.NodeOpType)
		if operators[op] == nil || !isStandard(domain) {
			unknown[strings.TrimPrefix(domain+"."+op, ".")] = true
		}
	}
	if len(unknown) > 0 {
		return fmt.Errorf("want a float model of supported operators, got %q", slices.Sorted(maps.Keys(unknown)))
	}
	return nil
}

// readInputs finds the size of the batch, and starts the model with the graph's inputs.
func (r *reader) readInputs(g wire.Message, bytes int) error {
	file := importer.File{Name: cmp.Or(g.Text(wire.GraphName), "model"), Bytes: bytes}
	var names []string
	var dims [][]int
	for v := range g.All(wire.GraphInput) {
		name, tensorType := v.Text(wire.ValueInfoName), v.At(wire.ValueInfoType, wire.TypeTensorType)
		if r.stored[name] != nil {
			continue
		}
		var shape []int
		for dim := range tensorType.At(wire.TensorTypeShape).All(wire.ShapeDim) {
			shape = append(shape, dim.Int(wire.DimValue))
		}
		typ := wire.DataType(tensorType.Int(wire.TensorTypeElemType))
		fixed := len(shape) > 0 && len(shape) <= importer.MaxRank && shapes.Check(shape[1:]) == nil
		if typ != wire.Float && typ != wire.Uint8 || !fixed {
			return fmt.Errorf("input %q: want a batch of float32 or uint8 samples of a fixed shape, "+
				"got type %d and shape %v, in which 0 is open", name, typ, shape)
		}
		if shape[0] < 1 {
			shape[0] = importer.OpenBatch
		}
		names, dims = append(names, name), append(dims, shape)
		r.isUint8[name] = typ == wire.Uint8
		file.Batch = min(cmp.Or(file.Batch, shape[0]), shape[0])
	}
	r.Builder = importer.New(file)
	for i, name := range names {
		r.values[name] = r.Input(name, dims[i])
	}
	return r.Err()
}
