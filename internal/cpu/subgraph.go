package cpu

import (
	"fmt"
	"slices"

	"gorgonia.org/gorgonia"
)

// subgraphNodes is how many nodes of the forward pass fill a subgraph.
const subgraphNodes = 128

// A subgraph is the gorgonia graph of some consecutive blocks. Gorgonia builds and
// compiles a graph in time quadratic in its nodes, so a large program is a list of
// subgraphs, run forward in order and backward in reverse.
type subgraph struct {
	graph *gorgonia.ExprGraph
	// wrt has the leaves by which the graph is differentiated.
	wrt gorgonia.Nodes
	// results has the nodes where the backward pass begins, and grads their gradients.
	results gorgonia.Nodes
	grads   []gorgonia.Value

	forward, backward machine
}

// leaf adds a node for a value that is filled outside the graph.
func (g *subgraph) leaf(name string, v gorgonia.Value) *gorgonia.Node {
	unique := fmt.Sprint(len(g.graph.AllNodes()), ":", name) // gorgonia merges leaves of one name
	return gorgonia.NodeFromAny(g.graph, v, gorgonia.WithName(unique))
}

// variable adds a leaf by which the graph is differentiated.
func (g *subgraph) variable(name string, v gorgonia.Value) *gorgonia.Node {
	n := g.leaf(name, v)
	g.wrt = append(g.wrt, n)
	return n
}

// result has the backward pass begin at n, with a gradient that is filled before it runs.
func (g *subgraph) result(n *gorgonia.Node, grad gorgonia.Value) {
	if !slices.Contains(g.results, n) {
		g.results, g.grads = append(g.results, n), append(g.grads, grad)
	}
}

// compile differentiates the graph, and makes a machine for each pass. No node of
// the backward pass reads one of the forward pass: each stage keeps what it needs.
func (g *subgraph) compile() error {
	g.forward = newMachine(g.graph)
	if len(g.results) == 0 {
		g.backward = func() error { return nil }
		return nil
	}
	forwardNodes := len(g.graph.AllNodes())
	var grads gorgonia.Nodes
	for _, grad := range g.grads {
		grads = append(grads, g.leaf("gradient", grad))
	}
	if _, err := gorgonia.Backpropagate(g.results, grads, g.wrt); err != nil {
		return err
	}
	backwardNodes := slices.Clone(g.graph.AllNodes()[forwardNodes:])
	g.backward = newMachine(g.graph.Subgraph(backwardNodes...))
	return nil
}
