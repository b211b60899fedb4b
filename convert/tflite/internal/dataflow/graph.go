package dataflow

import (
	"errors"
	"fmt"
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
	States          []State
}

// A Value is a tensor. Its shape includes the batch.
type Value struct {
	Name     string
	Shape    []int
	Type     schema.Type
	Data     []byte // of a constant, and long enough for its shape
	Variable bool
	schema.Quantization

	signature []int32
	open      bool // some size beside the batch is only a placeholder
}

// A Node is an operator. Its inputs may be nil, and it has an output.
type Node struct {
	Op            schema.Builtin
	Custom        string
	CustomOptions []byte
	schema.Options
	Inputs, Outputs []*Value
	// Condition and Body are the graphs of a WHILE, for a reader of float files.
	Condition, Body *Graph

	// The operand that states the output's shape is either a constant, or computed.
	stated   *Value
	computed bool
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
