package cpu

import (
	"github.com/go-qat/qat/internal/cell"
	"github.com/go-qat/qat/internal/kernel"
	"github.com/go-qat/qat/internal/parallel"
	"github.com/go-qat/qat/internal/shapes"
)

func (o *recurrentOperator) prepareGradient() {
	kept := make([]bool, len(o.Code))
	keep := func(instructions ...int) {
		for _, at := range instructions {
			if !kept[at] {
				kept[at] = true
				o.keep(&o.kept[at], o.Batch*o.length*o.units)
			}
		}
	}
	for at, i := range o.Code {
		switch i.Op {
		case cell.Project, cell.Mul:
			keep(i.Operands()...)
		case cell.Gate, cell.Activate:
			keep(at)
			if o.curves[i.Op].needsX {
				keep(i.A)
			}
		}
	}
	n, depth := o.units, o.chunkUnits*o.length
	o.flipped = parallel.Make[float32](len(o.weights))
	o.projectBack = kernel.NewProduct(o.chunkUnits, n, n, kernel.Strides{RowA: n, DepthA: 1, B: n, C: n})
	o.toKernel = kernel.NewProduct(n, depth, n, kernel.Strides{RowA: 1, DepthA: n, B: n, C: o.width})
	o.toBias = kernel.NewProduct(1, depth, n, kernel.Strides{B: n})

	b := o.block
	o.dKernel, o.dOwnBias = o.learn(b.Name(), o.Kernel), o.learn(b.Name(), o.Bias)
	o.learns = o.dKernel != nil || o.dOwnBias != nil
	if !o.learns {
		return
	}
	for range o.workers {
		o.partials = append(o.partials, o.floats(len(o.weights)+o.width))
	}
	if o.weightFold != nil && o.dKernel != nil && !b.Weights.PerTensor {
		o.dSteps = o.variable(b.Name()+"/recurrent_steps", b.Weights.Steps, nil)
	}
}

// cellGradients holds the gradients of the instructions at one position.
type cellGradients struct {
	cellValues
	grads, term []float32
	inputs      []float32 // the gradient of the sequence; nil if that is not wanted
	// projected has the gradient of each gate's projection at every position.
	projected []float32
	started   uint64 // a bit for each instruction whose gradient has a term
}

func (t *cellGradients) grad(at, pos int) []float32 {
	i := t.Code[at]
	if i.Op == cell.Project {
		return t.projected[(i.Part*t.length+pos)*t.size:][:t.size]
	}
	return t.grads[at*t.size:][:t.size]
}

func (t *cellGradients) has(at int) bool { return t.started>>at&1 == 1 }

// add has compute write a term of an instruction's gradient.
func (t *cellGradients) add(at, pos int, compute func(term []float32)) {
	grad := t.grad(at, pos)
	if t.has(at) {
		compute(t.term)
		kernel.Add(grad, grad, t.term)
	} else {
		compute(grad)
		t.started |= 1 << at
	}
}

// one is a matrix whose product with another sums its rows.
var one = append(parallel.Make[float32](1)[:0], 1)

func (o *recurrentOperator) backward(dz []float32, c chunk, s *parallel.Scratch) {
	t := cellGradients{cellValues: o.newCellValues(c, s)}
	t.grads, t.term = t.spare, parallel.Borrow[float32](s, t.size)
	t.projected = parallel.Borrow[float32](s, t.rows*o.length*o.width)
	sequence := o.length * o.width
	t.inputs = o.dx[0].room(c.lo*sequence, c.hi*sequence, s)
	clear(t.grads[:len(o.Next)*t.size])
	for pos := o.length - 1; pos >= 0; pos-- {
		t.started = 0
		for state, next := range o.Next {
			t.add(next, pos, func(term []float32) { copy(term, t.grad(state, pos)) })
		}
		if offset, stride, ok := o.result(pos); ok {
			t.add(o.Next[o.Yield.State()], pos, func(term []float32) {
				shapes.CopyRows(term, o.units, dz[offset:], stride, t.rows, o.units)
			})
		}
		for at := len(o.Code) - 1; at >= len(o.Next); at-- {
			t.instruction(at, pos, s)
		}
	}
	for i, dx := range o.dx {
		switch {
		case i == 0:
			dx.write(t.inputs, c.lo*sequence, c.worker)
		case i < o.firstState:
			dx.writeZeros(c.lo*o.length, c.hi*o.length, c.worker, s)
		default:
			dx.write(t.grad(i-o.firstState, 0), c.lo*o.units, c.worker)
		}
	}
	for at, i := range o.Code {
		if i.Op == cell.Project && o.partials != nil {
			partial, depth := o.partials[c.worker][i.Part*o.units:], t.rows*o.length
			o.toKernel.RunPart(o.units, depth, partial, t.value(i.A, 0), t.grad(at, 0), !c.first, s)
			if o.dOwnBias != nil {
				o.toBias.RunPart(1, depth, partial[len(o.weights):], one, t.grad(at, 0), !c.first, s)
			}
		}
	}
}

// instruction passes an instruction's gradient on to its operands.
func (t *cellGradients) instruction(at, pos int, s *parallel.Scratch) {
	i, dy := t.Code[at], t.grad(at, pos)
	switch i.Op {
	case cell.Input:
		if t.inputs != nil {
			dx := t.inputs[pos*t.width+i.Part*t.units:]
			shapes.CopyRows(dx, t.length*t.width, dy, t.units, t.rows, t.units)
		}
	case cell.Project:
		weights := t.flipped[i.Part*t.units*t.units:]
		t.projectBack.RunPart(t.rows, t.units, t.grad(i.A, pos), dy, weights, t.has(i.A), s)
		t.started |= 1 << i.A
	case cell.Gate, cell.Activate:
		t.add(i.A, pos, func(dx []float32) {
			t.curves[i.Op].differentiate(dx, dy, t.value(i.A, pos), t.value(at, pos), s)
		})
	case cell.Complement:
		t.add(i.A, pos, func(dx []float32) { kernel.Scale(dx, -1, dy) })
	case cell.Add:
		t.add(i.A, pos, func(dx []float32) { copy(dx, dy) })
		t.add(i.B, pos, func(dx []float32) { copy(dx, dy) })
	case cell.Mul:
		t.add(i.A, pos, func(dx []float32) { kernel.Multiply(dx, dy, t.value(i.B, pos)) })
		t.add(i.B, pos, func(dx []float32) { kernel.Multiply(dx, dy, t.value(i.A, pos)) })
	}
}

func (o *recurrentOperator) reduce() {
	if o.partials == nil {
		return
	}
	total := o.partials[0]
	for _, partial := range o.partials[1:o.busyWorkers()] {
		kernel.Add(total, total, partial)
	}
	copy(o.dKernel, total)
	copy(o.dOwnBias, total[len(o.weights):])
}

func (o *recurrentOperator) finish(s *parallel.Scratch) {
	if o.weightFold != nil && o.dKernel != nil {
		kernel.Mix(o.dKernel, o.dKernel, o.dKernel, o.weightSteps)
		o.weightFold.Gradient(o.dKernel, o.dSteps, s)
	}
}
