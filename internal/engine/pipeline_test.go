package engine

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/go-qat/qat/internal/kernel"
	"github.com/go-qat/qat/internal/kernel/kerneltest"
	"github.com/go-qat/qat/internal/parallel"
	"github.com/go-qat/qat/internal/shapes"
)

// A tensor is an image with the codes that it should hold.
type tensor struct {
	Image
	codes []int8
}

// A trial builds a random pipeline, and works out each result directly.
type trial struct {
	*rand.Rand
	pipeline   *Pipeline
	narrow     bool
	weightBits int // if not 0, weights take the ends of that width
}

func geometry(w shapes.Window, height, width, channels, filters, groups int) kernel.Geometry {
	return kernel.Geometry{Window: w, Height: height, Width: width, Channels: channels, Filters: filters, Groups: groups}
}

// unitWindow returns a window of stride 1, with the same padding on each side.
func unitWindow(height, width, pad int) shapes.Window {
	w := shapes.Point
	w.Size, w.Pad = [2]int{height, width}, [2][2]int{{pad, pad}, {pad, pad}}
	return w
}

func (r trial) between(lo, hi int) int32 { return int32(lo + r.IntN(hi-lo+1)) }

func (r trial) image(height, width, channels int) Image {
	m := Image{Height: height, Width: width, Channels: channels, Min: math.MinInt8, Max: math.MaxInt8}
	if r.narrow {
		m.Min = r.between(-128, 111)
		m.Max = m.Min + r.between(14, 16)
	} else if r.IntN(3) == 0 {
		m.Min, m.Max = r.between(-128, 0), r.between(0, 127)
	}
	if m.Zero = m.Min; r.IntN(2) == 0 {
		m.Zero = r.between(int(m.Min), int(m.Max))
	}
	return m
}

// codes returns random ones, or often only the extremes, which test for overflow.
func (r trial) codes(n int, lo, hi int32) []int8 {
	codes := kerneltest.Whole[int8](r.Rand, n, int(lo), int(hi))
	for i, extreme := 0, r.IntN(3) == 0; i < n && extreme; i++ {
		codes[i] = int8(lo + r.between(0, 1)*(hi-lo))
	}
	return codes
}

// conv returns a convolution of x whose results spread over y's codes.
func (r trial) conv(g kernel.Geometry, x tensor) (*Conv, tensor) {
	largest, out := int32(127), g.OutputSize()
	if r.narrow {
		largest = r.between(6, 9)
	}
	weights, bias := r.codes(g.Taps()*g.Channels/g.Groups*g.Filters, -largest-1, largest), kerneltest.Whole[int32](r.Rand, g.Filters, -300, 300)
	if r.weightBits > 0 {
		largest = 1<<(r.weightBits-1) - 1
		weights = r.codes(len(weights), max(-largest-1, -127), largest)
		for i := 0; i < len(weights); i += g.Filters {
			weights[i], weights[i+1] = int8(largest), int8(max(-largest-1, -127))
		}
	}
	sums := slices.Repeat(bias, g.Pixels())
	kerneltest.EachProduct(g, 1, func(i, j, k int) { sums[k] += (int32(x.codes[i]) - x.Zero) * int32(weights[j]) })

	y := tensor{Image: r.image(out[0], out[1], g.Filters)}
	bound, kind := max(slices.Max(sums), -slices.Min(sums), 1), r.IntN(3)
	q := Requantizer{Zero: y.Zero, Min: y.Min, Max: y.Max, Carry: uint32(kind/2) << 31}
	for range g.Filters {
		// The first kind divides by an odd number, which a float32 can do.
		divisor := float64(max(bound/(y.Max-y.Min+1)/r.between(1, 3), 4) | 1)
		if kind > 0 {
			divisor += r.Float64()
		}
		fraction, exponent := math.Frexp(1 / divisor)
		k := Rescaling{Pre: 1, Multiplier: int32(fraction * (1 << 31)), Sign: 32, Shift: int32(-exponent - 1), Bound: bound}
		if kind == 2 {
			k.Pre, k.Sign, k.Shift = r.between(1, 3), r.between(31, 32), k.Shift+1
		}
		k.Half = 1 << k.Shift >> 1
		q.Channels = append(q.Channels, k)
	}
	for i, sum := range sums {
		y.codes = append(y.codes, int8(min(max(q.Channels[i%g.Filters].apply(sum, q.Carry)+y.Zero, y.Min), y.Max)))
	}
	return NewConv(g, weights, bias, q), y
}

