package layers

import (
	"slices"

	"github.com/go-qat/qat/internal/graph"
	"github.com/go-qat/qat/internal/shapes"
)

func init() { registerOperators(map[string]operator{"Matmul": matmul}) }

// matmul multiplies matrices, or stacks of them. Either operand may be a constant.
func matmul(o operation, _ *Value) *Value {
	first, second := o.Argument(0, "x1"), o.Argument(1, "x2")
	x, firstIsTensor := first.(*Value)
	y, secondIsTensor := second.(*Value)
	switch {
	case firstIsTensor && secondIsTensor:
		return o.products(x, y)
	case firstIsTensor:
		shape, _, _ := flatten(second)
		if len(shape) != 2 {
			return o.products(x, o.operand(second, x))
		}
		matrix := o.constant("matrix", second, []int{x.Channels(), shape[1]})
		return o.apply(graph.Dense{Units: shape[1], Kernel: matrix}, x)
	case secondIsTensor:
		return o.products(o.operand(first, y), y)
	}
	return o.Errorf("want a tensor as an operand")
}

// products multiplies each matrix of x by that of y, and broadcasts the axes before them.
func (b *Builder) products(x, y *Value) *Value {
	last := len(x.Shape) - 1
	if last < 1 || len(y.Shape) != len(x.Shape) {
		return b.Errorf("want matrices, or stacks of them of one rank, got shapes %v and %v", x.Shape, y.Shape)
	}
	if last == 1 {
		return b.apply(graph.MatMul{}, x, b.transpose(y, []int{1, 0}))
	}
	n, err := shapes.Broadcast(x.Shape[:1], y.Shape[:1])
	if err != nil {
		return b.Errorf("cannot multiply shapes %v and %v", x.Shape, y.Shape)
	}
	part := func(x *Value, i int) *Value { return b.reshape(b.slice(x, 0, i%x.Shape[0], 1, 1), x.Shape[1:]...) }
	var all []*Value
	for i := 0; i == 0 || i < n[0] && b.reserveConstants(1<<10); i++ {
		z := b.products(part(x, i), part(y, i))
		all = append(all, b.reshape(z, slices.Concat([]int{1}, z.Shape)...))
	}
	return b.concat(0, all)
}
