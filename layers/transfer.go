package layers

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-qat/qat/quantizers"
)

// Cut returns a copy of a float model that ends at the named layer, which may be in a nested model.
// The copy has no loss, optimizer or history, and only the inputs that it needs.
func (m *Model) Cut(name string) (*Model, error) {
	clone, err := m.editable()
	if err != nil {
		return nil, err
	}
	end, err := clone.resultOf(name)
	if err != nil {
		return nil, err
	}
	if err := clone.endAt(end); err != nil {
		return nil, err
	}
	return Build(clone.network, BuildOptions{Notes: m.built.options.Notes})
}

// editable returns a copy whose network may be changed and built again.
func (m *Model) editable() (*Model, error) {
	if m.quantization != nil {
		return nil, errors.New("a quantized model cannot be cut: cut the float model that it was made from")
	}
	return m.rebuild(false)
}

// resultOf returns the result of the named layer, which must be called once.
func (m *Model) resultOf(name string) (Tensor, error) {
	l := m.Layer(name)
	if l == nil {
		return nil, fmt.Errorf("no layer %q to cut at; %s", name, m.layerHint())
	}
	var calls []Tensor
	for _, node := range allNodes(m.network) {
		if node.Layer.Common() == l.Common() {
			calls = append(calls, node)
		}
	}
	if len(calls) != 1 {
		return nil, fmt.Errorf("want a layer that is called once to cut at, got %q, which is called %d times",
			name, len(calls))
	}
	return calls[0], nil
}

// allNodes returns the calls in a built network, with those of a nested one before each call of it.
func allNodes(n *Network) (all []*Node) {
	nodes, _ := n.Nodes() // building has checked them
	for _, node := range nodes {
		if inner, ok := node.Layer.(*Network); ok {
			all = append(all, allNodes(inner)...)
		}
		all = append(all, node)
	}
	return all
}

// layerHint names the last layers, for an error.
func (m *Model) layerHint() string {
	const most = 8
	var names []string
	for _, node := range allNodes(m.network) {
		names = append(names, m.built.names[node.Layer.Common()])
	}
	return fmt.Sprintf("the last of the model's layers are %q", names[max(0, len(names)-most):])
}

// endAt makes t the only output of the model's network, and removes the layers and inputs that it does not need.
func (m *Model) endAt(t Tensor) error {
	n := m.network
	if err := n.endAt(t); err != nil {
		return err
	}
	nodes, err := n.Nodes()
	read := slices.Clone(n.Outputs)
	for _, node := range nodes {
		read = append(read, node.Inputs...)
	}
	for _, input := range slices.Clone(n.Inputs) {
		if !slices.ContainsFunc(read, func(t Tensor) bool { return layerOf(t).Common() == &input.Base }) {
			n.Inputs = slices.DeleteFunc(n.Inputs, func(l *InputLayer) bool { return l == input })
			n.Layers = slices.DeleteFunc(n.Layers, func(l Layer) bool { return l.Common() == &input.Base })
		}
	}
	return err
}

func layerOf(t Tensor) Layer {
	node, _ := t.Source()
	return node.Layer
}

// endAt makes t, or the call of the nested network that computes it, the only output.
func (n *Network) endAt(t Tensor) error {
	end, _ := t.Source()
	nodes, _ := n.Nodes() // building has checked them
	for _, node := range nodes {
		if inner, ok := node.Layer.(*Network); ok && slices.Contains(allNodes(inner), end) {
			if err := inner.endAt(t); err != nil {
				return err
			}
			t = node
			break
		}
	}
	n.Outputs = []Tensor{t}
	nodes, err := n.Nodes()
	n.Layers = slices.DeleteFunc(n.Layers, func(l Layer) bool {
		_, input := l.(*InputLayer)
		return !input && !slices.ContainsFunc(nodes, func(node *Node) bool { return node.Layer.Common() == l.Common() })
	})
	return err
}

// SetFrozen freezes or unfreezes the layers whose names match a pattern of [path.Match], with all
// the layers inside them. Here a star matches slashes too. It is an error if no layer matches.
func (m *Model) SetFrozen(pattern string, frozen bool) error {
	withoutSlashes := strings.NewReplacer("/", "\x00").Replace
	var matches []Layer
	Walk(m.network, func(l Layer) {
		name := m.built.names[l.Common()]
		if name != "" && quantizers.Matches(withoutSlashes(pattern), withoutSlashes(name)) {
			matches = append(matches, l)
		}
	})
	if matches == nil {
		return fmt.Errorf("no layer matches %q; %s", pattern, m.layerHint())
	}
	m.network.handDownFrozen()
	for _, l := range matches {
		Walk(l, func(l Layer) { l.Common().Frozen = frozen })
	}
	return m.UpdateFrozen()
}

// handDownFrozen freezes the layers of each frozen network in its place, so that one of them can be unfrozen.
func (n *Network) handDownFrozen() {
	Walk(n, func(l Layer) {
		if inner, ok := l.(*Network); ok && inner.Frozen {
			Walk(inner, func(l Layer) { l.Common().Frozen = true })
			inner.Frozen = false
		}
	})
}
