package dataflow

import (
	"fmt"
	"slices"

	"github.com/go-qat/qat/convert/tflite/internal/schema"
)

// loadLoop gives a WHILE its two graphs. Each takes the node's operands, and the body returns them anew.
func (l *loader) loadLoop(n *Node) (err error) {
	inner := func(index int32) (*Graph, error) {
		if index < 1 || int(index) >= len(l.file.Graphs) || l.inLoop || l.loaded[index] {
			return nil, fmt.Errorf("WHILE: want a graph of its own, with no loop in it, got graph %d", index)
		}
		l.loaded[index] = true
		own := *l
		own.inLoop = true
		g := l.file.Graphs[index]
		return own.load(g, g.Operators, nil)
	}
	if n.Condition, err = inner(n.Graph); err != nil {
		return err
	}
	if n.Body, err = inner(n.BodyGraph); err != nil {
		return err
	}
	for _, values := range [][]*Value{n.Inputs, n.Outputs, n.Condition.Inputs, n.Body.Inputs, n.Body.Outputs} {
		if len(values) != len(n.Inputs) || slices.Contains(values, nil) || len(n.Condition.Outputs) != 1 {
			return fmt.Errorf("%v %q: want graphs that take and return its %d operands",
				schema.While, n.Outputs[0].Name, len(n.Inputs))
		}
	}
	return nil
}
