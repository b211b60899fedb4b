package onnx

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/go-qat/qat/convert/onnx/internal/wire"
	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/quantizers"
)

// offset turns an int8 code into a uint8. ONNX Runtime's kernels for uint8
// activations and uint8 weights are the only ones that are exact on every x86.
const offset = 128

// A graph collects nodes. Its methods take and return the names of values.
type graph struct {
	nodes, initializers, inputs, outputs, properties []message

	scope     string                     // the layer being written
	uses      map[string]int             // how often each name was asked for
	constants map[string]string          // by their encoding
	values    map[*integer.Tensor]string // each a batch of uint8, or of int32 for wider codes
	first     string                     // the first input, which gives the batch its length
	err       error                      // why the layer is not exact

	planes    map[*integer.Tensor]string        // as fused nodes pass them
	sums      map[*integer.Tensor]*accumulators // of those that leave the rounding to others
	operators []operator                        // of those nodes
	inline    bool                              // constants are nodes, as in a function
}

func newGraph() *graph {
	return &graph{
		uses: map[string]int{}, constants: map[string]string{},
		values: map[*integer.Tensor]string{}, planes: map[*integer.Tensor]string{},
		sums: map[*integer.Tensor]*accumulators{},
	}
}

// unique reserves a name, numbering it if it is taken.
func (g *graph) unique(wanted string) string {
	wanted = wire.ValidText(wanted)
	name := wanted
	for g.uses[name] > 0 {
		name = fmt.Sprint(wanted, "_", g.uses[wanted])
		g.uses[wanted]++
	}
	g.uses[name]++
	return name
}

func (g *graph) node(op string, attributes []message, inputs ...string) string {
	output := g.unique(g.scope + "/" + op)
	g.nodes = append(g.nodes, nodeProto(op, output, inputs, attributes))
	return output
}

func (g *graph) op(op string, inputs ...string) string { return g.node(op, nil, inputs...) }

func (g *graph) cast(x string, to wire.DataType) string {
	return g.node("Cast", []message{intAttribute("to", int(to))}, x)
}

func (g *graph) transpose(x string, order ...int) string {
	return g.node("Transpose", []message{intsAttribute("perm", order...)}, x)
}

// reshape gives x a shape, in which -1 takes up the rest.
func (g *graph) reshape(x string, shape ...int) string {
	return g.op("Reshape", x, g.list(shape...))
}

func (g *graph) constant(e wire.DataType, shape []int, values any) string {
	tensor := tensorProto(e, shape, values)
	name, ok := g.constants[string(tensor)]
	if !ok && g.inline {
		name = g.node("Constant", []message{tensorAttribute("value", tensor)})
		g.constants[string(tensor)] = name
	} else if !ok {
		name = g.unique(g.scope + "/constant")
		g.constants[string(tensor)] = name
		g.initializers = append(g.initializers, tensor.AddText(wire.TensorName, name))
	}
	return name
}

type whole interface {
	int | int8 | int16 | int32 | int64 | uint8
}

func convert[To, From whole](values []From, plus To) []To {
	converted := make([]To, len(values))
	for i, v := range values {
		converted[i] = To(v) + plus
	}
	return converted
}

// integers returns an int32 or int64 constant that broadcasts along the last
// axis: a vector, or a scalar if all values are equal.
func (g *graph) integers(e wire.DataType, values ...int64) string {
	shape := []int{len(values)}
	if slices.Min(values) == slices.Max(values) {
		shape, values = nil, values[:1]
	}
	if e == wire.Int32 {
		return g.constant(e, shape, convert[int32](values, 0))
	}
	return g.constant(e, shape, values)
}

// list returns a vector of sizes or indices.
func (g *graph) list(values ...int) string {
	return g.constant(wire.Int64, []int{len(values)}, convert[int64](values, 0))
}

func (g *graph) float(v float32) string { return g.constant(wire.Float, nil, v) }
func (g *graph) code(c int32) string    { return g.constant(wire.Uint8, nil, uint8(c+offset)) }

// operand returns the codes of t. A constant comes as a batch of one.
func (g *graph) operand(t *integer.Tensor) string {
	if t.Constant != nil && t.Type != integer.Int8 {
		return g.constant(wire.Int32, batchOf(1, t.Shape), t.Constant)
	}
	if t.Constant != nil {
		return g.constant(wire.Uint8, batchOf(1, t.Shape), convert[uint8](t.Constant, offset))
	}
	g.unplane(t)
	return g.values[t]
}

// value returns the codes of t for the whole batch.
func (g *graph) value(t *integer.Tensor) string {
	g.unplane(t)
	if g.values[t] == "" {
		batch := g.op("Gather", g.op("Shape", g.first), g.list(0))
		shape := g.node("Concat", []message{intAttribute("axis", 0)}, batch, g.list(t.Shape...))
		g.values[t] = g.op("Expand", g.operand(t), shape)
	}
	return g.values[t]
}

// operands returns the inputs of a layer that broadcasts.
func (g *graph) operands(l *integer.Layer) (a, b string) {
	if l.Inputs[1].Constant != nil {
		return g.value(l.Inputs[0]), g.operand(l.Inputs[1])
	}
	return g.operand(l.Inputs[0]), g.value(l.Inputs[1])
}

func batchOf(n int, sample []int) []int { return append([]int{n}, sample...) }

// clamp limits uint8 codes to a format's.
func (g *graph) clamp(x string, f quantizers.Format) string {
	if f.Min == -offset && f.Max == offset-1 {
		return x
	}
	return g.op("Clip", x, g.code(f.Min), g.code(f.Max))
}

// edge names an input or an output, and records what its codes stand for.
func (g *graph) edge(t *integer.Tensor, fallback string) string {
	name := g.unique(cmp.Or(t.Name, fallback))
	scale := fmt.Sprint(t.Scale)
	if t.Scales != nil {
		scale = strings.Trim(fmt.Sprint(t.Scales), "[]")
	}
	zero := fmt.Sprint(t.PortFormat().Zero)
	g.properties = append(g.properties, property(name+".scale", scale), property(name+".zero_point", zero))
	return name
}
