package kernel

import (
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"testing"
	"unsafe"

	"github.com/go-qat/qat/internal/parallel"
	"github.com/go-qat/qat/internal/shapes"
)

// uses counts the program's calls of each routine that has conditions of its own.
func (r trial) uses(counts map[string]int) {
	p, address := r.program, func(f routine) uintptr { return *(*uintptr)(unsafe.Pointer(&f)) }
	for name, routines := range map[string][]routine{
		"pairs of bytes": {p.words[Uint8].excess}, "pairs of Int16": {p.words[Int16].excess}, "sparse": {p.nonzeros},
		"nibbles": {p.words[p.word.bytes()].packed.run}, "packed bytes": {p.words[Int16].packed.run}, "narrow": p.words[narrowUint8].slide[:],
	} {
		if routines[0] == nil || p.words[Uint8].paired == nil && strings.HasPrefix(name, "pairs") {
			continue
		}
		counts[name] += 0
		for _, s := range p.steps {
			for _, c := range s[grains-1].parts[0] {
				counts[name] += flag(slices.ContainsFunc(routines, func(f routine) bool { return address(f) == address(c.run) }))
			}
		}
	}
}

// TestLayersAtTheirLimits gives the routines for wide and deep layers the extreme
// codes and weights of each width, at which their sums are nearest to overflowing.
func TestLayersAtTheirLimits(t *testing.T) {
	const room = 1 << 15
	window := shapes.Window{Size: [2]int{3, 3}, Stride: shapes.Point.Stride, Dilation: shapes.Point.Dilation, Pad: [2][2]int{{1, 1}, {1, 1}}}
	geometries := []Geometry{
		{shapes.Point, 3, 3, 301, 70, 1}, {shapes.Point, 4, 4, 64, 64, 1}, {shapes.Point, 1, 1, 700, 192, 1}, {shapes.Point, 1, 1, 130, 129, 1},
		{window, 8, 16, 64, 64, 1}, {window, 4, 4, 40, 40, 40},
	}
	widths := [][2]int{{4, 4}, {8, 4}, {4, 8}, {8, 8}, {7, 7}, {4, 5}, {5, 7}}
	if testing.Short() {
		widths = widths[:2]
	}
	onEachPath(t, func(t *testing.T, rng *rand.Rand) {
		counts := map[string]int{}
		for _, g := range geometries {
			for _, bits := range widths {
				r := trial{Rand: rng, program: NewProgram(2*room, 0), weightBits: bits[1]}
				x := tensor{Image: Image{Height: g.Height, Width: g.Width, Channels: g.Channels, Min: 128 - 1<<bits[0], Max: 127}}
				x.Zero, x.codes = x.Min, r.codes(g.Height*g.Width*g.Channels, x.Min, x.Max)
				if rng.IntN(2) == 0 {
					shapes.Fill(x.codes, int8(x.Max))
				}
				conv, y := r.conv(g, x)
				framed, _ := r.program.staged(x.At(0), conv.Frame(), g.Channels, 1)
				r.program.Append(conv, y.At(room), framed)
				runner := r.program.NewRunner()
				copy(runner.Memory, parallel.View[byte](x.codes))
				if runner.Run(0, r.program.Len()); !slices.Equal(parallel.View[int8](runner.Memory[room:][:len(y.codes)]), y.codes) {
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
// steps follow each other without waiting. The race detector sees any that should not.
func TestThreadsWaitWhereTheyMust(t *testing.T) {
	const room, side, channels = 1 << 13, 12, 16
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(3))
	window := shapes.Window{Size: [2]int{3, 1}, Stride: shapes.Point.Stride, Dilation: shapes.Point.Dilation, Pad: [2][2]int{{1, 1}}}
	onEachPath(t, func(t *testing.T, rng *rand.Rand) {
		r := trial{Rand: rng, program: NewProgram(2*room, 0), narrow: true}
		p := r.program
		p.grains[0] = 1
		first := tensor{Image: r.image(side, side, channels).At(0)}
		first.codes = r.codes(side*side*channels, first.Min, first.Max)
		layer := func(w shapes.Window, groups int, x tensor, frame Frame) tensor {
			conv, y := r.conv(Geometry{w, side, side, channels, channels, groups}, x)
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
			var sum *CodeSum
			if sum, x = r.sum(skip, mixed); block == 5 {
				x.Image = x.At(room)
			} else {
				x.pad = window.Pad
			}
			x.Image = p.Append(sum, x.Image, skip.Image, mixed.Image)
			p.Release(skip.Image)
			p.Release(mixed.Image)
		}
		if !slices.ContainsFunc(p.steps, func(s step) bool { return s[0].follows }) {
			t.Error("every step waits")
		}
		runner := p.NewRunner()
		copy(runner.Memory, parallel.View[byte](first.codes))
		for runner.grain = 0; runner.shared.before < 40*int64(p.Len()); {
			if runner.Run(0, p.Len()); !slices.Equal(parallel.View[int8](runner.Memory[room:][:len(x.codes)]), x.codes) {
				t.Fatal("the codes differ")
			}
		}
	})
}

// TestThreadsWaitForAReshapedImage adds a result that it knows by its place alone, in another shape.
func TestThreadsWaitForAReshapedImage(t *testing.T) {
	const room, channels = 1 << 13, 16
	r := trial{Rand: rand.New(rand.NewPCG(1, 2)), program: NewProgram(2*room, 0)}
	p := r.program
	p.threads, p.grains[0] = 2, 1
	x := tensor{r.image(12, 12, channels).At(0), make([]int8, 12*12*channels)}
	conv, y := r.conv(Geometry{shapes.Point, 12, 12, channels, channels, 1}, x)
	p.Append(conv, y.At(room), x.Image)
	y.Height, y.Width = 9, 16
	sum, z := r.sum(y, y)
	p.Append(sum, z.Image, y.At(room), y.At(room))
	if p.steps[p.Len()-1][0].follows {
		t.Error("a thread does not wait for rows that another makes")
	}
}
