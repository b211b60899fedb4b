package dataflow

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/go-qat/qat/convert/tflite/internal/schema"
)

// Load parses a file whose shapes are all taken as it stores them.
func Load(data []byte) (*Graph, error) { return load(data, nil, false) }

// LoadFloat is [Load] for a reader that can compute shapes, and so keeps the nodes
// that [Node.Infer] needs. If there are outputs, they name the tensors to end at.
func LoadFloat(data []byte, outputs []string) (*Graph, error) { return load(data, outputs, true) }

// tensorName leaves out the other layers that the converter has fused into a tensor.
func tensorName(t schema.Tensor) string {
	name, _, _ := strings.Cut(t.Name, ";")
	return name
}

// find returns the tensors of the main graph with some names, which may be those of a signature.
func find(file *schema.Model, names []string) (indices []int32, err error) {
	tensors, known := file.Graphs[0].Tensors, map[string]int32{}
	for _, op := range file.Graphs[0].Operators {
		for _, i := range op.Outputs {
			known[tensorName(tensors[i])] = i
		}
	}
	for _, s := range file.Signatures {
		for _, port := range s.Outputs {
			if s.Graph == 0 && port.Tensor >= 0 && int(port.Tensor) < len(tensors) {
				known[port.Name] = port.Tensor
			}
		}
	}
	for _, name := range names {
		i, ok := known[name]
		if !ok {
			return nil, fmt.Errorf("want outputs that its operators compute, got %q", name)
		}
		indices = append(indices, i)
	}
	return indices, nil
}

func load(data []byte, outputs []string, keepShapes bool) (*Graph, error) {
	file, err := schema.Decode(data)
	if err != nil {
		return nil, err
	}
	main := file.Graphs[0]
	if len(outputs) > 0 {
		if main.Outputs, err = find(file, outputs); err != nil {
			return nil, err
		}
	}
	operators, kept, err := withoutVariables(file)
	if err != nil {
		return nil, err
	}
	l := &loader{file: file, keepShapes: keepShapes, loaded: map[int32]bool{}}
	return l.load(main, operators, kept)
}

// A loader turns the graphs of a file into those of this package.
type loader struct {
	file       *schema.Model
	keepShapes bool
	inLoop     bool
	loaded     map[int32]bool // the graphs of loops
}

func (l *loader) load(main schema.Graph, operators []schema.Operator, kept []*variable) (_ *Graph, err error) {
	file, values := l.file, make([]*Value, len(main.Tensors))
	value := func(i int32) *Value {
		if i >= 0 && values[i] == nil {
			var failure error
			values[i], failure = newValue(main.Tensors[i], file.Buffers[main.Tensors[i].Buffer].Data)
			err = cmp.Or(err, failure)
		}
		if i < 0 {
			return nil
		}
		return values[i]
	}
	all := func(indices []int32) (found []*Value) {
		for _, i := range indices {
			found = append(found, value(i))
		}
		return found
	}
	g := &Graph{Name: main.Name, Description: file.Description, Inputs: all(main.Inputs), Outputs: all(main.Outputs)}
	for _, v := range kept {
		s := State{v.name, value(v.read), value(v.latest), v.initial}
		g.States, err = append(g.States, s), cmp.Or(err, s.check())
	}
	for _, op := range slices.Backward(operators) {
		// So far values holds just what later operators need.
		if !slices.ContainsFunc(op.Outputs, func(i int32) bool { return values[i] != nil }) {
			continue
		}
		last := op.Outputs[len(op.Outputs)-1]
		if builtin(file, op) == schema.SplitV && values[last] == nil && slices.Contains(main.Tensors[last].Shape, 0) {
			op.Outputs = op.Outputs[:len(op.Outputs)-1] // an empty rest, as in a GRU of Keras 2
		}
		n := &Node{
			Op: builtin(file, op), Custom: file.Codes[op.Code].Custom, Options: op.Options,
			CustomOptions: op.CustomOptions, Outputs: all(op.Outputs),
		}
		if i, ok := shapeInputs[n.Op]; ok && i < len(op.Inputs) {
			operand := op.Inputs[i]
			if operand >= 0 && len(file.Buffers[main.Tensors[operand].Buffer].Data) > 0 {
				n.stated = value(operand)
			} else {
				n.computed = operand >= 0
				if l.keepShapes && n.Outputs[0].Loose() {
					n.stated = value(operand)
				}
			}
			op.Inputs = slices.Delete(op.Inputs, i, i+1)
		}
		n.Inputs = all(op.Inputs)
		if n.Op == schema.While && l.keepShapes && err == nil {
			err = l.loadLoop(n)
		}
		g.Nodes = append(g.Nodes, n)
	}
	slices.Reverse(g.Nodes)
	err = cmp.Or(err, g.checkStates())
	for _, s := range file.Signatures {
		for _, port := range slices.Concat(s.Outputs, s.Inputs) {
			i := int(port.Tensor)
			if s.Graph == 0 && !l.inLoop && i >= 0 && i < len(values) && values[i] != nil {
				values[i].Name = port.Name
			}
		}
	}
	return g, err
}

// shapeInputs gives the operand that only states the output's shape. Nodes
// come without it.
var shapeInputs = map[schema.Builtin]int{
	schema.Reshape: 1, schema.ExpandDims: 1, schema.Tile: 1, schema.ResizeNearestNeighbor: 1, schema.ResizeBilinear: 1,
	schema.SplitV: 1, schema.TransposeConv: 0, schema.Fill: 0,
}

var typeBits = map[schema.Type]int{
	schema.Int4: 4, schema.Bool: 8, schema.Int8: 8, schema.Uint8: 8, schema.Int16: 16, schema.Float16: 16,
	schema.Int32: 32, schema.Float32: 32, schema.Int64: 64,
}

func newValue(t schema.Tensor, data []byte) (*Value, error) {
	name := tensorName(t)
	v := &Value{Name: name, Type: t.Type, Variable: t.Variable, Quantization: t.Quantization, signature: t.Signature}
	v.open = len(t.Signature) > 1 && slices.Contains(t.Signature[1:], -1)
	size := 1
	for _, n := range t.Shape {
		if n < 1 || n > maxLength || int(n) > maxElements/size || len(t.Shape) > maxRank {
			return v, fmt.Errorf("tensor %q: want at most %d axes of 1 to %d positions and %d elements, got shape %v",
				name, maxRank, maxLength, maxElements, t.Shape[:min(len(t.Shape), 2*maxRank)])
		}
		v.Shape, size = append(v.Shape, int(n)), size*int(n)
	}
	switch want := (size*typeBits[t.Type] + 7) / 8; {
	case t.Details != 0:
		return v, fmt.Errorf("tensor %q is quantized by blocks", name)
	case t.Sparsity.Levels != nil:
		dense, err := densify(t.Sparsity, v.Shape, data, typeBits[t.Type]/8)
		if err != nil {
			return v, fmt.Errorf("tensor %q: %w", name, err)
		}
		v.Data = dense
	case len(data) > 0 && len(data) < want:
		return v, fmt.Errorf("tensor %q: want %d bytes, got %d", name, want, len(data))
	case len(data) > 0:
		v.Data = data[:want]
	}
	return v, nil
}
