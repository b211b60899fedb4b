package cpu

import (
	"github.com/go-qat/qat/internal/cell"
	"github.com/go-qat/qat/internal/graph"
	"github.com/go-qat/qat/internal/kernel"
	"github.com/go-qat/qat/internal/parallel"
	"github.com/go-qat/qat/internal/shapes"
)

// A recurrentHead interprets the cell's program. Each instruction's value is a
// matrix with a row for each sample of the chunk.
type recurrentHead struct {
	*step
	graph.Recurrent
	*cell.Program
	steps, units, width int // width is that of all gates
	firstState          int // among the inputs
	sweeps              map[cell.Op]*sweep
	noise               dropMasks

	rounder          *graph.Fold
	weightSteps      kernel.Table[float32]
	weights, flipped []float32
	// kept has each step's value of the instructions that gradients need.
	kept [][]float32

	project, projectBack, toKernel, toBias *kernel.Product
	dKernel, dOwnBias, dSteps              []float32
	partials                               [][]float32 // each lane's gradient of the kernel, then of the bias
}

// cellRows is the number of samples that go through the steps together.
const cellRows = 16

func newRecurrentHead(op graph.Recurrent, s *step) head {
	b := s.block
	h := &recurrentHead{
		step: s, Recurrent: op, Program: cell.New(op.Cell, cell.Options{Masked: op.Masked, Dropout: s.Train && op.Rate > 0}),
		steps: b.In[0].Shape[0], units: b.Out.Channels(), width: b.In[0].Channels(), firstState: 1,
		sweeps:  map[cell.Op]*sweep{cell.Gate: newSweep(op.Gate), cell.Activate: newSweep(op.Activation)},
		weights: parallel.Make[float32](len(op.Kernel.Data)),
	}
	if op.Masked {
		h.firstState++
	}
	s.divide(1, cellRows, maxLanes)
	h.noise = s.newDropMasks(op.Rate, h.units, op.Kernel.Name)
	h.project = kernel.NewProduct(s.chunkUnits, h.units, h.units, kernel.Strides{RowA: h.units, DepthA: 1, B: h.width, C: h.units})
	if !s.Float {
		h.rounder, h.weightSteps = graph.NewFold(b), kernel.NewTable[float32](3, h.units)
	}
	if h.kept = make([][]float32, len(h.Code)); s.Train {
		h.prepareGradient()
	}
	return h
}

func (h *recurrentHead) prepare(*parallel.Scratch) {
	copy(h.weights, h.Kernel.Data)
	if h.rounder != nil {
		h.rounder.Free()
		h.rounder.Round(h.weights)
		copy(h.weightSteps.Row(0), h.rounder.Steps)
		h.weightSteps.Spread()
		kernel.Mix(h.weights, h.weights, h.weights, h.weightSteps)
	}
	if h.flipped != nil {
		kernel.Flip(h.flipped, h.units, h.weights, h.width, h.units, h.width)
	}
}

// A tape finds the instructions' values for one chunk.
type tape struct {
	*recurrentHead
	chunk
	rows, size int       // size is that of one value
	spare      []float32 // for the values that are not kept
}

func (h *recurrentHead) newTape(c chunk, s *parallel.Scratch) tape {
	size := (c.hi - c.lo) * h.units
	return tape{h, c, c.hi - c.lo, size, parallel.Borrow[float32](s, len(h.Code)*size)}
}

func (t *tape) value(at, step int) []float32 {
	if t.kept[at] == nil {
		return t.spare[at*t.size:][:t.size]
	}
	return t.kept[at][t.lo*t.steps*t.units+step*t.size:][:t.size]
}

// result returns where a step lies in the block's result, and the stride of its
// samples, or false if it is not part of it.
func (h *recurrentHead) result(step int) (offset, stride int, ok bool) {
	if h.Yield == cell.Sequence {
		return step * h.units, h.steps * h.units, true
	}
	return 0, h.units, step == h.steps-1
}

func (h *recurrentHead) forward(z []float32, c chunk, s *parallel.Scratch) {
	t := h.newTape(c, s)
	inputs := parallel.Borrow[float32](s, t.rows*h.width)
	var mask []float32
	if h.Masked {
		mask = h.in[1].read(c.lo*h.steps, c.hi*h.steps, s)
	}
	for step := range h.steps {
		for row := range t.rows {
			h.in[0].readInto(inputs[row*h.width:][:h.width], ((c.lo+row)*h.steps+step)*h.width)
		}
		for at, i := range h.Code {
			y, a, b := t.value(at, step), t.value(i.A, step), t.value(i.B, step)
			switch i.Op {
			case cell.State:
				t.recall(y, i.Part, step)
			case cell.Input:
				shapes.CopyRows(y, h.units, inputs[i.Part*h.units:], h.width, t.rows, h.units)
			case cell.Mask:
				for row := range t.rows {
					shapes.Fill(y[row*h.units:][:h.units], float32(int(mask[row*h.steps+step]+0.5)))
				}
			case cell.Noise:
				shapes.Fill(y, 1)
				for row := range t.rows {
					copy(y[row*h.units:], h.noise.draw(c.lo+row, 0))
				}
			case cell.Project:
				if h.Bias != nil {
					shapes.CopyRows(y, h.units, h.Bias.Data[i.Part*h.units:], 0, t.rows, h.units)
				}
				h.project.RunPart(t.rows, h.units, y, a, h.weights[i.Part*h.units:], h.Bias != nil, s)
			case cell.Gate, cell.Activate:
				h.sweeps[i.Op].apply(y, a, s)
			case cell.Complement:
				kernel.Ramp(y, a, -1, 1, graph.Unbounded.Min, graph.Unbounded.Max)
			case cell.Add:
				kernel.Add(y, a, b)
			case cell.Mul:
				kernel.Multiply(y, a, b)
			}
		}
		if offset, stride, ok := h.result(step); ok {
			shapes.CopyRows(z[offset:], stride, t.value(h.Next[h.Yield.State()], step), h.units, t.rows, h.units)
		}
	}
}

// recall sets y to a state as a step finds it.
func (t *tape) recall(y []float32, state, step int) {
	switch {
	case step > 0:
		copy(y, t.value(t.Next[state], step-1))
	case len(t.in) > t.firstState:
		t.in[t.firstState+state].readInto(y, t.lo*t.units)
	default:
		clear(y)
	}
}
