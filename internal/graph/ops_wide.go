package graph

import (
	"cmp"
	"fmt"

	"github.com/go-qat/qat/internal/cell"
	"github.com/go-qat/qat/internal/shapes"
)

// MatMul multiplies two matrices, the second transposed: shapes (rows, depth)
// and (columns, depth) give (rows, columns).
type MatMul struct{}

// Role implements [Op].
func (MatMul) Role() Role { return Wide }

func (MatMul) shape(in [][]int) ([]int, error) {
	if len(in) != 2 || len(in[0]) != 2 || len(in[1]) != 2 || in[0][1] != in[1][1] {
		return nil, fmt.Errorf("want two matrices of one depth, got shapes %v", in)
	}
	return []int{in[0][0], in[1][0]}, nil
}

// Attention computes softmax(query × keyᵀ) × value for each of Heads heads. Its
// inputs are those three, each a sequence with the heads side by side, and
// perhaps a mask that broadcasts to (heads, queries, keys) and hides a key by 0.
// It is one op because 8 bits cannot hold the weights of a long sequence.
type Attention struct {
	Heads int
	// Causal hides from each query the keys after its own position.
	Causal bool
	// Blank gives a query that sees no key no weights, rather than equal ones.
	Blank bool
	// Rate is the share of the weights that training drops.
	Rate float32
	// Weights makes the result the weights themselves, of shape (heads, queries, keys).
	Weights bool
}

// Role implements [Op].
func (Attention) Role() Role { return Wide }

func (op Attention) shape(in [][]int) ([]int, error) {
	if len(in) < 3 || len(in) > 4 || op.Heads < 1 || !(op.Rate >= 0 && op.Rate < 1) {
		return nil, fmt.Errorf("want 3 or 4 inputs, a head and a rate from 0 to below 1, got %d, %d and %v",
			len(in), op.Heads, op.Rate)
	}
	q, k, v := in[0], in[1], in[2]
	sequences := len(q) == 2 && len(k) == 2 && len(v) == 2
	if !sequences || q[1] != k[1] || k[0] != v[0] || q[1]%op.Heads != 0 || v[1]%op.Heads != 0 {
		return nil, fmt.Errorf("want sequences of %d heads, with as many keys as values, got shapes %v",
			op.Heads, in[:3])
	}
	weights := []int{op.Heads, q[0], k[0]}
	if err := shapes.Check(weights); err != nil {
		return nil, err
	}
	for _, mask := range in[3:] {
		if !stretchesTo(mask, weights) {
			return nil, fmt.Errorf("a mask of shape %v does not fit weights of shape %v", mask, weights)
		}
	}
	if op.Weights {
		return weights, nil
	}
	return []int{q[0], v[1]}, nil
}

// Standardize computes Gain × (x − mean) / √(variance + Epsilon) along the last
// axis. If Uncentred, the mean is taken to be 0.
type Standardize struct {
	Epsilon, Gain float64
	Uncentred     bool
}

// Role implements [Op].
func (Standardize) Role() Role { return Wide }

func (Standardize) shape(in [][]int) ([]int, error) { return single(in) }

// Recurrent runs a cell over a sequence that a [Dense] has multiplied by the
// input kernel; [cell.Shape] lists its inputs. The device keeps the states in 16
// bits, so training rounds only the kernel and the result.
type Recurrent struct {
	Cell             cell.Kind
	Yield            cell.Yield
	Masked           bool
	Gate, Activation Function
	// Kernel is the recurrent one, with the gates side by side. A unit has one
	// step for its weights in all gates. Bias may be nil.
	Kernel, Bias *Param
	// Rate is the share of the state that training hides from the kernel.
	Rate float32
}

// Role implements [Op].
func (Recurrent) Role() Role { return Wide }

func (op Recurrent) shape(in [][]int) ([]int, error) {
	shape, err := cell.Shape(op.Cell, op.Yield, op.Masked, in)
	if err != nil {
		return nil, err
	}
	if !(op.Rate >= 0 && op.Rate < 1) {
		return nil, fmt.Errorf("want a rate from 0 to below 1, got %v", op.Rate)
	}
	return shape, cmp.Or(expect(shape[len(shape)-1]*in[0][1], op.Kernel), expect(in[0][1], op.Bias))
}
