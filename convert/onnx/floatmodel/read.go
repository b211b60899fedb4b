package floatmodel

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"github.com/go-qat/qat/internal/shapes"
	"github.com/go-qat/qat/layers"
)

// Limits on a file, far above those that people make.
const (
	maxNodes    = 20_000
	maxElements = 1 << 29 // of all weights, counting each use
	// A file may give freeElements of them, and elementsPerByte more for each byte of it and its data.
	freeElements    = 1 << 22
	elementsPerByte = 4
	maxRank         = 8
)

// Read returns the model in a file. dir is the folder with the file's external
// data, and may be nil. One error names all the operators that it cannot read.
func Read(data []byte, dir fs.FS) (*layers.Model, error) {
	g := message(data).at(7)
	if g == nil {
		return nil, errors.New("want an ONNX model, got a file with no graph, or a truncated one")
	}
	r := &reader{
		dir: dir, stored: map[string]message{}, constants: map[string]*constant{}, tensors: map[string]tensor{},
		bytes: map[string]bool{}, multiplied: map[string]bool{}, unsupported: map[string]string{},
		weights: map[layers.Layer][][]float32{}, names: map[string]int{}, limit: weightLimit(data, g, dir),
	}
	for set := range message(data).messages(8) {
		if isStandard(set.text(1)) {
			r.opset = set.int(2)
		}
	}
	if err := refuse(g); err != nil {
		return nil, err
	}
	for t := range g.messages(5) {
		r.stored[t.text(8)] = t
	}
	for n := range g.messages(1) {
		if inputs := n.texts(1); len(inputs) > 0 && (n.text(4) == "Gemm" || n.text(4) == "MatMul") {
			r.multiplied[inputs[0]] = true
		}
	}
	network := &layers.Network{Base: layers.Base{Name: r.unique(cmp.Or(g.text(2), "model"))}}
	if err := r.readInputs(g, network); err != nil {
		return nil, err
	}
	for n := range g.messages(1) {
		if r.read(n); r.err != nil {
			return nil, fmt.Errorf("%s %q: %w", r.op, cmp.Or(n.text(3), r.output()), r.err)
		}
	}
	for v := range g.messages(12) {
		r.node = node{op: "Identity", inputs: []string{v.text(1)}, used: []bool{false}}
		y := layers.Call(layers.Named(r.unique(v.text(1)), &layers.Identity{}), r.first(r.tensor(0)).Tensor)
		if network.Outputs = append(network.Outputs, y); r.err != nil {
			return nil, fmt.Errorf("output %q: %w", v.text(1), r.err)
		}
	}
	return layers.Build(network, layers.BuildOptions{Loading: r.elements + 1, Weights: r.weights})
}

// weightLimit bounds the weights of a graph, whose nodes may all use the same ones.
func weightLimit(data []byte, g message, dir fs.FS) int {
	bytes, seen := len(data), map[string]bool{}
	for t := range g.messages(5) {
		if name := externalKeys(t)["location"]; dir != nil && !seen[name] {
			if info, err := fs.Stat(dir, name); err == nil {
				bytes += int(min(info.Size(), maxElements))
			}
			seen[name] = true
		}
	}
	return min(freeElements+elementsPerByte*bytes, maxElements)
}

func isStandard(domain string) bool { return domain == "" || domain == "ai.onnx" }

func refuse(g message) error {
	unknown, nodes := map[string]bool{}, 0
	for n := range g.messages(1) {
		if nodes++; nodes > maxNodes {
			return fmt.Errorf("the model is past the limit of %d nodes", maxNodes)
		}
		if operators[n.text(4)] == nil || !isStandard(n.text(7)) {
			unknown[strings.TrimPrefix(n.text(7)+"."+n.text(4), ".")] = true
		}
	}
	if len(unknown) > 0 {
		return fmt.Errorf("want a float model of supported operators, got %q", slices.Sorted(maps.Keys(unknown)))
	}
	return nil
}

// A reader joins layers, a node at a time. It keeps its first error.
type reader struct {
	node

	dir             fs.FS
	opset           int
	batch           int                // its size in the file, or openBatch
	stored          map[string]message // initializers
	constants       map[string]*constant
	tensors         map[string]tensor
	bytes           map[string]bool              // the tensors of uint8
	multiplied      map[string]bool              // the tensors that a matrix multiplies
	unsupported     map[string]string            // outputs that are not computed, and whose they are
	weights         map[layers.Layer][][]float32 // to set once the model is built
	names           map[string]int
	elements, limit int
	err             error
}

func (r *reader) fail(format string, args ...any) { r.err = cmp.Or(r.err, fmt.Errorf(format, args...)) }

// spend reports whether the reader may go on and hold so many more numbers.
func (r *reader) spend(elements int) bool {
	if r.elements += min(elements, maxElements+1); r.elements > r.limit {
		r.fail("the model is past the limit of %d weights for a file of its size", r.limit)
	}
	return r.err == nil
}

// unique returns a name that Keras allows and no other layer has.
func (r *reader) unique(name string) string {
	name = strings.ReplaceAll(cmp.Or(strings.Trim(name, "/"), "layer"), "/", "_")
	for r.names[name]++; r.names[name] > 1; r.names[name]++ {
		name = fmt.Sprint(name, "_", r.names[name])
	}
	return name
}

// readInputs adds the graph's inputs to the network, and finds the size of the batch.
func (r *reader) readInputs(g message, network *layers.Network) error {
	var names []string
	var dims [][]int
	for v := range g.messages(11) {
		if r.stored[v.text(1)] != nil {
			continue
		}
		var shape []int
		for dim := range v.at(2, 1, 2).messages(1) {
			shape = append(shape, dim.int(1))
		}
		typ := v.at(2, 1).int(1)
		if typ != typeFloat && typ != typeUint8 || len(shape) == 0 || len(shape) > maxRank || shapes.Check(shape[1:]) != nil {
			return fmt.Errorf("input %q: want a batch of float32 or uint8 samples of a fixed shape, got type %d and shape %v, in which 0 is open",
				v.text(1), typ, shape)
		}
		if shape[0] < 1 {
			shape[0] = openBatch
		}
		names, dims = append(names, v.text(1)), append(dims, shape)
		r.bytes[v.text(1)], r.batch = typ == typeUint8, min(cmp.Or(r.batch, shape[0]), shape[0])
	}
	for i, shape := range dims {
		x := tensor{shape: shape[1:]}
		switch {
		case shape[0] == r.batch || r.batch == openBatch:
		case r.batch == 1:
			x = tensor{shape: shape, unbatched: true}
		default:
			return fmt.Errorf("input %q: want a batch of %d as the others have, got shape %v", names[i], r.batch, shape)
		}
		input := layers.Input(kerasShape(x.shape)...)
		input.Name, x.Tensor = r.unique(names[i]), input
		r.tensors[names[i]], network.Inputs = x, append(network.Inputs, input)
	}
	return nil
}
