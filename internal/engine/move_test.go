package engine

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/go-qat/qat/internal/kernel/kerneltest"
	"github.com/go-qat/qat/internal/parallel"
)

// move returns one of random spans, long and short, with its result.
func (r trial) move(x []tensor) (Move, tensor) {
	y := tensor{Image: Image{Height: 1 + r.IntN(6), Width: 1 + r.IntN(6), Channels: 1 + r.IntN(40), Zero: x[0].Zero}}
	var m Move
	for size, longest := y.Height*y.Width*y.Channels, 1<<r.IntN(8); m.Len() < size; {
		operand, n := r.IntN(len(x)+1)-1, min(1+r.IntN(longest), size-m.Len())
		from, codes := 0, slices.Repeat([]int8{int8(y.Zero)}, n)
		if operand != Padding {
			from = r.IntN(len(x[operand].codes))
			codes = x[operand].codes[from:min(from+n, len(x[operand].codes))]
		}
		m, y.codes = m.Append(int32(operand), int32(from), int32(len(codes))), append(y.codes, codes...)
	}
	return m, y
}

// TestMovesBetweenFrames moves from a plain image and from a convolution's, into the frame of another.
func TestMovesBetweenFrames(t *testing.T) {
	const room = 1 << 17
	kerneltest.OnEachPath(t, func(t *testing.T, rng *rand.Rand) {
		for range 60 {
			r := trial{Rand: rng, pipeline: NewPipeline(2*room, 0), narrow: rng.IntN(3) == 0}
			p := r.pipeline
			p.threads, p.minPartTime[0] = 3, 1
			x := tensor{Image: r.image(1+rng.IntN(8), 1+rng.IntN(8), 1+rng.IntN(40)).At(0)}
			x.codes = r.codes(x.Height*x.Width*x.Channels, x.Min, x.Max)
			first, framed := r.conv(r.geometry(x.Image), x)
			framed.Frame = Frame{pad: [2][2]int{{rng.IntN(2)}, {rng.IntN(2)}}, split: 2 * rng.IntN(2)}
			framed.Image = p.Append(first, framed.Image, x.Image)

			move, moved := r.move([]tensor{x, framed})
			last, y := r.conv(r.geometry(moved.Image), moved)
			moved.Frame = last.Frame()
			p.Append(last, y.At(room), p.Append(move, moved.Image, x.Image, framed.Image))

			runner := p.NewRunner()
			copy(runner.Memory, parallel.View[byte](x.codes))
			for _, runner.granularity = range []int{0, serial} {
				clear(runner.Memory[room : 2*room])
				runner.Run(0, p.Len())
				if !slices.Equal(parallel.View[int8](runner.Memory[room:][:len(y.codes)]), y.codes) {
					t.Fatalf("the result differs after %v into %+v", move, moved.Image)
				}
			}
		}
	})
}
