package integer

import (
	"cmp"
	"fmt"
	"math"

	"github.com/go-qat/qat/internal/cell"
	"github.com/go-qat/qat/internal/kernel"
	"github.com/go-qat/qat/internal/shapes"
	"github.com/go-qat/qat/quantizers"
)

// Recurrent runs a cell over a sequence, all in int16 with binary points, where
// each sum and product saturates. Its inputs are the sequence, already multiplied
// by the input kernel, with the gates side by side; then, if Masked, a 0 or 1
// for each time step; then all the initial states, or none for zeros.
type Recurrent struct {
	// Cell is "simple", "lstm", "gru" or, for a reset before the product, "early_gru".
	Cell CellKind
	// Yield is "sequence", "last" or, for an LSTM's second state, "memory". An LSTM may also
	// yield "all": its sequence, and one more row that has the codes of its memory.
	Yield  CellYield
	Masked bool
	// SumBits is the number of fractional bits of the sequence, of the sums and of
	// an LSTM's memory. The output state has those of Activation.
	SumBits          int
	Gate, Activation Squash
	// Weights is the recurrent kernel and its bias, for all gates.
	Weights
}

// The limits of SumBits are those within which TFLite's runtimes have one sigmoid.
const minSumBits, maxSumBits = -2, 10

// Equations returns the instructions of one time step.
func (op *Recurrent) Equations() *CellEquations {
	return cell.New(op.Cell, cell.Options{Masked: op.Masked})
}

// Format returns the format of a class of the cell's values.
func (op *Recurrent) Format(s CellScale) quantizers.Format {
	bits := [...]int{cell.Hidden: op.Activation.Bits, cell.Sum: op.SumBits, cell.Share: op.Gate.Bits, cell.Flag: 0}
	return quantizers.WideFormat(bits[s])
}

// Vector returns a new tensor for one of the layer's values of a class.
func (op *Recurrent) Vector(l *Layer, s CellScale) *Tensor {
	return &Tensor{Shape: []int{l.Output.Channels()}, Type: Int16, Format: op.Format(s)}
}

// One returns the code from which a Complement instruction subtracts.
func (op *Recurrent) One(s CellScale) int32 { return op.Format(s).Quantize(1) }

// Product returns the rescale of a Mul instruction.
func (op *Recurrent) Product(p *CellEquations, i CellInstruction) quantizers.Rescale {
	a, b := op.Format(p.Code[i.A].Scale), op.Format(p.Code[i.B].Scale)
	r, _, _ := quantizers.Wide.Product(a, b, op.Format(i.Scale)) // it cannot fail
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
		return nil, fmt.Errorf("want sums that reach from 32 to %d, got %g",
			1<<(15-minSumBits), math.Ldexp(1, 15-op.SumBits))
	}
	if units > kernel.MaxWideDepth || len(op.Channels) != l.Inputs[0].Channels() {
		return nil, fmt.Errorf("want weights for %d gates of at most %d units, got %d for %d units",
			op.Cell.Gates(), kernel.MaxWideDepth, len(op.Channels), units)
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
	if op.Masked && (l.Inputs[1].Min < 0 || l.Inputs[1].Max > 1) {
		return nil, fmt.Errorf("want a mask of 0 and 1, got %d to %d", l.Inputs[1].Min, l.Inputs[1].Max)
	}
	for _, c := range op.Channels {
		if c.Factor != 1 || c.Rescale.Multiplier >= 1<<15 || c.Rescale.Rounding != quantizers.HalfUp {
			return nil, fmt.Errorf("want a factor of 1 and a multiplier of 15 bits that rounds once, got %+v", c)
		}
	}
	return shape, op.check(&Layer{Inputs: []*Tensor{op.Vector(l, cell.Hidden)}, Output: l.Output}, units)
}
