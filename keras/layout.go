package keras

import (
	"cmp"
	"maps"
	"slices"

	"github.com/go-qat/qat/internal/hdf5"
	"github.com/go-qat/qat/layers"
)

// A layout gives the class and the order that a model's layers have in a file.
// Keras finds weights by those, and not by name.
type layout struct {
	class  func(layers.Layer) string
	layers func(*layers.Network) []layers.Layer
}

// configLayout is the layout of a file whose config has the layers in the model's
// order, under these classes or else their own.
func configLayout(classes map[layers.Layer]string) layout {
	return layout{
		func(l layers.Layer) string { return cmp.Or(classes[l], layers.Class(standIns(nil).stock(l))) },
		func(n *layers.Network) []layers.Layer { return n.Layers },
	}
}

// layout returns how Keras sees a model that is written with these stand-ins.
func (s standIns) layout() layout {
	return layout{
		func(l layers.Layer) string { return layers.Class(s.stock(l)) },
		func(n *layers.Network) []layers.Layer { return byDepth(s.stock(n).(*layers.Network)) },
	}
}

// isOfFirstRelease reports whether weights are from the first release of this package,
// which kept the layers in the model's order. It did not name the model, and
// unlike Keras made no group for a layer without weights.
func isOfFirstRelease(root *hdf5.Group) bool {
	if isList(root) {
		return root.Attr(writerKey) != nil && root.Attr("name") == nil
	}
	vars, empty := root.Group("vars"), 0
	groups(root, func(_ string, g *hdf5.Group) {
		if len(g.Groups)+len(g.Datasets) == 0 {
			empty++
		}
	})
	return vars != nil && vars.Attr("name") == nil && empty == 1
}

// parts returns the layers inside l.
func (f layout) parts(l layers.Layer) []layers.Part {
	n, ok := l.(*layers.Network)
	if !ok {
		return l.Common().Parts()
	}
	var parts []layers.Part
	for _, l := range f.layers(n) {
		parts = append(parts, layers.Part{Attribute: "layers", Layer: l})
	}
	return parts
}

// variables returns the weights of l and of the layers inside it.
func (f layout) variables(l layers.Layer) (all []*layers.Variable) {
	f.walkTree(l, func(_ string, _ layers.Layer, v *layers.Variable) { all = append(all, v) })
	return all
}

// byDepth returns a network's layers in the order that Keras gives them when it
// joins them: the farthest from the outputs first, and otherwise as a walk back
// from the outputs meets them.
func byDepth(n *layers.Network) []layers.Layer {
	var nodes []*layers.Node // each after those that it reads
	met, seen := map[layers.Layer]int{}, map[*layers.Node]bool{}
	var visit func(tensors []layers.Tensor)
	visit = func(tensors []layers.Tensor) {
		for _, t := range tensors {
			node, _ := t.Source()
			if !seen[node] {
				seen[node], met[node.Layer] = true, cmp.Or(met[node.Layer], len(met)+1)
				visit(operandsOf(node))
				nodes = append(nodes, node)
			}
		}
	}
	visit(n.Outputs)

	depths, nodeDepths := map[layers.Layer]int{}, map[*layers.Node]int{}
	for _, input := range n.Inputs {
		depths[input] = 0
	}
	for _, node := range slices.Backward(nodes) {
		depths[node.Layer] = max(depths[node.Layer], nodeDepths[node])
		for _, t := range node.Inputs {
			source, _ := t.Source()
			nodeDepths[source] = max(nodeDepths[source], depths[node.Layer]+1)
		}
	}
	return slices.SortedFunc(maps.Keys(depths), func(a, b layers.Layer) int {
		return cmp.Or(depths[b]-depths[a], met[a]-met[b], cmp.Compare(a.Common().Name, b.Common().Name))
	})
}

// operandsOf returns a call's inputs in the order of its arguments as they are written.
func operandsOf(node *layers.Node) (all []layers.Tensor) {
	note := func(i layers.InputIndex) any { all = append(all, node.Inputs[i]); return nil }
	args, keywords := arguments(node)
	layers.MapArguments(args, note)
	for _, key := range sortedKeys(keywords) {
		layers.MapArguments(keywords[key], note)
	}
	return all
}
