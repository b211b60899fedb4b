package integer

import (
	"math"

	"github.com/go-qat/qat/internal/cell"
	"github.com/go-qat/qat/internal/kernel"
	"github.com/go-qat/qat/internal/parallel"
	"github.com/go-qat/qat/internal/shapes"
	"github.com/go-qat/qat/quantizers"
)

func saturate16(x int64) int16 { return int16(min(max(x, math.MinInt16), math.MaxInt16)) }

// A vectorOp computes an instruction that has operands.
type vectorOp func(y, a, b []int16, s *parallel.Scratch)

func (op *Recurrent) compile(l *Layer) routine {
	p, units, steps := op.Equations(), l.Output.Channels(), l.Inputs[0].Shape[0]
	run, tables := make([]vectorOp, len(p.Code)), map[*Squash]*[1 << 16]int16{}
	for at, i := range p.Code {
		run[at] = op.instruction(p, i, tables)
	}
	initial := len(op.Initial(l))
	return func(y []byte, x [][]byte, s *parallel.Scratch) {
		registers := parallel.Borrow[int16](s, len(p.Code)*units)
		inputs, out := parallel.View[int16](x[0]), parallel.View[int16](y)
		register := func(i int) []int16 { return registers[i*units:][:units] }
		clear(registers)
		for state, codes := range x[len(x)-initial:] {
			copy(register(state), parallel.View[int16](codes))
		}
		for step := range steps {
			for at, i := range p.Code {
				switch i.Op {
				case cell.State:
				case cell.Input:
					copy(register(at), inputs[step*len(op.Channels)+i.Part*units:])
				case cell.Mask:
					shapes.Fill(register(at), parallel.View[int16](x[1])[step])
				default:
					run[at](register(at), register(i.A), register(i.B), s)
				}
			}
			for state, next := range p.Next {
				copy(register(state), register(next))
			}
			copy(out[step*units%len(out):], register(op.Yield.State()))
		}
		if op.Yield == cell.All {
			copy(out[steps*units:], register(cell.Memory.State()))
		}
	}
}

func (op *Recurrent) instruction(p *cell.Equations, i cell.Instruction, tables map[*Squash]*[1 << 16]int16) vectorOp {
	switch i.Op {
	case cell.Project:
		return project(op.Part(i.Part))
	case cell.Gate, cell.Activate:
		f := op.Squash(i)
		if tables[f] == nil {
			tables[f] = new([1 << 16]int16)
			convert(tables[f][:], f.Table(op.SumBits))
		}
		table := tables[f]
		return func(y, a, _ []int16, _ *parallel.Scratch) {
			for j, code := range a[:len(y)] {
				y[j] = table[uint16(code)^1<<15]
			}
		}
	case cell.Complement:
		one := int64(op.One(i.Scale))
		return func(y, a, _ []int16, _ *parallel.Scratch) {
			for j, code := range a[:len(y)] {
				y[j] = saturate16(one - int64(code))
			}
		}
	case cell.Add:
		return func(y, a, b []int16, _ *parallel.Scratch) {
			for j, code := range a[:len(y)] {
				y[j] = saturate16(int64(code) + int64(b[j]))
			}
		}
	case cell.Mul:
		rescale := newScaler(op.Product(p, i))
		return func(y, a, b []int16, _ *parallel.Scratch) {
			for j, code := range a[:len(y)] {
				y[j] = saturate16(rescale.apply(int64(code) * int64(b[j])))
			}
		}
	}
	return nil
}

func project(w Weights) vectorOp {
	n := len(w.Channels)
	g := kernel.Geometry{Window: shapes.Point, Height: 1, Width: 1, Channels: n, Filters: n, Groups: 1}
	product := kernel.NewWideConv(g, w.Codes)
	finish := w.finisher(product.Lift, &Tensor{Type: Int16, Format: quantizers.WideFormat(0)})
	return func(y, a, _ []int16, s *parallel.Scratch) {
		product.Run(a, s, func(_ int, high, low []int32) { finish(parallel.View[byte](y), high, low) })
	}
}
