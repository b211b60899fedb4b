package engine

import (
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"testing"
	"unsafe"

	"github.com/go-qat/qat/internal/kernel"
	"github.com/go-qat/qat/internal/kernel/kerneltest"
	"github.com/go-qat/qat/internal/parallel"
	"github.com/go-qat/qat/internal/shapes"
)

// uses counts the pipeline's calls of each microkernel that has conditions of its own.
func (r trial) uses(counts map[string]int) {
	p, address := r.pipeline, func(f microkernel) uintptr { return *(*uintptr)(unsafe.Pointer(&f)) }
	for name, microkernels := range map[string][]microkernel{
		"pairs of bytes": {p.words[uint8Word].correction},
		"pairs of int16": {p.words[int16Word].correction},
		"sparse":         {p.nonzeros},
		"nibbles":        {p.words[p.word.bytes()].packed.run},
		"packed bytes":   {p.words[int16Word].packed.run},
		"narrow":         p.words[narrowWord].slide[:],
	} {
		if microkernels[0] == nil || p.words[int16Word].paired == nil && strings.HasPrefix(name, "pairs") {
			continue
		}
		counts[name] += 0
		for _, s := range p.dispatches {
			for _, c := range s[serial].parts[0] {
				called := func(f microkernel) bool { return address(f) == address(c.run) }
				counts[name] += flag(slices.ContainsFunc(microkernels, called))
			}
		}
	}
}

// TestLayersAtTheirLimits gives the microkernels for wide and deep layers the extreme
// codes and weights of each width, at which their sums are nearest to overflowing.
func TestLayersAtTheirLimits(t *testing.T) {
	const room = 1 << 15
	geometries := []kernel.Geometry{
		geometry(shapes.Point, 3, 3, 301, 70, 1),
		geometry(shapes.Point, 4, 4, 64, 64, 1),
		geometry(shapes.Point, 1, 1, 700, 192, 1),
		geometry(shapes.Point, 1, 1, 301, 128, 1),
		geometry(shapes.Point, 1, 1, 130, 129, 1),
		geometry(unitWindow(3, 3, 1), 8, 16, 64, 64, 1),
		geometry(unitWindow(3, 3, 1), 4, 4, 40, 40, 40),
	}
	widths := [][2]int{{4, 4}, {8, 4}, {4, 8}, {8, 8}, {7, 7}, {4, 5}, {5, 7}}
	if testing.Short() {
		widths = widths[:2]
	}
	kerneltest.OnEachPath(t, func(t *testing.T, rng *rand.Rand) {
		counts := map[string]int{}
		for i, g := range geometries {
			for _, bits := range widths {
				r := trial{Rand: rng, pipeline: NewPipeline(2*room, 0), weightBits: bits[1]}
				x := tensor{Image: Image{Height: g.Height, Width: g.Width, Channels: g.Channels}}
				x.Min, x.Max = 128-1<<bits[0], 127
				x.Zero = x.Min + int32(i%2) // a dense layer skips only zeros that are the least code
				x.codes = r.codes(g.Height*g.Width*g.Channels, x.Min, x.Max)
				if rng.IntN(2) == 0 {
					shapes.Fill(x.codes, int8(x.Max))
				}
				conv, y := r.conv(g, x)
				framed, _ := r.pipeline.copied(x.At(0), conv.Frame(), g.Channels, 1)
				r.pipeline.Append(conv, y.At(room), framed)
				runner := r.pipeline.NewRunner()
				copy(runner.Memory, parallel.View[byte](x.codes))
				runner.Run(0, r.pipeline.Len())
				if !slices.Equal(parallel.View[int8](runner.Memory[room:][:len(y.codes)]), y.codes) {
					t.Errorf("%+v differs at %v bits", g, bits)
				}
				r.uses(counts)
			}
		}
		for name, n := range counts {
			if n == 0 && !testing.Short() {
				t.Errorf("no layer tried %s", name)
			}
		}
	})
}

// TestThreadsWaitWhereTheyMust runs separable blocks with sums, many of whose
// dispatches have no barrier. The race detector sees any that needs one.
func TestThreadsWaitWhereTheyMust(t *testing.T) {
	const room, side, channels = 1 << 13, 12, 16
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(3))
	window := unitWindow(3, 1, 0)
	window.Pad[0] = [2]int{1, 1}
	kerneltest.OnEachPath(t, func(t *testing.T, rng *rand.Rand) {
		r := trial{Rand: rng, pipeline: NewPipeline(2*room, 0), narrow: true}
		p := r.pipeline
		p.minPartTime[0] = 1
		first := tensor{Image: r.image(side, side, channels).At(0)}
		first.codes = r.codes(side*side*channels, first.Min, first.Max)
		layer := func(w shapes.Window, groups int, x tensor, frame Frame) tensor {
			conv, y := r.conv(geometry(w, side, side, channels, channels, groups), x)
			y.Frame = frame
			y.Image = p.Append(conv, y.Image, x.Image)
			return y
		}
		x := layer(shapes.Point, 1, first, Frame{pad: window.Pad})
		for block := range 6 {
			wide := layer(window, []int{1, channels}[block%2], x, Frame{})
			skip, mixed := layer(shapes.Point, 1, x, Frame{}), layer(shapes.Point, 1, wide, Frame{})
			p.Release(x.Image)
			p.Release(wide.Image)
			var sum *Sum
			sum, x = r.sum(skip, mixed)
			if block == 5 {
				x.Image = x.At(room)
			} else {
				x.pad = window.Pad
			}
			x.Image = p.Append(sum, x.Image, skip.Image, mixed.Image)
			p.Release(skip.Image)
			p.Release(mixed.Image)
		}
		if !slices.ContainsFunc(p.dispatches, func(s dispatch) bool { return s[0].noBarrier }) {
			t.Error("every dispatch waits")
		}
		runner := p.NewRunner()
		copy(runner.Memory, parallel.View[byte](first.codes))
		for runner.granularity = 0; runner.shared.before < 40*int64(p.Len()); {
			runner.Run(0, p.Len())
			if !slices.Equal(parallel.View[int8](runner.Memory[room:][:len(x.codes)]), x.codes) {
				t.Fatal("the codes differ")
			}
		}
	})
}

// TestThreadsWaitForAReshapedImage adds a result that it knows by its place alone, in another shape.
func TestThreadsWaitForAReshapedImage(t *testing.T) {
	const room, channels = 1 << 13, 16
	r := trial{Rand: rand.New(rand.NewPCG(1, 2)), pipeline: NewPipeline(2*room, 0)}
	p := r.pipeline
	p.threads, p.minPartTime[0] = 2, 1
	x := tensor{r.image(12, 12, channels).At(0), make([]int8, 12*12*channels)}
	conv, y := r.conv(geometry(shapes.Point, 12, 12, channels, channels, 1), x)
	p.Append(conv, y.At(room), x.Image)
	y.Height, y.Width = 9, 16
	sum, z := r.sum(y, y)
	p.Append(sum, z.Image, y.At(room), y.At(room))
	if p.dispatches[p.Len()-1][0].noBarrier {
		t.Error("a thread does not wait for rows that another makes")
	}
}
