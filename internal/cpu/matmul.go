package cpu

import (
	"github.com/go-qat/qat/internal/kernel"
	"github.com/go-qat/qat/internal/parallel"
)

func matMulRoutine(s *stage) routine {
	rows, columns, depth := s.block.Shape[0], s.block.Shape[1], s.block.In[0].Channels()
	strides := kernel.Strides{RowA: depth, DepthA: 1, B: columns, C: columns}
	product := kernel.NewProduct(rows, depth, columns, strides)
	gradients := [2]*kernel.Product{
		kernel.NewProduct(rows, columns, depth, kernel.Strides{RowA: columns, DepthA: 1, B: depth, C: depth}),
		kernel.NewProduct(columns, rows, depth, kernel.Strides{RowA: 1, DepthA: columns, B: depth, C: depth}),
	}
	return routine{
		forward: func(c *call) {
			flipped := parallel.Borrow[float32](c.Scratch, depth*columns)
			kernel.Transpose(flipped, columns, c.x[1], depth, columns, depth)
			product.Run(c.y, c.x[0], flipped, false, c.Scratch)
		},
		backward: func(c *call) {
			for i, dx := range c.dx {
				if dx != nil {
					gradients[i].Run(dx, c.dy, c.x[1-i], false, c.Scratch)
				}
			}
		},
		needsX: true,
	}
}
