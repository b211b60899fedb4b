package graph

import (
	"math"

	"github.com/go-qat/qat/internal/kernel"
	"github.com/go-qat/qat/internal/parallel"
	"github.com/go-qat/qat/internal/shapes"
)

// Standardize computes Gain × (x − mean) / √(variance + Epsilon) along the last
// axis. If Uncentred, the mean is taken to be 0.
type Standardize struct {
	Epsilon, Gain float64
	Uncentred     bool
}

// Role implements [Op].
func (Standardize) Role() Role { return Wide }

func (Standardize) shape(in [][]int) ([]int, error) { return only(in) }

func (op Standardize) routine(s *step) routine {
	n := s.block.Out.Channels()
	rows := s.block.Out.Size() / n
	var factors []float32 // that took each centred vector to the result
	if s.Train {
		factors = make([]float32, s.Batch*rows)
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
				if kernel.Scale(y, factor, y); factors != nil {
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
