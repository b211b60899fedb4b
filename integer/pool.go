package integer

import (
	"math"
	"slices"

	"github.com/go-qat/qat/internal/engine"
	"github.com/go-qat/qat/internal/parallel"
	"github.com/go-qat/qat/internal/shapes"
	"github.com/go-qat/qat/quantizers"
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

func (p *MaxPool) engineOp(l *Layer) engine.Op {
	// Padding takes memory here, and a file may ask for any amount.
	g := geometryOf(l, p.Window, l.Output.Channels())
	if l.Output.Type != Int8 || p.Margin(g.Height, g.Width, g.Channels) > 8*l.Inputs[0].Size() {
		return nil
	}
	return engine.MaxPool(g)
}

// engineOp is a depthwise convolution by ones, where no window holds padding.
func (p *AveragePool) engineOp(l *Layer) engine.Op {
	// The ones take memory, the more so where the window moves.
	const mostTaps, mostMoving = 1 << 16, 1 << 10
	if p.Pad != [2][2]int{} || p.Taps() > mostTaps || p.Taps() > mostMoving && l.Output.Shape[1] > 1 {
		return nil
	}
	// A multiplier that is a little too large takes halves away from zero.
	in, out, n := l.Inputs[0], *l.Output, l.Output.Channels()
	mean := quantizers.NewRescale((1+0x1p-27)/float64(p.Taps()), 31, quantizers.HalfUp)
	w := Weights{
		Codes:    slices.Repeat([]int8{1}, p.Taps()*n),
		Bias:     slices.Repeat([]int64{int64(p.Taps()) * int64(in.Zero)}, n),
		Channels: slices.Repeat([]quantizers.Channel{{Factor: 1, Rescale: mean}}, n),
	}
	out.Zero = 0
	return w.convolve(in, &out, geometryOf(l, p.Window, n))
}

func (p *MaxPool) compile(l *Layer) routine {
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
	return widened(l, func(y []int32, x [][]int32, _ *parallel.Scratch) {
		shapes.Fill(y, start)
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
