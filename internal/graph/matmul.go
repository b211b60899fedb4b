package graph

import (
	"fmt"

	"github.com/go-qat/qat/internal/kernel"
	"github.com/go-qat/qat/internal/parallel"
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

func (MatMul) routine(s *step) routine {
	rows, columns, depth := s.block.Shape[0], s.block.Shape[1], s.block.In[0].Channels()
	product := kernel.NewProduct(rows, depth, columns, kernel.Strides{RowA: depth, DepthA: 1, B: columns, C: columns})
	gradients := [2]*kernel.Product{
		kernel.NewProduct(rows, columns, depth, kernel.Strides{RowA: columns, DepthA: 1, B: depth, C: depth}),
		kernel.NewProduct(columns, rows, depth, kernel.Strides{RowA: 1, DepthA: columns, B: depth, C: depth}),
	}
	return routine{
		forward: func(c *call) {
			flipped := parallel.Borrow[float32](c.Scratch, depth*columns)
			kernel.Flip(flipped, columns, c.x[1], depth, columns, depth)
			product.Run(c.y, c.x[0], flipped, false, c.Scratch)
		},
		backward: func(c *call) {
			for i, dx := range c.dx {
				if dx != nil {
					gradients[i].Run(dx, c.dy, c.x[1-i], false, c.Scratch)
				}
			}
		},
		nonlinear: true,
	}
}
