package kmodel

import "github.com/go-qat/qat/internal/parallel"

// splitPasses divides the filters of each convolution that is too large for the KPU among several
// passes, and concatenates their results. A pool that is its only reader is split with it, so that
// main memory never holds the whole unpooled image.
func (g *graph) splitPasses() {
	uses, pooled := g.uses(), map[*node]bool{}
	for _, n := range g.nodes {
		if pool, ok := n.Layer.(*QuantizedMaxPool); ok && uses[n.in[0]] == 1 {
			conv, ok := producedBy[*Conv](n.in[0])
			pooled[n.in[0].producer] = ok && conv.To == pool.From
		}
	}
	g.rewrite(func(n *node) []*node {
		if pool, ok := n.Layer.(*QuantizedMaxPool); ok && pooled[n.in[0].producer] {
			return split(n.in[0].producer, pool)
		}
		if _, ok := n.Layer.(*Conv); ok && !pooled[n] {
			return split(n, nil)
		}
		return nil
	})
}

// split returns what replaces a convolution and any pool after it, or nil if it
// needs only one pass.
func split(n *node, pool *QuantizedMaxPool) (nodes []*node) {
	conv, loader := n.Layer.(*Conv), n.in[0].producer
	count := conv.passes()
	if count == 1 || loader == nil {
		return nil
	}
	emit := func(l Layer, in ...*buffer) *buffer {
		nodes = append(nodes, newNode(n.source, l, in...))
		return nodes[len(nodes)-1].result()
	}
	// The input is loaded anew, since other passes may have run by now.
	load := func(first int, s Shape) *buffer {
		if upload, ok := loader.Layer.(*Upload); ok {
			s.Width = upload.Width
			return emit(&Upload{Unary{In: uint32(first * s.pixels())}, s}, loader.in...)
		}
		return emit(&AddPadding{Unary{In: uint32(first)}, s.Channels}, loader.in...)
	}
	var x *buffer
	var parts gather
	for i := range count {
		lo, hi := parallel.Split(int(conv.To.Channels), count, i)
		part := conv.filters(lo, hi)
		if conv.Depthwise || i == 0 {
			x = load(lo, part.From)
		}
		y, size := emit(part, x), part.To.size()
		if pool != nil {
			p := *pool
			p.From, p.To.Channels = part.To, part.To.Channels
			y, size = emit(&p, y), p.To.size()
		}
		parts.add(y, 0, size)
	}
	emit(&QuantizedConcat{Flags: toMain, Parts: parts.parts}, parts.from...)
	return nodes
}

// passes returns the fewest passes among which the filters fit the KPU, or 1 if
// no number will do.
func (l *Conv) passes() int {
	n := int(l.To.Channels)
	for count := 1; count <= n; count++ {
		part := l.filters(0, (n+count-1)/count)
		if part.checkLimits() == nil && part.From.inKPU()+part.To.inKPU() <= kpuBytes {
			return count
		}
	}
	return 1
}

// filters returns the pass that computes the output channels from lo up to hi.
func (l *Conv) filters(lo, hi int) *Conv {
	part := *l
	part.To.Channels = uint32(hi - lo)
	if l.Depthwise {
		part.From.Channels = part.To.Channels
	}
	if l.Norms != nil {
		part.Weights, part.Norms = l.Weights[lo*l.depth():hi*l.depth()], l.Norms[lo:hi]
	}
	return &part
}
