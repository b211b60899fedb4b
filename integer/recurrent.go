package integer

import (
	"cmp"
	"fmt"
	"math"

	"github.com/go-qat/qat/internal/cell"
	"github.com/go-qat/qat/internal/kernel"
	"github.com/go-qat/qat/internal/parallel"
	"github.com/go-qat/qat/internal/shapes"
	"github.com/go-qat/qat/quantizers"
)

// Recurrent runs a cell over a sequence, all in int16 with binary points, where
// each sum and product saturates. Its inputs are the steps, already multiplied
// by the input kernel, with the gates side by side; then, if Masked, a 0 or 1
// for each step; then all the initial states, or none for zeros.
type Recurrent struct {
	// Cell is "simple", "lstm", "gru" or, for a reset before the product, "early_gru".
	Cell CellKind
	// Yield is "sequence", "last" or, for an LSTM's second state, "memory".
	Yield  CellYield
	Masked bool
	// SumBits is the number of fractional bits of the steps, of the sums and of
	// an LSTM's memory. The output state has those of Activation.
	SumBits          int
	Gate, Activation Squash
	// Weights is the recurrent kernel and its bias, for all gates.
	Weights
}

// The limits of SumBits are those within which TFLite's runtimes have one sigmoid.
const minSumBits, maxSumBits = -2, 10

// Equations returns the instructions of one time step.
func (op *Recurrent) Equations() *CellProgram {
	return cell.New(op.Cell, cell.Options{Masked: op.Masked})
}

// Format returns the format of a class of the cell's values.
func (op *Recurrent) Format(s CellScale) quantizers.Format {
	return quantizers.WideFormat([...]int{cell.Hidden: op.Activation.Bits, cell.Sum: op.SumBits, cell.Share: op.Gate.Bits, cell.Flag: 0}[s])
}

// Vector returns a new tensor for one of the layer's values of a class.
func (op *Recurrent) Vector(l *Layer, s CellScale) *Tensor {
	return &Tensor{Shape: []int{l.Output.Channels()}, Type: Int16, Format: op.Format(s)}
}

// One returns the code from which a Complement instruction subtracts.
func (op *Recurrent) One(s CellScale) int32 { return op.Format(s).Quantize(1) }

// Product returns the rescale of a Mul instruction.
func (op *Recurrent) Product(p *CellProgram, i CellInstruction) quantizers.Rescale {
	r, _, _ := quantizers.Wide.Product(op.Format(p.Code[i.A].Scale), op.Format(p.Code[i.B].Scale), op.Format(i.Scale)) // it cannot fail
	return r
}

// Squash returns the function of a Gate or an Activate instruction.
func (op *Recurrent) Squash(i CellInstruction) *Squash {
	if i.Op == cell.Gate {
		return &op.Gate
	}
	return &op.Activation
}

// Part returns the weights of one gate.
func (op *Recurrent) Part(gate int) Weights {
	units := len(op.Channels) / op.Cell.Gates()
	w := Weights{make([]int8, units*units), op.Bits, op.Bias[gate*units:][:units], op.Channels[gate*units:][:units]}
	shapes.CopyRows(w.Codes, units, op.Codes[gate*units:], len(op.Channels), units, units)
	return w
}

// Initial returns the initial states among the layer's inputs.
func (op *Recurrent) Initial(l *Layer) []*Tensor {
	if op.Masked {
		return l.Inputs[2:]
	}
	return l.Inputs[1:]
}

func (op *Recurrent) shape(l *Layer) ([]int, error) {
	var shapes [][]int
	for _, t := range l.Inputs {
		shapes = append(shapes, t.Shape)
	}
	shape, err := cell.Shape(op.Cell, op.Yield, op.Masked, shapes)
	if err = cmp.Or(err, l.expectWide(), op.Gate.check(), op.Activation.check()); err != nil {
		return nil, err
	}
	units := shape[len(shape)-1]
	if op.SumBits < minSumBits || op.SumBits > maxSumBits {
		return nil, fmt.Errorf("want sums that reach from 32 to %d, got %g", 1<<(15-minSumBits), math.Ldexp(1, 15-op.SumBits))
	}
	if units > kernel.MaxWideDepth || len(op.Channels) != l.Inputs[0].Channels() {
		return nil, fmt.Errorf("want weights for %d gates of at most %d units, got %d for %d units", op.Cell.Gates(), kernel.MaxWideDepth, len(op.Channels), units)
	}
	code := op.Equations().Code
	scales := map[*Tensor]cell.Scale{l.Inputs[0]: cell.Sum, l.Output: code[op.Yield.State()].Scale}
	for state, t := range op.Initial(l) {
		scales[t] = code[state].Scale
	}
	for t, s := range scales {
		if t.Format != op.Format(s) {
			return nil, fmt.Errorf("want tensor %q in format %v, got %v", t.Name, op.Format(s), t.Format)
		}
	}
	if mask := l.Inputs[len(l.Inputs)-len(op.Initial(l))-1]; op.Masked && (mask.Min < 0 || mask.Max > 1) {
		return nil, fmt.Errorf("want a mask of 0 and 1, got %d to %d", mask.Min, mask.Max)
	}
	for _, c := range op.Channels {
		if c.Factor != 1 || c.Rescale.Multiplier >= 1<<15 || c.Rescale.Rounding != quantizers.HalfUp {
			return nil, fmt.Errorf("want a factor of 1 and a multiplier of 15 bits that rounds once, got %+v", c)
		}
	}
	return shape, op.check(&Layer{Inputs: []*Tensor{op.Vector(l, cell.Hidden)}, Output: l.Output}, units)
}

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
		registers, inputs, out := parallel.Borrow[int16](s, len(p.Code)*units), parallel.View[int16](x[0]), parallel.View[int16](y)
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
	units := len(w.Channels)
	product, rescales := kernel.NewWideDense(w.Codes, units, units, units), make([]scaler, units)
	for c, channel := range w.Channels {
		rescales[c] = newScaler(channel.Rescale)
	}
	return func(y, a, _ []int16, s *parallel.Scratch) {
		defer s.Release(s.Mark())
		sums := parallel.Borrow[int64](s, units)
		product.Run(sums, a, s)
		for c, sum := range sums {
			y[c] = saturate16(rescales[c].apply(sum + w.Bias[c]))
		}
	}
}
