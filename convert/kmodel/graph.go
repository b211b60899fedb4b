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
	sizes := map[*buffer]int{}
	g.eachOperand(func(b *buffer, s span) { sizes[b] = max(sizes[b], s.start()+s.bytes()) })
	lines, start, err := g.placeInKPU(sizes)
	if err != nil {
		return nil, err
	}
	offsets, size := g.placeInMain(sizes)
	f := &File{MainBytes: uint32(min(size, maxBytes+1)), KPUStart: uint32(start)}
	g.eachOperand(func(b *buffer, s span) {
		if s.storage == kpuCodes {
			*s.address += uint32(lines[b])
		} else {
			*s.address += uint32(offsets[b])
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

// placeInKPU returns the line of each image, and the first in use. Only a pass's
// input and output are alive together, so they lie at opposite ends.
func (g *graph) placeInKPU(sizes map[*buffer]int) (lines map[*buffer]int, start int, err error) {
	lines, start = map[*buffer]int{}, kpuLines
	atTop := map[*buffer]bool{}
	for _, n := range g.nodes {
		if _, ok := n.Layer.(*Conv); ok {
			need := sizes[n.in[0]] + sizes[n.out[0]]
			if need > kpuBytes {
				return nil, 0, n.fail(fmt.Errorf("its images need %d bytes of the KPU's %d: "+
					"use a smaller input or fewer channels", need, kpuBytes))
			}
			start = min(start, kpuLines-need/lineBytes)
			atTop[n.out[0]] = !atTop[n.in[0]]
		}
	}
	for b, size := range sizes {
		lines[b] = start
		if atTop[b] {
			lines[b] = kpuLines - size/lineBytes
		}
	}
	return lines, start, nil
}

// placeInMain returns the offset of each buffer in main memory, and its size.
// The tensors of a stand-in model let the engine's planner do the work.
func (g *graph) placeInMain(sizes map[*buffer]int) (offsets map[*buffer]int, size int) {
	var m integer.Model
	tensors := map[*buffer]*integer.Tensor{}
	step := func(in []*buffer, bytes int) *integer.Tensor {
		l := &integer.Layer{Output: &integer.Tensor{Shape: []int{bytes}}}
		for _, b := range in {
			if tensors[b] != nil {
				l.Inputs = append(l.Inputs, tensors[b])
			}
		}
		m.Layers = append(m.Layers, l)
		return l.Output
	}
	for _, n := range g.nodes {
		_, out := n.spans()
		if out[len(out)-1].storage == kpuCodes {
			step(n.in, 0)
		} else {
			tensors[n.result()] = step(n.in, sizes[n.result()])
		}
	}
	step(g.outputs, 0)
	plan := m.PlanMemory(8) // the runtime moves eight bytes at a time
	offsets = map[*buffer]int{}
	for b, t := range tensors {
		offsets[b] = plan.Offset[t]
	}
	return offsets, plan.Bytes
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
