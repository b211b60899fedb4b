package integer

import (
	"math"

	"github.com/go-qat/qat/internal/kernel"
)

// MaxPool takes the largest code in each window. Padding is left out.
type MaxPool struct{ Window }

// AveragePool takes the mean of the codes in each window, halves away from
// zero, without taking off the zero point. Padding is not counted.
type AveragePool struct{ Window }

func poolShape(l *Layer, w Window) ([]int, error) {
	if err := l.expectAligned(1); err != nil {
		return nil, err
	}
	return l.slide(w, l.Inputs[0].Channels())
}

func (p *MaxPool) shape(l *Layer) ([]int, error)     { return poolShape(l, p.Window) }
func (p *AveragePool) shape(l *Layer) ([]int, error) { return poolShape(l, p.Window) }

func (p *MaxPool) compile(l *Layer) routine {
	if in, out := l.Inputs[0], l.Output; out.Type == Int8 && in.Max <= out.Max {
		sources, taps, n := p.Sources(in.Shape[0], in.Shape[1]), p.Taps(), in.Channels()
		return func(y []byte, x [][]byte, _ *kernel.Scratch) {
			largest, codes := kernel.View[int8](y), kernel.View[int8](x[0])
			kernel.Fill(largest, int8(out.Min))
			for pixel := range len(y) / n {
				for _, source := range sources[pixel*taps:][:taps] {
					if source >= 0 {
						kernel.MaxCodes(largest[pixel*n:][:n], codes[int(source)*n:])
					}
				}
			}
		}
	}
	return pool(l, p.Window, math.MinInt32, func(y, x []int32) {
		for c, code := range x {
			y[c] = max(y[c], code)
		}
	}, func(largest, _ int32) int32 { return largest })
}

func (p *AveragePool) compile(l *Layer) routine {
	return pool(l, p.Window, 0, func(y, x []int32) {
		for c, code := range x {
			y[c] += code
		}
	}, func(sum, count int32) int32 {
		if sum < 0 {
			return (sum - count/2) / count
		}
		return (sum + count/2) / count
	})
}

func pool(l *Layer, w Window, start int32, gather func(y, x []int32), finish func(total, count int32) int32) routine {
	in, out := l.Inputs[0], l.Output
	sources, taps, n := w.Sources(in.Shape[0], in.Shape[1]), w.Taps(), in.Channels()
	return widened(l, func(y []int32, x [][]int32, _ *kernel.Scratch) {
		kernel.Fill(y, start)
		for pixel := range len(y) / n {
			totals, count := y[pixel*n:][:n], int32(0)
			for _, source := range sources[pixel*taps:][:taps] {
				if source >= 0 {
					gather(totals, x[0][int(source)*n:][:n])
					count++
				}
			}
			for c, total := range totals {
				totals[c] = min(max(finish(total, max(count, 1)), out.Min), out.Max)
			}
		}
	})
}
