package graph

import (
	"slices"

	"gorgonia.org/gorgonia"
)

// A machine runs every node of a graph. Gorgonia's tape machine is one.
type machine interface {
	RunAll() error
	Reset()
}

// tapeNodes is the size of the largest graph that gets a tape machine, which
// takes time quadratic in the nodes to compile.
const tapeNodes = 1000

func newMachine(g *gorgonia.ExprGraph) (machine, error) {
	if len(g.AllNodes()) <= tapeNodes {
		return gorgonia.NewTapeMachine(g), nil
	}
	return newWalk(g)
}

// A walk runs the nodes in the order that a tape machine would, without its
// registers, which a program's ops do not use.
type walk []*visit

type visit struct {
	op       gorgonia.Op // nil for a leaf
	children []*visit
	operands []gorgonia.Value
	value    gorgonia.Value
}

func newWalk(g *gorgonia.ExprGraph) (w walk, err error) {
	nodes, err := gorgonia.Sort(g)
	visits := map[int64]*visit{}
	for _, n := range slices.Backward(nodes) {
		v := &visit{op: n.Op(), value: n.Value()}
		for children := g.From(n.ID()); children.Next(); {
			v.children = append(v.children, visits[children.Node().ID()])
		}
		v.operands, visits[n.ID()], w = make([]gorgonia.Value, len(v.children)), v, append(w, v)
	}
	return w, err
}

func (w walk) RunAll() (err error) {
	for _, v := range w {
		if v.op == nil {
			continue
		}
		for i, child := range v.children {
			v.operands[i] = child.value
		}
		if v.value, err = v.op.Do(v.operands...); err != nil {
			return err
		}
	}
	return nil
}

func (walk) Reset() {}
