package graph

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"sync"

	"github.com/go-qat/qat/internal/kernel"
	"github.com/go-qat/qat/internal/parallel"
	"github.com/go-qat/qat/quantizers"
)

// Gather replaces each index by a row of Table, which has Width columns. Its
// output quantizer is the table's only one.
type Gather struct {
	Table *Param
	Width int
}

// Differs gives 0 for each element that equals Value, and 1 for the others. Once
// quantized, it compares codes.
type Differs struct{ Value float32 }

// Role implements [Op].
func (Gather) Role() Role { return Wide }

// Role implements [Op].
func (Differs) Role() Role { return Lookup }

// maxRows keeps every index exact in a float32.
const maxRows = 1 << 24

func (e Gather) height() int { return len(e.Table.Data) / e.Width }

func (e Gather) shape(in [][]int) ([]int, error) {
	x, err := only(in)
	if err == nil && (e.Width < 1 || e.height() > maxRows) {
		err = fmt.Errorf("want a table of at most %d rows", maxRows)
	}
	return append(slices.Clip(x), e.Width), err
}

func (Differs) shape(in [][]int) ([]int, error) { return only(in) }

func (d Differs) routine(s *step) routine {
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
	Gather
	dTable []float32
	dz     []float32  // of the whole batch
	stray  sync.Mutex // guards the program's failure
}

func (e Gather) head(s *step) head {
	s.divide(1, max(chunkElements/s.block.Out.Size(), 1), maxLanes)
	h := &gatherHead{step: s, Gather: e, dTable: s.learn(s.block.Name(), e.Table)}
	s.learns = h.dTable != nil
	return h
}

func (*gatherHead) prepare(*parallel.Scratch) {}
func (*gatherHead) finish(*parallel.Scratch)  {}

// row truncates an index as Keras does, and returns its row of a table.
func (h *gatherHead) row(table []float32, index float32) []float32 {
	return table[min(max(int(index), 0), h.height()-1)*h.Width:][:h.Width]
}

func (h *gatherHead) forward(z []float32, c chunk, s *parallel.Scratch) {
	size, rows := h.block.In[0].Size(), float32(h.height())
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

// Vocabulary returns the rows of the smallest table that v indexes, or 0 if it
// indexes none.
func (p *Plan) Vocabulary(v *Value) (rows int) {
	carries := map[*Value]bool{v: true}
	for _, b := range p.Blocks {
		carries[b.Out] = carries[b.In[0]] && b.Op.Role() == Preserving
		if g, ok := b.Op.(Gather); ok && carries[b.In[0]] {
			rows = min(cmp.Or(rows, maxRows), g.height())
		}
	}
	return rows
}

// placeIndices gives each input that an embedding reads, and all that only moves
// it, a quantizer that keeps whole numbers as they are.
func (p *Plan) placeIndices(groups map[*Value]*group) error {
	for _, b := range p.Blocks {
		if e, ok := b.Op.(Gather); ok {
			g := groups[b.In[0]].root()
			if g.quantizer == nil {
				g.quantizer = &quantizers.OutputQuantizer{Bits: 32, Step: 1, Fixed: true}
			}
			g.quantizer.Indices = max(g.quantizer.Indices, e.height())
		}
	}
	indices := func(v *Value) bool { q := groups[v].root().quantizer; return q != nil && q.Indices > 0 }
	for _, b := range p.Blocks {
		switch b.Op.(type) {
		case entry, Reshape, Move, Dropout:
		case Gather, Differs:
			if indices(b.Out) {
				return fmt.Errorf("layer %q: an embedding takes its indices from an input of the model, and cannot take them from this layer", b.Name())
			}
		default:
			if indices(b.Out) || slices.ContainsFunc(b.In, indices) {
				return fmt.Errorf("layer %q computes with the indices of an embedding, which must be an input of the model that is only sliced or reshaped", b.Name())
			}
		}
	}
	return nil
}
