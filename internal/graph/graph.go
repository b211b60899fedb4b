package graph

import (
	"errors"
	"fmt"

	"github.com/go-qat/qat/internal/shapes"
)

// A Graph is a list of nodes, each after those that it reads. It is built by
// calling Input and Apply, and keeps the first error, so that a layer can emit
// several ops and leave the check to its caller.
type Graph struct {
	Inputs, Outputs []*Value
	Nodes           []*Node
	States          []State
	// Precise has the values inside a spelled-out cell, which by default get 16 bits as they would in a [Recurrent].
	Precise []*Value
	// Layer names the layer that is emitting, for nodes and for errors.
	Layer string

	err   error
	names map[string]int
}

// A Value is a tensor that flows between nodes.
type Value struct {
	Name  string // unique in its graph
	Shape []int
}

// Size returns the number of elements in one sample.
func (v *Value) Size() int { return shapes.Size(v.Shape) }

// Channels returns the length of the last axis.
func (v *Value) Channels() int { return v.Shape[len(v.Shape)-1] }

// A Node applies an op.
type Node struct {
	Layer string
	Op    Op
	In    []*Value
	Out   *Value
}

// A Param is a weight. Nodes that share a weight share its Param.
type Param struct {
	Name  string
	Shape []int
	Data  []float32
	// Frozen keeps training from changing it.
	Frozen bool
	// L1 and L2 weigh the penalties Σ|w| and Σw² that are added to the loss.
	L1, L2 float32
}

// An Op is one of the closed set in this package. A new one must do what no
// composition of the others can: op boundaries decide where rounding happens.
type Op interface {
	Role() Role
	shape(in [][]int) ([]int, error)
}

// A Role says how an op is quantized.
type Role int

const (
	// Weighted ops have a weight quantizer, and rescale each output channel.
	Weighted Role = iota
	// Rescaling ops are linear in each channel, and reach any output scale.
	Rescaling
	// Combining ops add or multiply, at an output scale that the target adjusts.
	Combining
	// Lookup ops map codes to codes through a table.
	Lookup
	// Wide ops work in wider integers of their own, and reach any output scale.
	Wide
	// Preserving ops need aligned inputs, and pass their format on.
	Preserving
)

// Input adds an input.
func (g *Graph) Input(shape ...int) *Value {
	v := g.value(shape, nil)
	g.Inputs = append(g.Inputs, v)
	return v
}

// Apply adds a node and returns its result. After an error it adds nothing, and
// returns a value of shape (1).
func (g *Graph) Apply(op Op, in ...*Value) *Value {
	out := g.value(op.shape(ShapesOf(in)))
	if g.err == nil {
		g.Nodes = append(g.Nodes, &Node{g.Layer, op, in, out})
	}
	return out
}

func (g *Graph) value(shape []int, err error) *Value {
	if err == nil && len(shape) == 0 {
		err = errors.New("want at least one axis beside the batch")
	}
	if err == nil {
		err = shapes.Check(shape)
	}
	if err != nil {
		return g.Errorf("%w", err)
	}
	if g.err != nil {
		return &Value{Shape: []int{1}}
	}
	return &Value{g.unique(g.Layer), shape}
}

func (g *Graph) unique(name string) string {
	if g.names == nil {
		g.names = map[string]int{}
	}
	g.names[name]++
	if g.names[name] > 1 {
		return g.unique(fmt.Sprintf("%s:%d", name, g.names[name]))
	}
	return name
}

// Errorf fails the graph in the name of the current layer, unless it has failed
// already, and returns a value as Apply does.
func (g *Graph) Errorf(format string, args ...any) *Value {
	if g.err == nil {
		g.err = fmt.Errorf("layer %q: %w", g.Layer, fmt.Errorf(format, args...))
	}
	return &Value{Shape: []int{1}}
}

// Err returns the first error in building the graph.
func (g *Graph) Err() error { return g.err }

// ShapesOf returns the shape of each value.
func ShapesOf(values []*Value) [][]int {
	all := make([][]int, len(values))
	for i, v := range values {
		all[i] = v.Shape
	}
	return all
}
