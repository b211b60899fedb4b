package layers

import (
	"maps"
)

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

// node rewrites one call, and records the tensors of its results and of their masks.
func (w *rewrittenNetwork) node(old *Node, c *maskedCall) {
	node := &Node{
		Layer: old.Layer, Inputs: w.tensors(old.Inputs[:len(c.in)]),
		Args: old.Args, Keywords: maps.Clone(old.Keywords),
	}
	delete(node.Keywords, "mask")
	for i, v := range c.results {
		w.results[old] = append(w.results[old], node.Output(i))
		if w.masks[v] == nil {
			w.masks[v] = node.Output(i) // a mask that the model makes itself
		}
	}
	w.handMasks(node, c)
	mask := c.out[0]
	if mask != nil && w.masks[mask] == nil {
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
			_, separate := node.Layer.(Positional)
			if !separate && len(node.Args) > 1 {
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
		rank := len(c.results[0].Shape)
		if l.Axis != -1 && l.Axis != rank {
			for i, mask := range c.in {
				masks = append(masks, w.masks[mask])
				if mask == nil {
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
