package tflite

import (
	"slices"

	"github.com/go-qat/qat/convert/tflite/internal/dataflow"
	"github.com/go-qat/qat/convert/tflite/internal/schema"
	"github.com/go-qat/qat/quantizers"
)

// Unless it is told otherwise, the converter leaves variables in float32, and with them the operators
// that join and cut their buffers. This file quantizes before those instead, which gives the same codes.

// moves are the operators that only move the elements of their first input, or of all for a concatenation.
var moves = []schema.Builtin{
	schema.Concatenation, schema.Reshape, schema.Squeeze, schema.ExpandDims, schema.Transpose,
	schema.Slice, schema.StridedSlice,
}

// A hoisting rewrites a graph so that each QUANTIZE comes before the moves that lead to it.
type hoisting struct {
	*reader
	graph  *dataflow.Graph
	movers map[*dataflow.Value]*dataflow.Node // of float32
	codes  map[quantization]*dataflow.Value
}

// A quantization is a float32 value, and the format that it is to have.
type quantization struct {
	value  *dataflow.Value
	typ    schema.Type
	format quantizers.Format
}

// quantizeVariables has each float32 variable keep the codes that its next read is quantized to.
func (r *reader) quantizeVariables(g *dataflow.Graph) {
	isFloat := func(s dataflow.State) bool { return s.Input.Type == schema.Float32 }
	if !slices.ContainsFunc(g.States, isFloat) {
		return
	}
	h := &hoisting{r, g, map[*dataflow.Value]*dataflow.Node{}, map[quantization]*dataflow.Value{}}
	nodes := g.Nodes
	g.Nodes = nil
	for _, n := range nodes {
		switch y := n.Outputs[0]; {
		case !bare(n):
		case slices.Contains(moves, n.Op) && y.Type == schema.Float32:
			h.movers[y] = n
		case n.Op == schema.Quantize && h.movers[n.Inputs[0]] != nil:
			codes := h.quantized(n.Inputs[0], y)
			n = &dataflow.Node{Op: schema.Reshape, Inputs: []*dataflow.Value{codes}, Outputs: n.Outputs}
		}
		g.Nodes = append(g.Nodes, n)
	}
	for i, s := range g.States {
		codes := r.codesOf(s.Input, g)
		if codes != s.Input {
			g.States[i].Output = h.quantized(s.Output, codes)
		}
	}
}

// quantized adds the nodes that give v the format of like, and returns their result.
func (h *hoisting) quantized(v, like *dataflow.Value) *dataflow.Value {
	key := quantization{v, like.Type, h.describe(like).Format}
	if y, ok := h.codes[key]; ok {
		return y
	}
	y := &dataflow.Value{Name: v.Name, Shape: v.Shape, Type: like.Type, Quantization: like.Quantization}
	h.codes[key] = y
	n := dataflow.Node{Op: schema.Quantize, Inputs: []*dataflow.Value{v}}
	if mover, ok := h.movers[v]; ok && h.spend(512+8*len(mover.Inputs)) {
		n = *mover
		n.Inputs = slices.Clone(n.Inputs)
		for i, x := range n.Inputs {
			if i == 0 || n.Op == schema.Concatenation {
				n.Inputs[i] = h.quantized(x, like)
			}
		}
	}
	n.Outputs = []*dataflow.Value{y}
	h.graph.Nodes = append(h.graph.Nodes, &n)
	return y
}
