package kmodel

import (
	"slices"
)

// optimize removes the redundant steps that lowering each layer by itself leaves behind.
func (g *graph) optimize() error {
	var err error
	g.rewrite(func(n *node) []*node {
		nodes, failure := quantizeAdd(n)
		if err == nil && failure != nil {
			err = n.fail(failure)
		}
		return nodes
	})
	g.forward(cancelQuantize)
	g.prune()
	g.poolFirst()
	g.prune()
	g.fusePools()
	g.rewrite(tableInKPU)
	g.prune()
	g.splitPasses()
	g.stayInKPU()
	g.prune()
	g.dropEntry()
	return err
}

// rewrite replaces each node by those that match returns for it, if any. Its readers then read the
// last of them.
func (g *graph) rewrite(match func(n *node) []*node) {
	var nodes []*node
	g.forward(func(n *node) *buffer {
		others := match(n)
		nodes = append(append(nodes, n), others...)
		if others == nil {
			return nil
		}
		return others[len(others)-1].result()
	})
	g.nodes = nodes
}

// forward visits the nodes in order. Where instead returns a buffer, all that
// read the node's result read that buffer.
func (g *graph) forward(instead func(n *node) *buffer) {
	moved := map[*buffer]*buffer{}
	reconnect := func(buffers []*buffer) {
		for i, b := range buffers {
			if moved[b] != nil {
				buffers[i] = moved[b]
			}
		}
	}
	for _, n := range g.nodes {
		reconnect(n.in)
		moved[n.result()] = instead(n)
	}
	reconnect(g.outputs)
}

// prune drops the nodes, and the copies to main memory, that nothing reads.
func (g *graph) prune() {
	uses := g.uses()
	var kept []*node
	for _, n := range slices.Backward(g.nodes) {
		if conv, ok := n.Layer.(*Conv); ok && uses[n.result()] == 0 {
			conv.Flags, n.out = 0, n.out[:1]
		}
		if uses[n.out[0]]+uses[n.result()] > 0 {
			kept = append(kept, n)
			continue
		}
		for _, b := range n.in {
			uses[b]--
		}
	}
	slices.Reverse(kept)
	g.nodes = kept
}

// cancelQuantize skips a quantize that undoes a dequantize.
func cancelQuantize(n *node) *buffer {
	if quantize, ok := n.Layer.(*Quantize); ok {
		if dequantize, ok := producedBy[*Dequantize](n.in[0]); ok && dequantize.Affine == quantize.Affine {
			return n.in[0].producer.in[0]
		}
	}
	return nil
}

// fusePools fuses a pool into a plain convolution of which it is the only reader.
func (g *graph) fusePools() {
	uses := g.uses()
	kinds := map[[2]uint32]Pool{{2, 2}: Max2, {4, 4}: Max4, {1, 2}: TopLeft2}
	g.forward(func(n *node) *buffer {
		p, isPool := n.Layer.(*QuantizedMaxPool)
		if !isPool || uses[n.in[0]] > 1 {
			return nil
		}
		conv, isConv := producedBy[*Conv](n.in[0])
		side, stride := p.Size[0], p.Stride[0]
		kind, known := kinds[[2]uint32{side, stride}]
		switch {
		case !isConv || !known || conv.Depthwise || conv.Pool != NoPool || conv.To != p.From:
		case p.In != 0 || p.Size[1] != side || p.Stride[1] != stride || p.Padding != [2]uint32{}:
		case !shrinks(p.From, p.To, stride):
		default:
			conv.Pool, conv.To = kind, p.To
			uses[n.in[0]] = uses[n.result()]
			return n.in[0]
		}
		return nil
	})
}

// shrinks reports whether a pool of the KPU's with that stride gives the image.
func shrinks(from, to Shape, stride uint32) bool {
	return to.Width*stride == from.Width && to.Height*stride == from.Height && min(to.Width, to.Height) >= minSide
}

// stayInKPU skips the upload of what the last convolution left in the KPU.
func (g *graph) stayInKPU() {
	var last *node
	g.forward(func(n *node) *buffer {
		switch l := n.Layer.(type) {
		case *Conv:
			last = n
		case *Upload:
			if conv, ok := producedBy[*Conv](n.in[0]); ok && n.in[0].producer == last && conv.To == l.Shape {
				return last.out[0]
			}
		}
		return nil
	})
}

// dropEntry removes the convolution that copies the input, if the next one alone reads it.
func (g *graph) dropEntry() {
	entry := g.nodes[0]
	if len(entry.out) == 1 && g.nodes[1].in[0] == entry.out[0] {
		g.input, g.nodes = entry.out[0], g.nodes[1:]
	}
}
