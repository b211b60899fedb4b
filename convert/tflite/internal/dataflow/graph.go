package dataflow

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-qat/qat/convert/tflite/internal/schema"
	"github.com/go-qat/qat/internal/shapes"
)

// Limits on one tensor, far above those of any model for a small device.
const (
	maxRank     = 8
	maxLength   = 1 << 20
	maxElements = 1 << 27
)

// A Graph is the main graph of a file.
type Graph struct {
	Name            string
	Description     string // of the file
	Inputs, Outputs []*Value
	Nodes           []*Node // in the order that they run
}

// A Value is a tensor. Its shape includes the batch.
type Value struct {
	Name     string
	Shape    []int
	Type     schema.Type
	Data     []byte // of a constant, and long enough for its shape
	Variable bool
	schema.Quantization

	open bool // some size beside the batch is only a placeholder
}

// A Node is an operator. Its inputs may be nil, and it has an output.
type Node struct {
	Op     schema.Builtin
	Custom string
	schema.Options
	Inputs, Outputs []*Value

	// The operand that states the output's shape is either a constant, or computed.
	stated   *Value
	computed bool
}

// Load parses a file.
func Load(data []byte) (*Graph, error) {
	file, err := schema.Decode(data)
	if err != nil {
		return nil, err
	}
	main := file.Graphs[0]
	values := make([]*Value, len(main.Tensors))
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
	for _, op := range slices.Backward(main.Operators) {
		// So far values holds just what later operators need.
		if !slices.ContainsFunc(op.Outputs, func(i int32) bool { return values[i] != nil }) {
			continue
		}
		code := file.Codes[op.Code]
		n := &Node{
			Op: max(code.Builtin, schema.Builtin(code.ShortBuiltin)), Custom: code.Custom, Options: op.Options,
			Outputs: all(op.Outputs),
		}
		if i, ok := shapeInputs[n.Op]; ok && i < len(op.Inputs) {
			operand := op.Inputs[i]
			if operand >= 0 && len(file.Buffers[main.Tensors[operand].Buffer].Data) > 0 {
				n.stated = value(operand)
			} else {
				n.computed = operand >= 0
			}
			op.Inputs = slices.Delete(op.Inputs, i, i+1)
		}
		n.Inputs = all(op.Inputs)
		g.Nodes = append(g.Nodes, n)
	}
	slices.Reverse(g.Nodes)
	err = cmp.Or(err, g.checkStates())
	for _, s := range file.Signatures {
		for _, port := range slices.Concat(s.Outputs, s.Inputs) {
			i := int(port.Tensor)
			if s.Graph == 0 && i >= 0 && i < len(values) && values[i] != nil {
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
	schema.Int4: 4, schema.Int8: 8, schema.Uint8: 8, schema.Int16: 16, schema.Float16: 16,
	schema.Int32: 32, schema.Float32: 32, schema.Int64: 64,
}

func newValue(t schema.Tensor, data []byte) (*Value, error) {
	// The converter joins the names of all the layers that it has fused.
	name, _, _ := strings.Cut(t.Name, ";")
	v := &Value{Name: name, Type: t.Type, Variable: t.Variable, Quantization: t.Quantization}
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
	case t.Sparse || t.Details != 0:
		return v, fmt.Errorf("tensor %q is sparse or quantized by blocks", name)
	case len(data) > 0 && len(data) < want:
		return v, fmt.Errorf("tensor %q: want %d bytes, got %d", name, want, len(data))
	case len(data) > 0:
		v.Data = data[:want]
	}
	return v, nil
}

// Size returns the number of elements.
func (v *Value) Size() int { return shapes.Size(v.Shape) }

// Sample returns the shape without its batch of one, if it has that. The result
// has at least one axis.
func (v *Value) Sample() []int {
	switch {
	case len(v.Shape) == 0:
		return []int{1}
	case len(v.Shape) > 1 && v.Shape[0] == 1:
		return v.Shape[1:]
	}
	return v.Shape
}

// Input returns the i-th input, or nil.
func (n *Node) Input(i int) *Value {
	if i >= len(n.Inputs) {
		return nil
	}
	return n.Inputs[i]
}

// Kind returns the name of the operator.
func (n *Node) Kind() string {
	if n.Op == schema.Custom {
		return fmt.Sprintf("custom operator %q", n.Custom)
	}
	return n.Op.String()
}

// Refuse returns one error for all the nodes that have a reason against them,
// with each reason once, or nil.
func (g *Graph) Refuse(reason func(*Node) string) error {
	const listed = 20
	var lines []string
	first := map[string][]*Node{}
	for _, n := range g.Nodes {
		why := reason(n)
		if why != "" {
			first[why] = append(first[why], n)
			if len(first[why]) == 1 {
				lines = append(lines, why)
			}
		}
	}
	if len(lines) == 0 {
		return nil
	}
	lines = lines[:min(len(lines), listed)]
	for i, why := range lines {
		lines[i] = fmt.Sprintf("%s, at %q", why, first[why][0].Outputs[0].Name)
		more := len(first[why]) - 1
		if more > 0 {
			lines[i] += fmt.Sprintf(" and %d more", more)
		}
	}
	return errors.New("cannot run " + strings.Join(lines, "; "))
}
