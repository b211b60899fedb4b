package cpu

import (
	"slices"

	"github.com/go-qat/qat/internal/graph"
	"github.com/go-qat/qat/internal/kernel"
)

// A pooled is a span of the input that one tap gives to a span of the result.
type pooled struct {
	span
	first bool    // it is the first tap of its windows
	share float32 // its weight in their mean
}

// extendPooled adds p to a list, as part of the last entry if it goes on from that.
func extendPooled(all []pooled, p pooled) []pooled {
	if len(all) > 0 {
		last := &all[len(all)-1]
		if last.precedes(p.span) && last.first == p.first && last.share == p.share {
			last.n += p.n
			return all
		}
	}
	return append(all, p)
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
				all = extendPooled(all, p)
				begun[column] = true
			}
		}
		pixel += out[1]
	}
	return all
}

func maxPoolRoutine(p graph.MaxPool, s *stage) routine {
	all := poolSpans(p.Window, s.strip.In[0])
	return routine{
		forward: func(c *call) {
			for _, p := range all {
				y := c.y[p.to:][:p.n]
				if p.first {
					copy(y, c.x[0][p.from:])
				} else {
					kernel.Max(y, c.x[0][p.from:])
				}
			}
		},
		backward: func(c *call) {
			clear(c.dx[0])
			for _, p := range all {
				kernel.MaxGradient(c.dx[0][p.from:][:p.n], c.dy[p.to:], c.x[0][p.from:], c.y[p.to:])
			}
		},
		needsX: true,
	}
}

func averagePoolRoutine(p graph.AveragePool, s *stage) routine {
	in := s.strip.In[0]
	wholeRows := p.Pad == [2][2]int{} && p.Size[1] == in.Shape[1]
	if wholeRows && (p.Size[0] == in.Shape[0] || p.Size[0] == 1 && p.Stride[0] == 1) {
		return meanRoutine(p.Taps(), in.Channels())
	}
	all := poolSpans(p.Window, in)
	return routine{
		forward: func(c *call) {
			for _, p := range all {
				y := c.y[p.to:][:p.n]
				if p.first {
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
		ignoresY: true,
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
				kernel.Scale(c.y[i*channels:][:channels], share, kernel.Total(sums, 1))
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
		ignoresY: true,
	}
}
