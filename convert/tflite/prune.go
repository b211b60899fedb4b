package tflite

import (
	"slices"

	"github.com/go-qat/qat/convert/tflite/internal/schema"
)

// prune removes the operators that no output or variable needs, and the tensors, buffers and
// operator codes that are then unused. Firmware must link a kernel for each code.
func (b *builder) prune() {
	needed := map[int32]bool{}
	for _, t := range b.graph.Outputs {
		needed[t] = true
	}
	var operators []schema.Operator
	for _, op := range slices.Backward(b.graph.Operators) {
		if op.Outputs == nil || slices.ContainsFunc(op.Outputs, func(t int32) bool { return needed[t] }) {
			operators = append(operators, op)
			for _, t := range op.Inputs {
				needed[t] = true
			}
		}
	}
	slices.Reverse(operators)

	tensor, buffer, code := keeper(&b.graph.Tensors), keeper(&b.model.Buffers), keeper(&b.model.Codes)
	all := func(tensors []int32) (kept []int32) {
		for _, t := range tensors {
			kept = append(kept, tensor(t))
		}
		return kept
	}
	b.graph.Inputs = all(b.graph.Inputs)
	for i, op := range operators {
		operators[i].Code, operators[i].Inputs, operators[i].Outputs = code(op.Code), all(op.Inputs), all(op.Outputs)
	}
	b.graph.Operators, b.graph.Outputs = operators, all(b.graph.Outputs)
	buffer(0) // which stands for none
	for i, t := range b.graph.Tensors {
		b.graph.Tensors[i].Buffer = buffer(t.Buffer)
	}
}

// keeper empties a list, and returns a function that puts an item back, once, and gives its new index.
func keeper[T any](list *[]T) func(int32) int32 {
	items, kept := *list, map[int32]int32{}
	*list = nil
	return func(i int32) int32 {
		if _, ok := kept[i]; !ok {
			kept[i], *list = int32(len(*list)), append(*list, items[i])
		}
		return kept[i]
	}
}