func (r trial) sum(a, b tensor) (*Sum, tensor) {
	y := tensor{r.image(a.Height, a.Width, a.Channels), make([]int8, len(a.codes))}
	c := &Sum{CodeSum: kernel.CodeSum{
		A: r.between(-1<<21, 1<<21), B: r.between(-1<<21, 1<<21), Offset: r.between(-1<<26, 1<<26),
		Shift: 21, Limits: [2]int32{y.Min, y.Max},
	}}
	c.Apply(y.codes, a.codes, b.codes)
	for i := range y.codes {
		pair := [2]int8{a.codes[i], b.codes[i]}
		if i < 2 && int32(y.codes[i]) > y.Min && r.IntN(2) == 0 && (i == 0 || pair != [2]int8{a.codes[0], b.codes[0]}) {
			c.OneLess = append(c.OneLess, pair)
		}
		y.codes[i] -= int8(flag(slices.Contains(c.OneLess, pair)))
	}
	return c, y
}

func (r trial) largest(x tensor) (MaxPool, tensor) {
	g := r.geometry(x.Image)
	g.Groups, g.Filters = g.Channels, g.Channels
	y := tensor{Image: r.image(g.OutputSize()[0], g.OutputSize()[1], g.Channels)}
	y.codes = slices.Repeat([]int8{int8(y.Min)}, g.Pixels()*g.Channels)
	kerneltest.EachProduct(g, 1, func(i, _, k int) { y.codes[k] = min(max(y.codes[k], x.codes[i]), int8(y.Max)) })
	return MaxPool(g), y
}

// geometry returns one for the image, often of a kind with microkernels of its own.
func (r trial) geometry(x Image) kernel.Geometry {
	for {
		g := kerneltest.RandomGeometry(r.Rand)
		g.Height, g.Width, g.Channels = x.Height, x.Width, x.Channels
		switch r.IntN(6) {
		case 0, 3:
			g.Size, g.Stride, g.Dilation, g.Groups = [2]int{3, 3}, shapes.Point.Stride, shapes.Point.Dilation, 1
		case 1:
			g.Size[0], g.Dilation[0], g.Groups, g.Filters = 3, 1, g.Channels, g.Channels
		case 2:
			g.Groups, g.Filters = 1, 1<<r.IntN(7)
		}
		if x.Height*x.Width == 1 && r.IntN(4) > 0 {
			g.Window, g.Groups, g.Filters = shapes.Point, 1, 1+r.IntN(400)
		}
		if _, err := g.Output(g.Height, g.Width); err == nil && g.Channels%g.Groups == 0 {
			return g
		}
	}
}

// TestWinogradAtItsLimit has sums just within the room that the shift leaves,
// and enough weights for threads to share them out.
func TestWinogradAtItsLimit(t *testing.T) {
	kerneltest.OnEachPath(t, func(t *testing.T, _ *rand.Rand) {
		for channels, exact := range map[int]bool{114: true, 115: false} {
			g := geometry(unitWindow(3, 3, 0), 6, 6, channels, 80, 1)
			bound := int32(9 * channels * 255 * 128)
			q := Requantizer{Channels: slices.Repeat([]Rescaling{{1, 1 << 30, 1 << 16, 32, 17, bound}}, g.Filters), Min: -128, Max: 127}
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
			if got := parallel.View[int8](r.Memory[y.at:][:y.bytes()]); slices.Min(got) != -64 || slices.Max(got) != -64 {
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
			if forms := conv.winograds(r.pipeline, x.Image); forms != nil { // even where they are slower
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
			} else if last, z = r.largest(twin); len(z.codes) > room {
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
			for _, runner.granularity = range []int{rng.IntN(granularities), rng.IntN(2) * (granularities - 1)} {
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
		if !testing.Short() && (min(floats[0], floats[1]) == 0 || winograds[1] == 0 && kernel.Path() != "avx2" && kernel.Path() != "neon" || winograds[2] == 0 && kernel.Path() != "dotprod") {
			t.Errorf("some form was not tried: integer and float rescales %v, Winograd by axes %v", floats[:2], winograds[1:])
		}
	})
}
