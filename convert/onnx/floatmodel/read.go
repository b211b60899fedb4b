package floatmodel

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"github.com/go-qat/qat/internal/kernel"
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
	network := &layers.Network{Base: layers.Base{Name: r.unique(cmp.Or(g.text(2), "model"))}}
	for v := range g.messages(11) {
		if r.stored[v.text(1)] == nil {
			input, err := r.input(v)
			if err != nil {
				return nil, fmt.Errorf("input %q: %w", v.text(1), err)
			}
			network.Inputs = append(network.Inputs, input)
		}
	}
	for n := range g.messages(1) {
		r.node, r.inputs = n, n.texts(1)
		operators[n.text(4)](r)
		if r.err != nil {
			return nil, fmt.Errorf("%s %q: %w", n.text(4), cmp.Or(n.text(3), r.output()), r.err)
		}
	}
	for v := range g.messages(12) {
		r.inputs = []string{v.text(1)}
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
	node   message
	inputs []string // of the node

	dir             fs.FS
	opset           int
	stored          map[string]message // initializers
	constants       map[string]*constant
	tensors         map[string]tensor
	weights         map[layers.Layer][][]float32 // to set once the model is built
	names           map[string]int
	elements, limit int
	err             error
}

// A tensor is a value that depends on the inputs.
type tensor struct {
	layers.Tensor
	shape    []int // of a sample, as ONNX has it
	last     bool  // the first axis is stored last
	positive bool  // no element is negative
	// image is the tensor with channels last that this one flattens, or nil. A
	// dense layer reads that, and reorders its weights.
	image *tensor
	form  form // if it is a simple one of another tensor, stored alike
}

func (r *reader) fail(format string, args ...any) { r.err = cmp.Or(r.err, fmt.Errorf(format, args...)) }

// unique returns a name that Keras allows and no other layer has.
func (r *reader) unique(name string) string {
	name = strings.ReplaceAll(cmp.Or(strings.Trim(name, "/"), "layer"), "/", "_")
	for r.names[name]++; r.names[name] > 1; r.names[name]++ {
		name = fmt.Sprint(name, "_", r.names[name])
	}
	return name
}

func (r *reader) input(v message) (*layers.InputLayer, error) {
	var shape []int
	for dim := range v.at(2, 1, 2).messages(1) {
		shape = append(shape, dim.int(1))
	}
	if typ := v.at(2, 1).int(1); typ != typeFloat && typ != 2 || len(shape) < 2 || len(shape) > maxRank || kernel.CheckShape(shape[1:]) != nil {
		return nil, fmt.Errorf("want a batch of float32 or uint8 samples of a fixed shape, got type %d and shape %v, in which 0 is open", typ, shape)
	}
	input := layers.Input(shape[1:]...)
	input.Name, r.tensors[v.text(1)] = r.unique(v.text(1)), tensor{Tensor: input, shape: shape[1:]}
	return input, nil
}

func (r *reader) output() string { return append(r.node.texts(2), "")[0] }

func (r *reader) name(i int) string {
	if i < len(r.inputs) {
		return r.inputs[i]
	}
	return ""
}

// isTensor reports whether the node's i-th input depends on the model's.
func (r *reader) isTensor(i int) bool { return r.tensors[r.name(i)].Tensor != nil }

func (r *reader) tensor(i int) tensor {
	if !r.isTensor(i) {
		r.fail("want an operand %d that depends on the model's inputs", i)
		return tensor{Tensor: layers.Input(1), shape: []int{1}}
	}
	return r.tensors[r.name(i)]
}

// constant returns the node's i-th input, which has no values if it is absent.
func (r *reader) constant(i int) *constant {
	name := r.name(i)
	if m := r.stored[name]; m != nil && r.constants[name] == nil {
		c, err := decodeTensor(m, r.dir)
		if r.constants[name] = c; err != nil {
			r.fail("tensor %q: %w", name, err)
		}
	}
	c := r.constants[name]
	if c == nil && name != "" {
		r.fail("want a constant as operand %d, got %q", i, name)
	}
	c = cmp.Or(c, new(constant))
	if r.elements += len(c.values); r.elements > r.limit {
		r.fail("the model is past the limit of %d weights for a file of its size", r.limit)
	}
	return c
}

func (r *reader) attribute(name string) message {
	for a := range r.node.messages(5) {
		if a.text(1) == name {
			return a
		}
	}
	return nil
}

func (r *reader) int(name string, byDefault int) int {
	if a := r.attribute(name); a != nil {
		return a.int(3)
	}
	return byDefault
}

func (r *reader) float(name string, byDefault float32) float32 {
	if a := r.attribute(name); a != nil {
		return encodings[typeFloat].decode(append(a.packed(2), 0, 0, 0, 0))
	}
	return byDefault
}

// list returns an attribute that later opsets make the i-th input.
func (r *reader) list(name string, i int) []int {
	if a := r.attribute(name); a != nil {
		return a.ints(8)
	}
	return r.constant(i).ints()
}

// axis turns one of ONNX's axes of a batch of the given rank into an index of a sample's shape.
func (r *reader) axis(axis, rank int) int {
	if axis < 0 {
		axis += rank + 1
	}
	if axis < 1 || axis > rank {
		r.fail("want an axis of the %d beside the batch, got %d", rank, axis)
		return 0
	}
	return axis - 1
}

// apply calls a layer, named after the node, and returns a result like x.
func (r *reader) apply(l layers.Layer, x tensor, others ...tensor) tensor {
	inputs := []layers.Tensor{x.Tensor}
	for _, other := range others {
		inputs = append(inputs, other.Tensor)
	}
	l.Common().Name = r.unique(cmp.Or(r.node.text(3), strings.ToLower(r.node.text(4))))
	return tensor{Tensor: layers.Call(l, inputs...), shape: x.shape, last: x.last}
}

// arrange calls a layer that only moves elements, and keeps the node's name free.
func (r *reader) arrange(l layers.Layer, x tensor) tensor {
	l.Common().Name = r.unique(layers.SnakeCase(layers.Class(l)))
	x.Tensor, x.image, x.form = layers.Call(l, x.Tensor), nil, form{}
	return x
}

func (r *reader) define(y tensor) {
	if err := kernel.CheckShape(y.shape); err != nil || len(y.shape) == 0 || len(y.shape) > maxRank {
		r.fail("cannot hold samples of shape %v", y.shape)
	}
	r.tensors[r.output()] = y
}

// stored returns Keras's axis for an index of x's shape.
func (x tensor) stored(axis int) int {
	if x.last {
		return (axis+len(x.shape)-1)%len(x.shape) + 1
	}
	return axis + 1
}

// permute returns the tensor whose axis i is x's order[i], stored as asked.
func (r *reader) permute(x tensor, order []int, last bool) tensor {
	y := x
	y.shape, y.last = make([]int, len(order)), last
	dims := make([]int, len(order))
	for i, axis := range order {
		y.shape[i], dims[y.stored(i)-1] = x.shape[axis], x.stored(axis)
	}
	if slices.IsSorted(dims) {
		return y
	}
	return r.arrange(&layers.Permute{Dims: dims}, y)
}

func (r *reader) layout(x tensor, last bool) tensor {
	order := make([]int, len(x.shape))
	for i := range order {
		order[i] = i
	}
	return r.permute(x, order, last)
}

func (r *reader) first(x tensor) tensor { return r.layout(x, false) }
