package kmodel

import (
	"fmt"
	"slices"

	"github.com/go-qat/qat/integer"
)

// A graph is a file before it has addresses. In its layers, an address is an
// offset into the operand's buffer.
type graph struct {
	input   *buffer
	outputs []*buffer
	nodes   []*node
}

// A node is a layer with a buffer for each of its spans.
type node struct {
	Layer
	source  *integer.Layer // that it computes or serves
	in, out []*buffer
}

// A buffer is memory that one node writes.
type buffer struct {
	producer *node
}

func newNode(source *integer.Layer, l Layer, in ...*buffer) *node {
	n := &node{Layer: l, source: source, in: in}
	_, out := l.spans()
	for range out {
		n.out = append(n.out, &buffer{n})
	}
	return n
}

// result returns the output, or the copy of it that is in main memory.
func (n *node) result() *buffer { return n.out[len(n.out)-1] }

// producedBy returns the layer that writes b, if it is a T.
func producedBy[T Layer](b *buffer) (layer T, ok bool) {
	if b.producer != nil {
		layer, ok = b.producer.Layer.(T)
	}
	return layer, ok
}

// uses counts the reads of each buffer.
func (g *graph) uses() map[*buffer]int {
	uses := map[*buffer]int{}
	for _, b := range g.outputs {
		uses[b]++
	}
	for _, n := range g.nodes {
		for _, b := range n.in {
			uses[b]++
		}
	}
	return uses
}

// allocate gives each buffer an address in its memory, where those that are
// alive together do not overlap, and returns the file.
func (g *graph) allocate() (*File, error) {
	// The tensors of two stand-in models let the engine's planner do the work.
	var main, kpu integer.Model
	tensors := map[*buffer]*integer.Tensor{g.input: {Shape: []int{0}}}
	kpu.Layers = []*integer.Layer{{Output: tensors[g.input]}}
	g.eachOperand(func(b *buffer, s span) {
		if tensors[b] == nil {
			tensors[b] = &integer.Tensor{Shape: []int{0}}
		}
		tensors[b].Shape[0] = max(tensors[b].Shape[0], s.start()+s.bytes())
	})
	step := func(m *integer.Model, in []*buffer, out *integer.Tensor) {
		l := &integer.Layer{Output: out}
		for _, b := range in {
			l.Inputs = append(l.Inputs, tensors[b])
		}
		m.Layers = append(m.Layers, l)
	}
	nothing := func() *integer.Tensor { return &integer.Tensor{Shape: []int{0}} }
	for _, n := range g.nodes {
		inMain, inKPU := nothing(), nothing()
		_, out := n.spans()
		for i, s := range out {
			if s.storage == kpuCodes {
				inKPU = tensors[n.out[i]]
			} else {
				inMain = tensors[n.out[i]]
			}
		}
		step(&main, n.in, inMain)
		step(&kpu, n.in, inKPU)
	}
	step(&main, g.outputs, nothing())

	// The runtime moves main memory eight bytes at a time.
	mainPlan, kpuPlan := main.Plan(8), kpu.Plan(lineBytes)
	if kpuPlan.Bytes > kpuLines*lineBytes {
		top := func(n *node) int { return kpuPlan.Offset[tensors[n.out[0]]] }
		worst := slices.MaxFunc(g.nodes, func(a, b *node) int { return top(a) - top(b) })
		return nil, worst.fail(fmt.Errorf("its images need %d bytes of the KPU's %d: use a smaller input or fewer channels", kpuPlan.Bytes, kpuLines*lineBytes))
	}
	f := &File{MainBytes: uint32(min(mainPlan.Bytes, maxBytes+1)), KPUStart: uint32(kpuLines - kpuPlan.Bytes/lineBytes)}
	g.eachOperand(func(b *buffer, s span) {
		if s.storage == kpuCodes {
			*s.address += f.KPUStart + uint32(kpuPlan.Offset[tensors[b]]/lineBytes)
		} else {
			*s.address += uint32(mainPlan.Offset[tensors[b]])
		}
	})
	for _, n := range g.nodes {
		f.Layers = append(f.Layers, n.Layer)
	}
	for _, b := range g.outputs {
		_, out := b.producer.spans()
		f.Outputs = append(f.Outputs, Range{*out[0].address, uint32(out[0].bytes())})
	}
	return f, nil
}

func (g *graph) eachOperand(visit func(b *buffer, s span)) {
	for _, n := range g.nodes {
		buffers := slices.Concat(n.in, n.out)
		for i, s := range slices.Concat(n.spans()) {
			visit(buffers[i], s)
		}
	}
}

func (n *node) fail(err error) error { return fmt.Errorf("layer %q: %w", n.source.Name, err) }
