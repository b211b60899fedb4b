package floatmodel

import (
	"slices"
	"strings"

	"github.com/go-qat/qat/convert/internal/importer"
	"github.com/go-qat/qat/convert/onnx/internal/wire"
)

// A cellKind is how one of ONNX's recurrent operators differs from the others.
type cellKind struct {
	class       string
	gates       []int    // the place in the file of each of Keras's gates
	activations []string // by default, for one direction
	states      int
}

var (
	rnn  = cellKind{"SimpleRNN", []int{0}, []string{"tanh"}, 1}
	gru  = cellKind{"GRU", []int{0, 1, 2}, []string{"sigmoid", "tanh"}, 1}
	lstm = cellKind{"LSTM", []int{0, 2, 3, 1}, []string{"sigmoid", "tanh", "tanh"}, 2}
)

// The inputs of a recurrent operator, after its sequence.
const (
	kernelInput = 1 + iota
	recurrentInput
	biasInput
	lengthsInput
	stateInput
)

func recurrent(kind cellKind) operator {
	return func(r *reader) value {
		x, batchFirst := r.tensor(0), r.flag("layout", 0)
		direction := r.choice("direction", "forward", "reverse", "bidirectional")
		if r.Rank(x) != 3 {
			return r.refused("want steps, a batch and features, got shape %s", importer.Text(r.Shape(x)))
		}
		// swap goes between the file's layout and that with the batch first.
		swap := func(x value, order ...int) value {
			if batchFirst {
				return x
			}
			return r.Result(r.Transpose(x, order))
		}
		x = swap(x, 1, 0, 2)
		cells := r.cells(kind, direction, r.Shape(x))
		results := make([][]value, 1+kind.states) // the outputs, and then each state, by direction
		for d, c := range cells {
			states := make([]value, kind.states)
			for i := range states {
				states[i].Constant = importer.Scalar(0)
				if r.name(stateInput+i) != "" {
					state := r.Take(swap(r.operand(stateInput+i), 1, 0, 2), 1, []int{d})
					if r.Err() == nil {
						states[i] = r.Reshape(state, []int{r.Shape(state)[0], c.Recurrent.Shape[0]})
					}
				}
			}
			if r.Err() != nil {
				break
			}
			outputs, last := r.Recur(x, c, states)
			// A file often packs both states into one tensor, whose format is too coarse for the outputs.
			if c.Memory {
				last[0] = r.Apart(last[0])
			}
			for i, y := range append([]value{outputs}, last...)[:min(1+len(last), len(results))] {
				shape := r.Shape(y)
				results[i] = append(results[i], r.Reshape(y, slices.Insert(shape, len(shape)-1, 1)))
			}
		}
		if r.Err() != nil {
			return x
		}
		for i, name := range r.outputs[1:min(len(r.outputs), len(results))] {
			if r.wanted[name] && name != "" {
				r.define(name, swap(r.Concat(1, results[1+i]...), 1, 0, 2))
			}
		}
		return swap(r.Concat(2, results[0]...), 1, 2, 0, 3)
	}
}

// cells returns one for each direction, over an input of some shape with the batch first.
func (r *reader) cells(kind cellKind, direction string, input []int) []importer.Cell {
	cells := make([]importer.Cell, 1+strings.Count(direction, "bi"))
	kernels, recurrents, biases := r.numbers(kernelInput), r.numbers(recurrentInput), r.numbers(biasInput)
	units := append([]int{0}, recurrents.Shape...)[len(recurrents.Shape)]
	n := units * len(kind.gates)
	fit := slices.Equal(kernels.Shape, []int{len(cells), n, input[2]}) &&
		slices.Equal(recurrents.Shape, []int{len(cells), n, units}) &&
		(biases.Values == nil || slices.Equal(biases.Shape, []int{len(cells), 2 * n}))
	if !fit || r.int("hidden_size", units) != units {
		r.Fail("weights of shapes %v, %v and %v do not fit its units and %d features",
			kernels.Shape, recurrents.Shape, biases.Shape, input[2])
	}
	if slices.ContainsFunc(r.constant(lengthsInput).Ints(), func(n int) bool { return n != input[1] }) {
		r.Fail("want sequences of all %d steps", input[1])
	}
	if kind.class == "LSTM" && r.flag("input_forget", 0) {
		r.Fail("cannot couple the gates for input and forgetting")
	}
	resetAfter := kind.class == "GRU" && r.flag("linear_before_reset", 0)
	activations := r.activations(kind, len(cells))
	if r.Err() != nil {
		return nil
	}
	var order []int
	for _, gate := range kind.gates {
		for unit := range units {
			order = append(order, gate*units+unit)
		}
	}
	for d := range cells {
		matrix := func(all *importer.Constant) *importer.Constant {
			rows := r.Take(r.Take(value{Constant: all}, 0, []int{d}), 1, order)
			return r.Swap(r.Reshape(rows, all.Shape[1:])).Constant
		}
		bias := make([]float32, 2*n)
		for i := 0; i < n && biases.Values != nil; i++ {
			bias[i], bias[n+i] = biases.Values[2*d*n+order[i]], biases.Values[(2*d+1)*n+order[i]]
			if !resetAfter {
				bias[i] += bias[n+i]
			}
		}
		if !resetAfter {
			bias = bias[:n]
		}
		own := activations[d*len(kind.activations):][:len(kind.activations)]
		cells[d] = importer.Cell{
			Class: kind.class, Kernel: matrix(kernels), Recurrent: matrix(recurrents), Bias: bias,
			Gate: own[0], Activation: own[len(own)-1], ResetBefore: !resetAfter,
			Backwards: d == 1 || direction == "reverse",
			Memory:    kind.states == 2 && len(r.outputs) > 2 && r.outputs[2] != "" && r.wanted[r.outputs[2]],
		}
	}
	return cells
}

// activations returns those of all the directions, by Keras's names.
func (r *reader) activations(kind cellKind, directions int) []string {
	names, each := r.attribute("activations", wire.KindStrings).Texts(wire.AttributeStrings), len(kind.activations)
	if names == nil {
		return slices.Repeat(kind.activations, directions)
	}
	for i, name := range names {
		names[i] = strings.ToLower(name)
		known := slices.Contains([]string{"sigmoid", "tanh", "relu", "softsign", "softplus"}, names[i])
		if !known || len(names) != each*directions || i%each == 2 && names[i] != names[i-1] {
			r.Fail("its activations %q are not supported", names)
		}
	}
	return names
}
