package cpu

import (
	"slices"

	"github.com/go-qat/qat/internal/graph"
	"github.com/go-qat/qat/internal/kernel"
)

// A pooled is a span of the input that one tap gives to a span of the result.
type pooled struct {
	span
	first bool    // of its windows' taps
	share float32 // in their mean
}

// poolSpans returns the taps of all windows, a row of the result at a time and
// padding left out. At a stride of 1, a span is most of a row.
func poolSpans(w graph.Window, in *graph.Value) (all []pooled) {
	n, taps := in.Channels(), w.Taps()
	out, _ := w.Output(in.Shape[0], in.Shape[1])
	pixel := 0
	for row := range slices.Chunk(w.Sources(in.Shape[0], in.Shape[1]), out[1]*taps) {
		counts, begun := make([]int, out[1]), make([]bool, out[1])
		for i, source := range row {
			if source >= 0 {
				counts[i/taps]++
			}
		}
		for tap := range taps {
			for column, count := range counts {
				source := int(row[column*taps+tap])
				if source < 0 {
					continue
				}
				p := pooled{span{(pixel + column) * n, source * n, n}, !begun[column], 1 / float32(count)}
				if last := len(all) - 1; last >= 0 && p == (pooled{span{all[last].to + all[last].n, all[last].from + all[last].n, n}, all[last].first, all[last].share}) {
					all[last].n += n
				} else {
					all = append(all, p)
				}
				begun[column] = true
			}
		}
		pixel += out[1]
	}
	return all
}

func maxPoolRoutine(p graph.MaxPool, s *step) routine {
	all := poolSpans(p.Window, s.block.In[0])
	return routine{
		forward: func(c *call) {
			for _, p := range all {
				if y := c.y[p.to:][:p.n]; p.first {
					copy(y, c.x[0][p.from:])
				} else {
					kernel.Max(y, c.x[0][p.from:])
				}
			}
		},
		backward: func(c *call) {
			clear(c.dx[0])
			for _, p := range all {
				kernel.Claim(c.dx[0][p.from:][:p.n], c.dy[p.to:], c.x[0][p.from:], c.y[p.to:])
			}
		},
		nonlinear: true,
	}
}

func averagePoolRoutine(p graph.AveragePool, s *step) routine {
	in := s.block.In[0]
	if p.Pad == [2][2]int{} && p.Size[1] == in.Shape[1] && (p.Size[0] == in.Shape[0] || p.Size[0] == 1 && p.Stride[0] == 1) {
		return meanRoutine(p.Taps(), in.Channels())
	}
	all := poolSpans(p.Window, in)
	return routine{
		forward: func(c *call) {
			for _, p := range all {
				if y := c.y[p.to:][:p.n]; p.first {
					kernel.Scale(y, p.share, c.x[0][p.from:])
				} else {
					kernel.Combine(y, 1, y, p.share, c.x[0][p.from:])
				}
			}
		},
		backward: func(c *call) {
			clear(c.dx[0])
			for _, p := range all {
				dx := c.dx[0][p.from:][:p.n]
				kernel.Combine(dx, 1, dx, p.share, c.dy[p.to:])
			}
		},
		blind: true,
	}
}

// meanRoutine averages each run of so many pixels.
func meanRoutine(pixels, channels int) routine {
	size, share := pixels*channels, 1/float32(pixels)
	return routine{
		forward: func(c *call) {
			sums := kernel.BorrowTable(c.Scratch, 3, channels)
			for i := range len(c.y) / channels {
				sums.Clear()
				kernel.Moments(sums, c.x[0][i*size:][:size])
				kernel.Scale(c.y[i*channels:][:channels], share, kernel.Fold(sums, 1))
			}
		},
		backward: func(c *call) {
			for i := range len(c.dy) / channels {
				dx := c.dx[0][i*size:][:size]
				kernel.Scale(dx[:channels], share, c.dy[i*channels:])
				for n := channels; n < size; n *= 2 {
					copy(dx[n:], dx[:n])
				}
			}
		},
		blind: true,
	}
}
