package layers

import (
	"fmt"
	"maps"
	"slices"

	"github.com/go-qat/qat/internal/naming"
)

// A maskedCall is what became of masks in a node's first call.
type maskedCall struct {
	in, out []*Value // the mask of each input and result, or nil
	results []*Value
	handed  bool // it was given masks as an argument
	unread  bool // by a recurrent layer
	// attended is the masks of an attention's query, value and key.
	attended [3]*Value
	// The rules that applied: the result's padding was made zero; a step was kept
	// only if all inputs keep it; a query that sees no key got equal weights,
	// which with dropout it no longer would.
	blanked, allKeep, equalWeights bool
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
	if !m.built.datedMasks {
		return nil, nil
	}
	r := &maskRewriter{calls: m.built.maskedCalls, standIns: map[Layer]Layer{}, nested: map[*Network]*rewrittenNetwork{}}
	r.network(m.network, make([]*Value, len(m.network.Inputs)), false)
	return r.standIns, r.err
}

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
	if w := r.nested[n]; w != nil {
		if !slices.EqualFunc(w.given, given, func(a, b *Value) bool { return (a == nil) == (b == nil) }) {
			r.err = fmt.Errorf("layer %q is called with and without a mask, under rules that Keras no longer has", n.Name)
		}
		return w
	}
	w := &rewrittenNetwork{maskRewriter: r, given: given, results: map[*Node][]Tensor{}, masks: map[*Value]Tensor{}, names: map[string]bool{}}
	r.nested[n] = w
	for _, l := range n.Layers {
		w.names[l.Common().Name] = true
	}
	ports := make([]*InputLayer, len(given))
	for i, input := range n.Inputs {
		node, _ := input.Source()
		if w.results[node] = []Tensor{input}; given[i] != nil {
			ports[i] = &InputLayer{Base: Base{Name: w.name()}, Shape: given[i].Shape, DType: "bool"}
			w.masks[given[i]] = ports[i]
		}
	}
	nodes, _ := n.Nodes() // it has been built
	for _, node := range nodes {
		w.node(node, r.calls[node])
	}

	explicit := &Network{Base: Base{Name: n.Name, Frozen: n.Frozen}, Inputs: slices.Clone(n.Inputs), Outputs: w.tensors(n.Outputs)}
	for _, t := range n.Outputs {
		if mask := w.maskOf(n, t); mask != nil && givesMasks {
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
		if node, _ := queue[0].Source(); !seen[node] {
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

func (w *rewrittenNetwork) name() string {
	for i := len(w.names); ; i++ {
		if name := naming.Numbered("mask", i); !w.names[name] {
			w.names[name] = true
			return name
		}
	}
}

// operation applies a function of keras.ops to tensors, lists of them and numbers.
func (w *rewrittenNetwork) operation(class string, settings map[string]any, operands ...any) Tensor {
	l := New("ops." + class).(*Operation)
	l.Name, l.Settings = w.name(), settings
	node := &Node{Layer: l}
	for _, operand := range operands {
		node.Args = append(node.Args, node.argument(operand))
	}
	return node
}

// argument makes the tensors in a value inputs of the node.
func (n *Node) argument(value any) any {
	switch value := value.(type) {
	case Tensor:
		n.Inputs = append(n.Inputs, value)
		return InputIndex(len(n.Inputs) - 1)
	case []Tensor:
		var list []any
		for _, t := range value {
			list = append(list, n.argument(t))
		}
		return list
	}
	return value
}

func onAxis(axis int) map[string]any { return map[string]any{"axis": axis} }

// join folds a logical operation over masks.
func (w *rewrittenNetwork) join(class string, masks []Tensor) Tensor {
	for _, mask := range masks[1:] {
		masks[0] = w.operation(class, nil, masks[0], mask)
	}
	return masks[0]
}

func (w *rewrittenNetwork) node(old *Node, c *maskedCall) {
	node := &Node{Layer: old.Layer, Inputs: w.tensors(old.Inputs[:len(c.in)]), Args: old.Args, Keywords: maps.Clone(old.Keywords)}
	delete(node.Keywords, "mask")
	for i, v := range c.results {
		w.results[old] = append(w.results[old], node.Output(i))
		if w.masks[v] == nil {
			w.masks[v] = node.Output(i) // a mask that the model makes itself
		}
	}
	w.handMasks(node, c)
	if mask := c.out[0]; mask != nil && w.masks[mask] == nil {
		w.masks[mask] = w.newMask(node, c)
	}
	y := &w.results[old][0]
	switch old.Layer.(type) {
	case *Embedding, *Masking, *Attention, *AdditiveAttention:
		if c.out[0] != nil {
			*y = w.operation("Multiply", nil, *y, 1.0) // an operation passes no mask on
		}
	}
	if c.blanked {
		column := w.operation("ExpandDims", onAxis(-1), w.masks[c.out[0]])
		*y = w.operation("Multiply", nil, *y, w.operation("Cast", map[string]any{"dtype": "float32"}, column))
	}
}

// handMasks gives a call the masks that it reads.
func (w *rewrittenNetwork) handMasks(node *Node, c *maskedCall) {
	hand := func(keyword string, mask any) {
		if node.Args == nil && len(node.Keywords) == 0 {
			for i := range node.Inputs {
				node.Args = append(node.Args, InputIndex(i))
			}
			if _, separate := node.Layer.(Positional); !separate && len(node.Args) > 1 {
				node.Args = []any{node.Args}
			}
		}
		keywords := map[string]any{}
		maps.Copy(keywords, node.Keywords)
		keywords[keyword], node.Keywords = node.argument(mask), keywords
	}
	switch l := node.Layer.(type) {
	case recurrent, *Bidirectional, *GlobalAveragePooling1D:
		if c.in[0] != nil && !c.unread {
			hand("mask", w.masks[c.in[0]])
		}
	case *Attention, *AdditiveAttention:
		if c.in[0] != nil || c.in[1] != nil {
			hand("mask", []Tensor{w.masks[c.in[0]], w.masks[c.in[1]]})
		}
	case *MultiHeadAttention:
		var masks []Tensor
		for i, mask := range c.attended {
			if mask != nil {
				masks = append(masks, w.operation("ExpandDims", onAxis(2-min(i, 1)), w.masks[mask]))
			}
		}
		if given, ok := node.Keywords["attention_mask"].(InputIndex); ok {
			masks = append(masks, node.Inputs[given])
		}
		if c.attended != [3]*Value{} {
			hand("attention_mask", w.join("LogicalAnd", masks))
		}
		if c.equalWeights {
			plain := *l
			plain.Dropout, w.standIns[l] = 0, &plain
		}
	case *TimeDistributed:
		if inner, ok := unwrap(l.Layer).(*Network); ok {
			w.network(inner, make([]*Value, len(inner.Inputs)), false)
		}
	case *Network:
		for _, i := range w.network(l, c.in, true).reads {
			node.argument(w.masks[c.in[i]])
		}
		next := len(c.out)
		for _, mask := range c.out {
			if mask != nil {
				w.masks[mask], next = node.Output(next), next+1
			}
		}
	}
}

// newMask returns the mask that a call makes for its result.
func (w *rewrittenNetwork) newMask(node *Node, c *maskedCall) Tensor {
	kept := func(x Tensor, padding float64) Tensor {
		return w.operation("Any", onAxis(-1), w.operation("NotEqual", nil, x, padding))
	}
	var masks []Tensor
	switch l := node.Layer.(type) {
	case *Embedding:
		return w.operation("NotEqual", nil, node.Inputs[0], 0.0)
	case *Masking:
		return kept(node.Inputs[0], l.MaskValue)
	case *Concatenate:
		if rank := len(c.results[0].Shape); l.Axis != -1 && l.Axis != rank {
			for i, mask := range c.in {
				if masks = append(masks, w.masks[mask]); mask == nil {
					masks[i] = w.operation("OnesLike", nil, kept(node.Inputs[i], 0))
				}
			}
			return w.operation("Concatenate", onAxis((l.Axis+rank+1)%(rank+1)), masks)
		}
	}
	for _, mask := range c.in {
		if mask != nil {
			masks = append(masks, w.masks[mask])
		}
	}
	if c.allKeep {
		return w.join("LogicalAnd", masks)
	}
	return w.join("LogicalOr", masks)
}
