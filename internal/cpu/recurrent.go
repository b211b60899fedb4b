package cpu

import (
	"github.com/go-qat/qat/internal/cell"
	"github.com/go-qat/qat/internal/graph"
	"github.com/go-qat/qat/internal/kernel"
	"github.com/go-qat/qat/internal/parallel"
	"github.com/go-qat/qat/internal/shapes"
)

// A recurrentOperator runs the cell's instructions at each position of a sequence.
// Each instruction's value is a
// matrix with a row for each sample of the chunk.
type recurrentOperator struct {
	*stage
	graph.Recurrent
	*cell.Equations
	length, units, width int // of the sequence, of a state, and of all gates
	firstState           int // among the inputs
	curves               map[cell.Op]*curve
	noise                dropMasks
	reaches              []float32 // of the states, as each worker has seen them

	weightFold       *graph.Fold
	weightSteps      kernel.Table[float32]
	weights, flipped []float32
	// kept has the value at each position of the instructions that gradients need.
	kept [][]float32

	project, projectBack, toKernel, toBias *kernel.Product
	dKernel, dOwnBias, dSteps              []float32
	partials                               [][]float32 // each worker's gradient of the kernel, then of the bias
}

// cellRows is the number of samples that go through the sequence together.
const cellRows = 16

func newRecurrentOperator(op graph.Recurrent, s *stage) operator {
	b := s.block
	o := &recurrentOperator{
		stage: s, Recurrent: op,
		Equations: cell.New(op.Cell, cell.Options{Masked: op.Masked, Dropout: s.Train && op.Rate > 0}),
		length:    b.In[0].Shape[0], units: b.Out.Channels(), width: b.In[0].Channels(), firstState: 1,
		curves:  map[cell.Op]*curve{cell.Gate: newCurve(op.Gate), cell.Activate: newCurve(op.Activation)},
		weights: parallel.Make[float32](len(op.Kernel.Data)),
	}
	if op.Masked {
		o.firstState++
	}
	s.divide(1, cellRows, maxWorkers)
	o.reaches = make([]float32, s.workers)
	o.noise = s.newDropMasks(op.Rate, o.units, op.Kernel.Name)
	strides := kernel.Strides{RowA: o.units, DepthA: 1, B: o.width, C: o.units}
	o.project = kernel.NewProduct(s.chunkUnits, o.units, o.units, strides)
	if !s.Float {
		o.weightFold, o.weightSteps = graph.NewFold(b), kernel.NewTable[float32](3, o.units)
	}
	o.kept = make([][]float32, len(o.Code))
	if s.Train {
		o.prepareGradient()
	}
	return o
}

func (o *recurrentOperator) prepare(*parallel.Scratch) {
	copy(o.weights, o.Kernel.Data)
	if o.weightFold != nil {
		o.weightFold.Free()
		o.weightFold.Round(o.weights)
		copy(o.weightSteps.Row(0), o.weightFold.Steps)
		o.weightSteps.Spread()
		kernel.Mix(o.weights, o.weights, o.weights, o.weightSteps)
	}
	if o.flipped != nil {
		kernel.Transpose(o.flipped, o.units, o.weights, o.width, o.units, o.width)
	}
}

// cellValues finds the instructions' values for one chunk.
type cellValues struct {
	*recurrentOperator
	chunk
	rows, size int       // size is that of one value
	spare      []float32 // for the values that are not kept
}

func (o *recurrentOperator) newCellValues(c chunk, s *parallel.Scratch) cellValues {
	size := (c.hi - c.lo) * o.units
	return cellValues{o, c, c.hi - c.lo, size, parallel.Borrow[float32](s, len(o.Code)*size)}
}

func (t *cellValues) value(at, pos int) []float32 {
	if t.kept[at] == nil {
		return t.spare[at*t.size:][:t.size]
	}
	return t.kept[at][t.lo*t.length*t.units+pos*t.size:][:t.size]
}

// result returns where a position lies in the block's result, and the stride of its
// samples, or false if it is not part of it.
func (o *recurrentOperator) result(pos int) (offset, stride int, ok bool) {
	if o.Yield == cell.Sequence {
		return pos * o.units, o.length * o.units, true
	}
	return 0, o.units, pos == o.length-1
}

func (o *recurrentOperator) forward(z []float32, c chunk, s *parallel.Scratch) {
	t := o.newCellValues(c, s)
	inputs := parallel.Borrow[float32](s, t.rows*o.width)
	var mask []float32
	if o.Masked {
		mask = o.in[1].read(c.lo*o.length, c.hi*o.length, s)
	}
	for pos := range o.length {
		for row := range t.rows {
			o.in[0].readInto(inputs[row*o.width:][:o.width], ((c.lo+row)*o.length+pos)*o.width)
		}
		for at, i := range o.Code {
			y, a, b := t.value(at, pos), t.value(i.A, pos), t.value(i.B, pos)
			switch i.Op {
			case cell.State:
				t.recall(y, i.Part, pos)
			case cell.Input:
				shapes.CopyRows(y, o.units, inputs[i.Part*o.units:], o.width, t.rows, o.units)
			case cell.Mask:
				for row := range t.rows {
					shapes.Fill(y[row*o.units:][:o.units], float32(int(mask[row*o.length+pos]+0.5)))
				}
			case cell.Noise:
				shapes.Fill(y, 1)
				for row := range t.rows {
					copy(y[row*o.units:], o.noise.draw(c.lo+row, 0))
				}
			case cell.Project:
				if o.Bias != nil {
					shapes.CopyRows(y, o.units, o.Bias.Data[i.Part*o.units:], 0, t.rows, o.units)
				}
				o.project.RunPart(t.rows, o.units, y, a, o.weights[i.Part*o.units:], o.Bias != nil, s)
			case cell.Gate, cell.Activate:
				o.curves[i.Op].apply(y, a, s)
			case cell.Complement:
				kernel.Ramp(y, a, -1, 1, graph.Unbounded.Min, graph.Unbounded.Max)
			case cell.Add:
				kernel.Add(y, a, b)
			case cell.Mul:
				kernel.Multiply(y, a, b)
			}
		}
		if o.ObserveStates != nil {
			t.recordReach(pos)
		}
		if offset, stride, ok := o.result(pos); ok {
			shapes.CopyRows(z[offset:], stride, t.value(o.Next[o.Yield.State()], pos), o.units, t.rows, o.units)
		}
	}
}

// recordReach takes the states as they are after a position.
func (t *cellValues) recordReach(pos int) {
	reach := t.reaches[t.worker]
	for _, next := range t.Next {
		for _, v := range t.value(next, pos) {
			if v > reach || -v > reach {
				reach = max(v, -v)
			}
		}
	}
	t.reaches[t.worker] = reach
}

// recall sets y to a state as it is before a position.
func (t *cellValues) recall(y []float32, state, pos int) {
	switch {
	case pos > 0:
		copy(y, t.value(t.Next[state], pos-1))
	case len(t.in) > t.firstState:
		t.in[t.firstState+state].readInto(y, t.lo*t.units)
	default:
		clear(y)
	}
}
