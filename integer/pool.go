package integer

import (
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
	if !l.Output.fitsEngine() || p.Margin(g.Height, g.Width, g.Channels) > 8*l.Inputs[0].Size() {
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
	// A multiplier that is a little too large takes halves away from zero. With
	// int16 it would take more than those, if they came from many taps.
	const mostWideTaps = 1 << 10
	if l.Output.Type == Int16 && p.Taps() > mostWideTaps {
		return nil
	}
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
	switch l.Output.Type {
	case Int8:
		return maxPool[int8](l, p.Window)
	case Int16:
		return maxPool[int16](l, p.Window)
	}
	return maxPool[int32](l, p.Window)
}

func maxPool[T int8 | int16 | int32](l *Layer, w Window) routine {
	in, lo, hi := l.Inputs[0], T(l.Output.Min), T(l.Output.Max)
	sources, taps, n := w.Sources(in.Shape[0], in.Shape[1]), w.Taps(), in.Channels()
	return func(y []byte, x [][]byte, _ *parallel.Scratch) {
		results, codes := parallel.View[T](y), parallel.View[T](x[0])
		shapes.Fill(results, lo)
		for pixel := range len(results) / n {
			largest := results[pixel*n:][:n]
			for _, source := range sources[pixel*taps:][:taps] {
				if source < 0 {
					continue
				}
				for c, code := range codes[int(source)*n:][:len(largest)] {
					largest[c] = min(max(largest[c], code), hi)
				}
			}
		}
	}
}

func (p *AveragePool) compile(l *Layer) routine {
	in, out := l.Inputs[0], l.Output
	sources, taps, n := p.Sources(in.Shape[0], in.Shape[1]), p.Taps(), in.Channels()
	return widened(l, func(y []int32, x [][]int32, _ *parallel.Scratch) {
		clear(y)
		for pixel := range len(y) / n {
			sums, count := y[pixel*n:][:n], int32(0)
			for _, source := range sources[pixel*taps:][:taps] {
				if source < 0 {
					continue
				}
				for c, code := range x[0][int(source)*n:][:n] {
					sums[c] += code
				}
				count++
			}
			for c, sum := range sums {
				sums[c] = min(max(divideAway(sum, max(count, 1)), out.Min), out.Max)
			}
		}
	})
}

// divideAway rounds halves away from zero.
func divideAway(sum, count int32) int32 {
	if sum < 0 {
		return (sum - count/2) / count
	}
	return (sum + count/2) / count
}
