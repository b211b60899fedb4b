package cpu

import (
	"fmt"
	"math"
	"sync"

	"github.com/go-qat/qat/internal/graph"
	"github.com/go-qat/qat/internal/kernel"
	"github.com/go-qat/qat/internal/parallel"
)

func differsRoutine(d graph.Differs, s *stage) routine {
	return routine{
		forward: func(c *call) {
			value, tolerance := d.Value, float32(0)
			if !s.Float && s.source.Output.Indices == 0 {
				f := s.inputFormat()
				value, tolerance = f.Dequantize(f.Quantize(value)), f.Scale/2
			}
			for i, x := range c.x[0] {
				c.y[i] = 1
				if math.Abs(float64(x-value)) <= float64(tolerance) {
					c.y[i] = 0
				}
			}
		},
		backward: func(c *call) { clear(c.dx[0]) },
	}
}

// A gatherOperator copies rows, and adds up their gradients.
type gatherOperator struct {
	*stage
	graph.Gather
	dTable      []float32
	indices, dz []float32  // of one sample
	mu          sync.Mutex // guards the program's failure
}

func newGatherOperator(e graph.Gather, s *stage) operator {
	s.divide(1, max(chunkElements/s.block.Out.Size(), 1), maxWorkers)
	o := &gatherOperator{stage: s, Gather: e, dTable: s.learn(s.block.Name(), e.Table)}
	s.learns = o.dTable != nil
	if s.learns {
		o.indices, o.dz = s.floats(s.block.In[0].Size()), s.floats(s.block.Out.Size())
	}
	return o
}

func (*gatherOperator) prepare(*parallel.Scratch) {}
func (*gatherOperator) finish(*parallel.Scratch)  {}

// row truncates an index as Keras does, and returns its row of a table.
func (o *gatherOperator) row(table []float32, index float32) []float32 {
	return table[min(max(int(index), 0), o.Rows()-1)*o.Width:][:o.Width]
}

func (o *gatherOperator) forward(z []float32, c chunk, s *parallel.Scratch) {
	size, rows := o.block.In[0].Size(), float32(o.Rows())
	for i, index := range o.in[0].read(c.lo*size, c.hi*size, s) {
		if !(index > -1 && index < rows) {
			o.mu.Lock()
			o.failure = fmt.Errorf("layer %q: want indices from 0 to %.0f, got %v", o.block.Name(), rows-1, index)
			o.mu.Unlock()
		}
		copy(z[i*o.Width:], o.row(o.Table.Data, index))
	}
}

func (o *gatherOperator) backward(_ []float32, c chunk, s *parallel.Scratch) {
	size := o.block.In[0].Size()
	o.dx[0].writeZeros(c.lo*size, c.hi*size, c.worker, s)
}

// reduce finds the table's gradient on one thread, since any sample may read any row.
func (o *gatherOperator) reduce() {
	if o.dTable == nil {
		return
	}
	clear(o.dTable)
	for sample := range o.rows {
		o.in[0].readInto(o.indices, sample*len(o.indices))
		o.rawGradient(o.dz, sample*len(o.dz))
		for i, index := range o.indices {
			row := o.row(o.dTable, index)
			kernel.Add(row, row, o.dz[i*o.Width:])
		}
	}
}
