package cpu

import (
	"fmt"
	"math"
	"sync"

	"github.com/go-qat/qat/internal/graph"
	"github.com/go-qat/qat/internal/kernel"
	"github.com/go-qat/qat/internal/parallel"
)

func differsRoutine(d graph.Differs, s *step) routine {
	return routine{
		forward: func(c *call) {
			value, tolerance := d.Value, float32(0)
			if !s.Float && s.source.Output.Indices == 0 {
				f := s.inputFormat()
				value, tolerance = f.Dequantize(f.Quantize(value)), f.Scale/2
			}
			for i, x := range c.x[0] {
				if c.y[i] = 1; math.Abs(float64(x-value)) <= float64(tolerance) {
					c.y[i] = 0
				}
			}
		},
		backward: func(c *call) { clear(c.dx[0]) },
	}
}

// A gatherHead copies rows, and adds up their gradients.
type gatherHead struct {
	*step
	graph.Gather
	dTable []float32
	dz     []float32  // of the whole batch
	stray  sync.Mutex // guards the program's failure
}

func newGatherHead(e graph.Gather, s *step) head {
	s.divide(1, max(chunkElements/s.block.Out.Size(), 1), maxLanes)
	h := &gatherHead{step: s, Gather: e, dTable: s.learn(s.block.Name(), e.Table)}
	s.learns = h.dTable != nil
	return h
}

func (*gatherHead) prepare(*parallel.Scratch) {}
func (*gatherHead) finish(*parallel.Scratch)  {}

// row truncates an index as Keras does, and returns its row of a table.
func (h *gatherHead) row(table []float32, index float32) []float32 {
	return table[min(max(int(index), 0), h.Rows()-1)*h.Width:][:h.Width]
}

func (h *gatherHead) forward(z []float32, c chunk, s *parallel.Scratch) {
	size, rows := h.block.In[0].Size(), float32(h.Rows())
	for i, index := range h.in[0].read(c.lo*size, c.hi*size, s) {
		if !(index > -1 && index < rows) {
			h.stray.Lock()
			h.failure = fmt.Errorf("layer %q: want indices from 0 to %.0f, got %v", h.block.Name(), rows-1, index)
			h.stray.Unlock()
		}
		copy(z[i*h.Width:], h.row(h.Table.Data, index))
	}
}

func (h *gatherHead) backward(dz []float32, c chunk, _ *parallel.Scratch) {
	if c.lo == 0 {
		h.dz = dz[:h.rows*h.block.Out.Size()]
	}
}

func (h *gatherHead) reduce() {
	if h.dx[0] != nil {
		clear(h.dx[0].data)
	}
	if h.dTable == nil {
		return
	}
	clear(h.dTable)
	indices := h.memory.get(len(h.dz) / h.Width)
	h.in[0].readInto(indices[:h.rows*h.block.In[0].Size()], 0)
	for i, index := range indices {
		row := h.row(h.dTable, index)
		kernel.Add(row, row, h.dz[i*h.Width:])
	}
	h.memory.put(indices)
}
