package cpu

import (
	"math"

	"github.com/go-qat/qat/internal/graph"
	"github.com/go-qat/qat/internal/kernel"
	"github.com/go-qat/qat/internal/parallel"
	"github.com/go-qat/qat/internal/shapes"
)

func standardizeRoutine(op graph.Standardize, s *stage) routine {
	n := s.strip.Out.Channels()
	rows := s.strip.Out.Size() / n
	var factors []float32 // that took each centred vector to the result
	if s.Train {
		s.keep(&factors, s.Batch*s.units*rows)
	}
	ones := parallel.Make[float32](n)
	shapes.Fill(ones, 1)
	centre := func(dst, x []float32) {
		if op.Uncentred {
			copy(dst, x)
		} else {
			kernel.Combine(dst, 1, x, -kernel.Dot(x, ones)/float32(n), ones)
		}
	}
	return routine{
		forward: func(c *call) {
			for row := range rows {
				y := c.y[row*n:][:n]
				centre(y, c.x[0][row*n:][:n])
				factor := float32(op.Gain / math.Sqrt(float64(kernel.Dot(y, y))/float64(n)+op.Epsilon))
				kernel.Scale(y, factor, y)
				if factors != nil {
					factors[c.sample*rows+row] = factor
				}
			}
		},
		backward: func(c *call) {
			for row, factor := range factors[c.sample*rows:][:rows] {
				dx, dy, y := c.dx[0][row*n:][:n], c.dy[row*n:][:n], c.y[row*n:][:n]
				centre(dx, dy)
				kernel.Combine(dx, factor, dx, -factor*kernel.Dot(dy, y)/float32(float64(n)*op.Gain*op.Gain), y)
			}
		},
	}
}
