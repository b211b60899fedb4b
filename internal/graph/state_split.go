package graph

import (
	"slices"

	"github.com/go-qat/qat/internal/shapes"
)

// SplitStates replaces each state that only packs several tensors by a state for each,
// so that they need not share a format. An LSTM's output and its memory often come so.
func (g *Graph) SplitStates() {
	producers, readers := map[*Value]*Node{}, map[*Value][]*Node{}
	for _, n := range g.Nodes {
		producers[n.Out] = n
		for _, v := range n.In {
			readers[v] = append(readers[v], n)
		}
	}
	for _, v := range slices.Concat(g.Outputs, NewPlan(g).NextStates()) {
		readers[v] = append(readers[v], &Node{Op: Identity{}})
	}
	var split []State
	for _, s := range g.States {
		p := &packing{producers: producers, readers: readers, unpacks: map[*Node]int{}}
		held := p.pack(s.Out)
		if len(p.pieces) > 1 && s.Initial == nil && p.unpack(s.In, held) {
			split = append(split, p.states(g, s.In.Name)...)
		} else {
			split = append(split, s)
		}
	}
	g.States = split
}

// A packing follows the elements of some tensors into a state, and out of it again.
type packing struct {
	producers map[*Value]*Node
	readers   map[*Value][]*Node
	pieces    []*Value
	unpacks   map[*Node]int // the piece that each of these nodes gives
	steps     int
}

// An element is one of a piece.
type element struct{ piece, index int }

// A packing of more than so many steps or elements is not followed.
const mostPackingSteps, mostPacked = 1 << 10, 1 << 20

// pack returns what each element of v is, and adds the tensors that it joins to the pieces.
func (p *packing) pack(v *Value) []element {
	if v.Size() > mostPacked {
		return nil
	}
	p.steps++
	n := p.producers[v]
	if n != nil && p.steps < mostPackingSteps {
		if concat, ok := n.Op.(Concat); ok {
			var parts [][]element
			for _, x := range n.In {
				parts = append(parts, p.pack(x))
			}
			return interleave(parts, shapes.Size(v.Shape[:concat.Axis]))
		}
		if n.onlyMoves() && n.In[0].Size() == v.Size() {
			return n.moved(p.pack(n.In[0]))
		}
	}
	p.pieces = append(p.pieces, v)
	return p.elements(len(p.pieces) - 1)
}

func (p *packing) elements(piece int) []element {
	all := make([]element, p.pieces[piece].Size())
	for i := range all {
		all[i] = element{piece, i}
	}
	return all
}

// interleave joins tensors that each have so many rows, row by row.
func interleave(parts [][]element, rows int) (joined []element) {
	for row := range rows {
		for _, part := range parts {
			n := len(part) / rows
			joined = append(joined, part[row*n:][:n]...)
		}
	}
	return joined
}

// unpack reports whether all that reads v, which holds these elements, comes to whole pieces before it computes.
func (p *packing) unpack(v *Value, held []element) bool {
	for _, n := range p.readers[v] {
		if !n.onlyMoves() || n.Out.Size() > mostPacked {
			return false
		}
		moved := n.moved(held)
		if slices.Equal(moved, p.elements(moved[0].piece)) {
			p.unpacks[n] = moved[0].piece
		} else if !p.unpack(n.Out, moved) {
			return false
		}
	}
	return true
}

// states returns one for each piece, and has the nodes that unpacked it read that.
func (p *packing) states(g *Graph, name string) (all []State) {
	for _, piece := range p.pieces {
		all = append(all, State{In: &Value{g.unique(name), piece.Shape}, Out: piece})
	}
	for n, piece := range p.unpacks {
		n.Op, n.In = Reshape{Shape: n.Out.Shape}, []*Value{all[piece].In}
	}
	return all
}

// onlyMoves reports whether each element of the node's result is one of its input.
func (n *Node) onlyMoves() bool {
	_, reshapes := n.Op.(Reshape)
	move, moves := n.Op.(Move)
	_, pads := move.Layout.(shapes.Pad)
	return reshapes || moves && !pads
}

// moved applies a node that only moves elements.
func (n *Node) moved(in []element) []element {
	move, ok := n.Op.(Move)
	if !ok {
		return in
	}
	out := make([]element, n.Out.Size())
	shapes.Move(out, in, move.Moves(n.In[0].Shape), element{})
	return out
}
