package cpu

import (
	"fmt"
	"hash/crc32"
	"math"
	"math/rand/v2"

	"github.com/go-qat/qat/internal/graph"
	"github.com/go-qat/qat/internal/kernel"
	"github.com/go-qat/qat/internal/shapes"
)

// A noiseMap maps src to dst, or if backward its gradient. Both draw alike.
type noiseMap func(dst, src []float32, shape []int, random *rand.Rand, backward bool)

func noiseRoutine(n graph.Noise, s *step) routine {
	id := uint64(crc32.ChecksumIEEE([]byte(s.block.Out.Name)))
	sources := make([]rand.PCG, s.Batch)
	randoms := make([]*rand.Rand, s.Batch)
	for i := range randoms {
		randoms[i] = rand.New(&sources[i])
	}
	var noise noiseMap
	if s.Train {
		noise = newNoiseMap(n, s.block.Shape, rand.New(rand.NewPCG(s.Seed, id)))
	}
	apply := func(dst, src []float32, c *call, backward bool) {
		if s.Noise == 0 || !s.Train {
			copy(dst, src)
			return
		}
		sources[c.sample].Seed(s.Noise^s.Seed<<32, id<<32|s.place(c.sample))
		noise(dst, src, s.block.Shape, randoms[c.sample], backward)
	}
	return routine{
		forward:  func(c *call) { apply(c.y, c.x[0], c, false) },
		backward: func(c *call) { apply(c.dx[0], c.dy, c, true) },
		blind:    true,
	}
}

// newNoiseMap returns the map for samples of a shape. It may draw ahead from random.
func newNoiseMap(n graph.Noise, shape []int, random *rand.Rand) noiseMap {
	switch n := n.(type) {
	case graph.Jitter:
		return newJitter(n, shape, random)
	case graph.Tone:
		return tone(n).apply
	case graph.Warp:
		return warp(n).apply
	}
	panic(fmt.Sprintf("cpu: unknown noise %T", n))
}

type (
	tone graph.Tone
	warp graph.Warp
)

// newJitter draws one long run of gains and offsets. As with [dropMasks], each
// sample gets a window of it.
func newJitter(j graph.Jitter, shape []int, random *rand.Rand) noiseMap {
	n := shapes.Size(shape) + maskPlaces
	gains, offsets := make([]float32, n), make([]float32, n)
	for i := range n {
		gains[i], offsets[i] = j(random)
	}
	return func(dst, src []float32, _ []int, random *rand.Rand, backward bool) {
		at := random.IntN(maskPlaces)
		if kernel.Multiply(dst, src, gains[at:]); !backward {
			kernel.Add(dst, dst, offsets[at:])
		}
	}
}

func (t tone) apply(dst, src []float32, shape []int, random *rand.Rand, backward bool) {
	contrast, brightness := t.Draw(random)
	limits, channels := t.Range, shape[len(shape)-1]
	if backward {
		brightness, limits = 0, graph.Unbounded
	}
	for c := range channels {
		sum := 0.0
		for i := c; i < len(src); i += channels {
			sum += float64(src[i])
		}
		offset := (1-contrast)*float32(sum/float64(len(src)/channels)) + brightness
		for i := c; i < len(src); i += channels {
			dst[i] = min(max(contrast*src[i]+offset, limits.Min), limits.Max)
		}
	}
}

func (w warp) apply(dst, src []float32, shape []int, random *rand.Rand, backward bool) {
	m, height, width, channels := w.Draw(random), shape[0], shape[1], shape[2]
	clear(dst)
	centre := [2]float64{float64(height-1) / 2, float64(width-1) / 2}
	for pixel, y, x := 0, 0, 0; y < height; pixel++ {
		var at [2][2]int
		var share [2]float32 // of the later neighbour
		for axis, row := range &m {
			position := row[0]*(float64(y)-centre[0]) + row[1]*(float64(x)-centre[1]) + row[2] + centre[axis]
			if w.Nearest {
				position = math.Floor(position + 0.5)
			}
			low := math.Floor(position)
			i, n := int(low), shape[axis]
			if at[axis], share[axis] = [2]int{i, i + 1}, float32(position-low); i < 0 || i+1 >= n {
				at[axis] = [2]int{w.Edge(i, n), w.Edge(i+1, n)}
			}
		}
		if x++; x == width {
			y, x = y+1, 0
		}
		weights := [4]float32{(1 - share[0]) * (1 - share[1]), (1 - share[0]) * share[1], share[0] * (1 - share[1]), share[0] * share[1]}
		if !backward && at[0][0]|at[0][1]|at[1][0]|at[1][1] >= 0 {
			pixelAt := func(row, column int) []float32 { return src[(at[0][row]*width+at[1][column])*channels:][:channels] }
			out, a, b, c, d := dst[pixel*channels:][:channels], pixelAt(0, 0), pixelAt(0, 1), pixelAt(1, 0), pixelAt(1, 1)
			for i := range out {
				out[i] = weights[0]*a[i] + weights[1]*b[i] + weights[2]*c[i] + weights[3]*d[i]
			}
			continue
		}
		for corner, weight := range weights {
			row, column := at[0][corner/2], at[1][corner%2]
			to, from := pixel*channels, (row*width+column)*channels
			switch outside := min(row, column) < 0; {
			case weight == 0 || outside && backward:
			case outside:
				for c := range channels {
					dst[to+c] += weight * w.Fill
				}
			default:
				if backward {
					to, from = from, to
				}
				for c, v := range src[from:][:channels] {
					dst[to+c] += weight * v
				}
			}
		}
	}
}
