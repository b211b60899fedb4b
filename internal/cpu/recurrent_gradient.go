package cpu

import (
	"github.com/go-qat/qat/internal/cell"
	"github.com/go-qat/qat/internal/kernel"
	"github.com/go-qat/qat/internal/parallel"
	"github.com/go-qat/qat/internal/shapes"
)

func (h *recurrentHead) prepareGradient() {
	keep := func(instructions ...int) {
		for _, at := range instructions {
			if h.kept[at] == nil {
				h.kept[at] = parallel.Make[float32](h.Batch * h.steps * h.units)
			}
		}
	}
	for at, i := range h.Code {
		switch i.Op {
		case cell.Project, cell.Mul:
			keep(i.Operands()...)
		case cell.Gate, cell.Activate:
			if keep(at); h.sweeps[i.Op].needsX {
				keep(i.A)
			}
		}
	}
	n, depth := h.units, h.chunkUnits*h.steps
	h.flipped = parallel.Make[float32](len(h.weights))
	h.projectBack = kernel.NewProduct(h.chunkUnits, n, n, kernel.Strides{RowA: n, DepthA: 1, B: n, C: n})
	h.toKernel = kernel.NewProduct(n, depth, n, kernel.Strides{RowA: 1, DepthA: n, B: n, C: h.width})
	h.toBias = kernel.NewProduct(1, depth, n, kernel.Strides{B: n})

	b := h.block
	h.dKernel, h.dOwnBias = h.learn(b.Name(), h.Kernel), h.learn(b.Name(), h.Bias)
	if h.learns = h.dKernel != nil || h.dOwnBias != nil; !h.learns {
		return
	}
	for range h.lanes {
		h.partials = append(h.partials, parallel.Make[float32](len(h.weights)+h.width))
	}
	if h.rounder != nil && h.dKernel != nil && !b.Weights.PerTensor {
		h.dSteps = h.variable(b.Name()+"/recurrent_steps", b.Weights.Steps, nil)
	}
}

// A backTape holds the gradients of one step's instructions.
type backTape struct {
	tape
	grads, term []float32
	// projected has every step's gradient of each gate's projection.
	projected []float32
	started   uint64 // a bit for each instruction whose gradient has a term
}

func (t *backTape) grad(at, step int) []float32 {
	if i := t.Code[at]; i.Op == cell.Project {
		return t.projected[(i.Part*t.steps+step)*t.size:][:t.size]
	}
	return t.grads[at*t.size:][:t.size]
}

func (t *backTape) has(at int) bool { return t.started>>at&1 == 1 }

// add has compute write a term of an instruction's gradient.
func (t *backTape) add(at, step int, compute func(term []float32)) {
	if grad := t.grad(at, step); t.has(at) {
		compute(t.term)
		kernel.Add(grad, grad, t.term)
	} else {
		compute(grad)
		t.started |= 1 << at
	}
}

// one is a matrix whose product with another sums its rows.
var one = append(parallel.Make[float32](1)[:0], 1)

func (h *recurrentHead) backward(dz []float32, c chunk, s *parallel.Scratch) {
	t := backTape{tape: h.newTape(c, s)}
	t.grads, t.term = t.spare, parallel.Borrow[float32](s, t.size)
	t.projected = parallel.Borrow[float32](s, t.rows*h.steps*h.width)
	clear(t.grads[:len(h.Next)*t.size])
	for step := h.steps - 1; step >= 0; step-- {
		t.started = 0
		for state, next := range h.Next {
			t.add(next, step, func(term []float32) { copy(term, t.grad(state, step)) })
		}
		if offset, stride, ok := h.result(step); ok {
			t.add(h.Next[h.Yield.State()], step, func(term []float32) { shapes.CopyRows(term, h.units, dz[offset:], stride, t.rows, h.units) })
		}
		for at := len(h.Code) - 1; at >= len(h.Next); at-- {
			t.instruction(at, step, s)
		}
	}
	for i, dx := range h.dx {
		if dx != nil && i >= h.firstState {
			copy(dx.data[c.lo*h.units:], t.grad(i-h.firstState, 0))
		} else if dx != nil && i > 0 {
			clear(dx.data[c.lo*h.steps : c.hi*h.steps])
		}
	}
	for at, i := range h.Code {
		if i.Op == cell.Project && h.partials != nil {
			partial, depth := h.partials[c.lane][i.Part*h.units:], t.rows*h.steps
			h.toKernel.RunPart(h.units, depth, partial, t.value(i.A, 0), t.grad(at, 0), !c.first, s)
			if h.dOwnBias != nil {
				h.toBias.RunPart(1, depth, partial[len(h.weights):], one, t.grad(at, 0), !c.first, s)
			}
		}
	}
}

// instruction passes an instruction's gradient on to its operands.
func (t *backTape) instruction(at, step int, s *parallel.Scratch) {
	i, dy := t.Code[at], t.grad(at, step)
	switch i.Op {
	case cell.Input:
		if dx := t.dx[0]; dx != nil {
			shapes.CopyRows(dx.data[(t.lo*t.steps+step)*t.width+i.Part*t.units:], t.steps*t.width, dy, t.units, t.rows, t.units)
		}
	case cell.Project:
		t.projectBack.RunPart(t.rows, t.units, t.grad(i.A, step), dy, t.flipped[i.Part*t.units*t.units:], t.has(i.A), s)
		t.started |= 1 << i.A
	case cell.Gate, cell.Activate:
		t.add(i.A, step, func(dx []float32) { t.sweeps[i.Op].differentiate(dx, dy, t.value(i.A, step), t.value(at, step), s) })
	case cell.Complement:
		t.add(i.A, step, func(dx []float32) { kernel.Scale(dx, -1, dy) })
	case cell.Add:
		t.add(i.A, step, func(dx []float32) { copy(dx, dy) })
		t.add(i.B, step, func(dx []float32) { copy(dx, dy) })
	case cell.Mul:
		t.add(i.A, step, func(dx []float32) { kernel.Multiply(dx, dy, t.value(i.B, step)) })
		t.add(i.B, step, func(dx []float32) { kernel.Multiply(dx, dy, t.value(i.A, step)) })
	}
}

func (h *recurrentHead) reduce() {
	if h.partials == nil {
		return
	}
	total := h.partials[0]
	for _, partial := range h.partials[1:h.busyLanes()] {
		kernel.Add(total, total, partial)
	}
	copy(h.dKernel, total)
	copy(h.dOwnBias, total[len(h.weights):])
}

func (h *recurrentHead) finish(s *parallel.Scratch) {
	if h.rounder != nil && h.dKernel != nil {
		kernel.Mix(h.dKernel, h.dKernel, h.dKernel, h.weightSteps)
		h.rounder.Gradient(h.dKernel, h.dSteps, s)
	}
}
