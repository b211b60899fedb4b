package engine

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/go-qat/qat/internal/kernel"
	"github.com/go-qat/qat/internal/kernel/kerneltest"
	"github.com/go-qat/qat/internal/parallel"
	"github.com/go-qat/qat/internal/shapes"
)

// TestWinogradAtItsLimit has sums just within the room that the shift leaves,
// and enough weights for threads to share them out.
func TestWinogradAtItsLimit(t *testing.T) {
	kerneltest.OnEachPath(t, func(t *testing.T, _ *rand.Rand) {
		for channels, exact := range map[int]bool{114: true, 115: false} {
			g := geometry(unitWindow(3, 3, 0), 6, 6, channels, 80, 1)
			bound := int32(9 * channels * 255 * 128)
			k := Rescaling{Pre: 1, Multiplier: 1 << 30, Half: 1 << 16, Sign: 32, Shift: 17, Bound: bound}
			q := Requantizer{Channels: slices.Repeat([]Rescaling{k}, g.Filters), Min: -128, Max: 127}
			conv := NewConv(g, slices.Repeat([]int8{-128}, 9*channels*g.Filters), make([]int32, g.Filters), q)
			p := NewPipeline(1<<14, 0)
			p.threads = 2
			x := Image{Height: 6, Width: 6, Channels: channels, Zero: -128, Min: -128, Max: 127}.At(0)
			y := Image{Height: 4, Width: 4, Channels: g.Filters, Min: -128, Max: 127}.At(1 << 13)
			forms := conv.winograds(p, x)
			if (len(forms) == 2) != (exact && p.word != int8Word) {
				t.Fatalf("%d channels have %d exact forms", channels, len(forms))
			}
			if len(forms) < 2 {
				continue
			}
			forms[0].emit(y, x)
			r := p.NewRunner()
			shapes.Fill(r.Memory[:x.bytes()], 127)
			r.Run(0, p.Len())
			got := parallel.View[int8](r.Memory[y.at:][:y.bytes()])
			if slices.Min(got) != -64 || slices.Max(got) != -64 {
				t.Errorf("want codes of -64, got %d to %d", slices.Min(got), slices.Max(got))
			}
		}
	})
}

// TestPipelinesEqualTheirDefinitions chains convolutions, so that each writes in
// the frame of the next, and pools the last or adds another to it.
func TestPipelinesEqualTheirDefinitions(t *testing.T) {
	const room, guard = 1 << 17, 77 // for each input and result
	trials := 150
	if testing.Short() {
		trials = 30
	}
	kerneltest.OnEachPath(t, func(t *testing.T, rng *rand.Rand) {
		var floats, winograds [3]int
		for range trials {
			r := trial{Rand: rng, pipeline: NewPipeline(4*room, 0), narrow: rng.IntN(3) == 0}
			if rng.IntN(2) == 0 {
				r.pipeline.threads, r.pipeline.minPartTime[0] = 3, 1
			}
			x := tensor{Image: r.image(1+rng.IntN(12), 1+rng.IntN(12), 1+rng.IntN(70)).At(0)}
			if rng.IntN(8) == 0 { // a vector
				x.Image = r.image(1, 1, 1+rng.IntN(200)).At(0)
			}
			x.codes = r.codes(x.Height*x.Width*x.Channels, x.Min, x.Max)
			placed, g := []tensor{x}, r.geometry(x.Image)
			conv, y := r.conv(g, x)
			geometries := []kernel.Geometry{g}
			for range rng.IntN(3) {
				geometries = append(geometries, r.geometry(y.Image))
				next, z := r.conv(geometries[len(geometries)-1], y)
				y.Frame = next.Frame()
				y.Image = r.pipeline.Append(conv, y.Image, x.Image)
				r.pipeline.Release(x.Image)
				x, conv, y = y, next, z
			}
			if len(y.codes) > room {
				continue
			}
			floats[flag(conv.requantizer.floats != nil)]++
			twin := y
			y.Image = r.pipeline.Append(conv, y.At(room), x.Image)
			twin.pad[rng.IntN(2)][rng.IntN(2)] = rng.IntN(2)
			forms := conv.winograds(r.pipeline, x.Image)
			if forms != nil { // even where they are slower
				w := forms[rng.IntN(len(forms))]
				twin.Image = w.emit(twin.Image, x.Image)
				winograds[w.axes]++
			} else {
				twin.Image = r.pipeline.Append(conv, twin.Image, x.Image)
			}
			var last Op
			var z tensor
			other := tensor{y.At(3 * room), r.codes(len(y.codes), y.Min, y.Max)}
			if rng.IntN(2) == 0 {
				last, z = r.sum(twin, other)
			} else {
				last, z = r.largest(twin)
			}
			if len(z.codes) > room {
				continue
			}
			z.Image = r.pipeline.Append(last, z.At(2*room), twin.Image, other.Image)
			placed = append(placed, y, z, other)

			runner := r.pipeline.NewRunner()
			memory := runner.Memory
			shapes.Fill(memory[:4*room], guard)
			shapes.Fill(memory[r.pipeline.size:], guard)
			copy(memory, parallel.View[byte](placed[0].codes))
			copy(memory[other.at:], parallel.View[byte](other.codes))
			// The second run finds what the first did to the borders.
			for _, runner.granularity = range []int{rng.IntN(granularities), rng.IntN(2) * serial} {
				for _, m := range placed[1:3] {
					shapes.Fill(memory[m.at:][:len(m.codes)], guard)
				}
				runner.Run(0, r.pipeline.Len())
			}
			rest := [][]byte{memory[r.pipeline.size:]}
			for i, m := range placed {
				if !slices.Equal(parallel.View[int8](memory[m.at:][:len(m.codes)]), m.codes) {
					t.Fatalf("tensor %d differs after %+v", i, geometries)
				}
				rest = append(rest, memory[m.at:][roundUp(len(m.codes), parallel.CacheLine):room])
			}
			if slices.ContainsFunc(slices.Concat(rest...), func(b byte) bool { return b != guard }) {
				t.Fatalf("a microkernel wrote outside its image in %+v", geometries)
			}
		}
		lacksOneAxis := winograds[1] == 0 && kernel.Path() != "avx2" && kernel.Path() != "neon"
		lacksTwoAxes := winograds[2] == 0 && kernel.Path() != "dotprod"
		if !testing.Short() && (min(floats[0], floats[1]) == 0 || lacksOneAxis || lacksTwoAxes) {
			t.Errorf("some form was not tried: integer and float rescales %v, Winograd by axes %v",
				floats[:2], winograds[1:])
		}
	})
}
