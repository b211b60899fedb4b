package graph

import (
	"slices"

	"github.com/go-qat/qat/internal/kernel"
)

// windows returns where the pixels of each window start, padding left out.
func windows(w Window, in *Value) [][]int32 {
	var all [][]int32
	for window := range slices.Chunk(w.Sources(in.Shape[0], in.Shape[1]), w.Taps()) {
		window = slices.DeleteFunc(window, func(pixel int32) bool { return pixel < 0 })
		for i := range window {
			window[i] *= int32(in.Channels())
		}
		all = append(all, window)
	}
	return all
}

func (p MaxPool) routine(s *step) routine {
	all, n := windows(p.Window, s.block.In[0]), s.block.Out.Channels()
	return routine{
		forward: func(c *call) {
			for pixel, window := range all {
				y := c.y[pixel*n:][:n]
				copy(y, c.x[0][window[0]:])
				for _, start := range window[1:] {
					kernel.Max(y, c.x[0][start:])
				}
			}
		},
		backward: func(c *call) {
			clear(c.dx[0])
			for pixel, window := range all {
				for _, start := range window {
					kernel.Claim(c.dx[0][start:][:n], c.dy[pixel*n:], c.x[0][start:], c.y[pixel*n:])
				}
			}
		},
		nonlinear: true,
	}
}

func (p AveragePool) routine(s *step) routine {
	all, n := windows(p.Window, s.block.In[0]), s.block.Out.Channels()
	return routine{
		forward: func(c *call) {
			clear(c.y)
			for pixel, window := range all {
				y := c.y[pixel*n:][:n]
				for _, start := range window {
					kernel.Combine(y, 1, y, 1/float32(len(window)), c.x[0][start:])
				}
			}
		},
		backward: func(c *call) {
			clear(c.dx[0])
			for pixel, window := range all {
				for _, start := range window {
					dx := c.dx[0][start:][:n]
					kernel.Combine(dx, 1, dx, 1/float32(len(window)), c.dy[pixel*n:])
				}
			}
		},
	}
}
