package cpu

import (
	"fmt"
	"hash/crc32"
	"math/rand/v2"

	"github.com/go-qat/qat/internal/graph"
	"github.com/go-qat/qat/internal/kernel"
	"github.com/go-qat/qat/internal/shapes"
)

// A noiseMap sets dst to the noisy form of src, or if backward to the gradient from
// that of the result. Both directions make the same draws.
type noiseMap func(dst, src []float32, shape []int, random *rand.Rand, backward bool)

func noiseRoutine(n graph.Noise, s *stage) routine {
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
		ignoresY: true,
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
		kernel.Multiply(dst, src, gains[at:])
		if !backward {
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
