package layers

import (
	"fmt"
	"slices"

	"github.com/go-qat/qat/internal/naming"
)

// A maskedCall records what a node's first call did with masks.
type maskedCall struct {
	in, out []*Value // the mask of each input and result, or nil
	results []*Value
	handed  bool // it was given masks as an argument
	unread  bool // it is a recurrent layer that ignored its input's mask
	// attended is the masks of an attention's query, value and key.
	attended [3]*Value

	blanked      bool // the result was set to zero at the padding
	allKeep      bool // a step is kept only if every input keeps it, and not if any does
	equalWeights bool // a query whose keys are all masked got equal weights, and not zeros
}

func (b *Builder) masksOf(values []*Value) []*Value {
	masks := make([]*Value, len(values))
	for i, v := range values {
		masks[i] = b.masks[v]
	}
	return masks
}

// ExplicitMasks returns stand-ins for the networks and layers of a model whose
// masks go by rules that Keras has since changed. With them the model computes
// the same under any rules, since each mask is made by operations and handed to
// its readers as an argument. The stand-ins share the model's layers, and are
// only for writing. There are none if today's rules give the same.
func (m *Model) ExplicitMasks() (map[Layer]Layer, error) {
	if !m.built.oldMaskRules {
		return nil, nil
	}
	r := &maskRewriter{calls: m.built.maskedCalls, standIns: map[Layer]Layer{}, nested: map[*Network]*rewrittenNetwork{}}
	r.network(m.network, make([]*Value, len(m.network.Inputs)), false)
	return r.standIns, r.err
}

// A maskRewriter makes the stand-ins of one model.
type maskRewriter struct {
	calls    map[*Node]*maskedCall
	standIns map[Layer]Layer
	nested   map[*Network]*rewrittenNetwork
	err      error
}

// A rewrittenNetwork takes the masks that it reads as further inputs, and gives
// those of its results as further outputs.
type rewrittenNetwork struct {
	*maskRewriter
	given   []*Value // the masks of its inputs
	reads   []int    // the inputs whose masks it takes
	results map[*Node][]Tensor
	masks   map[*Value]Tensor
	names   map[string]bool
}

func (r *maskRewriter) network(n *Network, given []*Value, givesMasks bool) *rewrittenNetwork {
	if w, ok := r.nested[n]; ok {
		if !slices.EqualFunc(w.given, given, func(a, b *Value) bool { return (a == nil) == (b == nil) }) {
			r.err = fmt.Errorf("layer %q is called with and without a mask, under rules that Keras no longer has", n.Name)
		}
		return w
	}
	w := &rewrittenNetwork{
		maskRewriter: r, given: given,
		results: map[*Node][]Tensor{}, masks: map[*Value]Tensor{}, names: map[string]bool{},
	}
	r.nested[n] = w
	for _, l := range n.Layers {
		w.names[l.Common().Name] = true
	}
	ports := make([]*InputLayer, len(given))
	for i, input := range n.Inputs {
		node, _ := input.Source()
		w.results[node] = []Tensor{input}
		if given[i] != nil {
			ports[i] = &InputLayer{Base: Base{Name: w.name()}, Shape: given[i].Shape, DType: "bool"}
			w.masks[given[i]] = ports[i]
		}
	}
	nodes, _ := n.Nodes() // it has been built
	for _, node := range nodes {
		w.node(node, r.calls[node])
	}

	explicit := &Network{
		Base: Base{Name: n.Name, Frozen: n.Frozen}, Inputs: slices.Clone(n.Inputs), Outputs: w.tensors(n.Outputs),
	}
	for _, t := range n.Outputs {
		mask := w.maskOf(n, t)
		if mask != nil && givesMasks {
			explicit.Outputs = append(explicit.Outputs, w.masks[mask])
		}
	}
	for i, port := range ports {
		if port != nil && needs(explicit.Outputs, port) {
			explicit.Inputs, w.reads = append(explicit.Inputs, port), append(w.reads, i)
		}
	}
	if len(w.names) > len(n.Layers) || len(explicit.Outputs) > len(n.Outputs) || w.rewired(nodes) {
		r.standIns[n] = explicit
	}
	return w
}

// rewired reports whether a call has other inputs than it had.
func (w *rewrittenNetwork) rewired(nodes []*Node) bool {
	return slices.ContainsFunc(nodes, func(node *Node) bool {
		rewritten, _ := w.results[node][0].Source()
		return len(rewritten.Inputs) != len(node.Inputs)
	})
}

// maskOf returns the mask that a tensor of n had.
func (w *rewrittenNetwork) maskOf(n *Network, t Tensor) *Value {
	node, result := t.Source()
	if input, ok := node.Layer.(*InputLayer); ok {
		return w.given[slices.Index(n.Inputs, input)]
	}
	return w.calls[node].out[result]
}

// needs reports whether some of the tensors are computed from an input.
func needs(tensors []Tensor, input *InputLayer) bool {
	seen := map[*Node]bool{}
	for queue := slices.Clone(tensors); len(queue) > 0; queue = queue[1:] {
		node, _ := queue[0].Source()
		if !seen[node] {
			seen[node], queue = true, append(queue, node.Inputs...)
		}
	}
	return seen[&input.node]
}

func (w *rewrittenNetwork) tensors(old []Tensor) (all []Tensor) {
	for _, t := range old {
		node, result := t.Source()
		all = append(all, w.results[node][result])
	}
	return all
}

// name returns a layer name that the network does not have yet.
func (w *rewrittenNetwork) name() string {
	for i := len(w.names); ; i++ {
		name := naming.Numbered("mask", i)
		if !w.names[name] {
			w.names[name] = true
			return name
		}
	}
}
