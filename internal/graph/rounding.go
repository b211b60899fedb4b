package graph

import (
	"math"
	"math/rand/v2"
	"slices"

	"github.com/go-qat/qat/internal/kernel"
	"github.com/go-qat/qat/internal/parallel"
	"github.com/go-qat/qat/quantizers"
)

const (
	// maxPatches is how many of a batch's windows a Rounder looks at.
	maxPatches = 2048
	// maxDepth is the most inputs of one output whose products are recorded.
	maxDepth = 2304
	// maxByteDepth is the same for weights of 8 bits, which gain less.
	maxByteDepth = 1152
	// damping is the share of the mean variance that is added to each input's, so
	// that rounding does not lean on what few samples happen to show.
	damping = 0.02
	// descents is how many times each code is reconsidered.
	descents = 4
)

// A Rounder records the inputs of a weighted block, and then rounds its weights
// so that its results change least, rather than each weight.
type Rounder struct {
	block   *Block
	g       kernel.Geometry
	depth   int // inputs of one output
	sources []int32
	rng     *rand.Rand
	pruned  bool

	count    int
	sums     [][]float32 // for each group
	products [][]float32 // for each group; nil if only the bias is corrected

	weights, offsets []float32            // as they were before any rounding
	formats          [2]quantizers.Format // of the input and the result, at the last
}

// NewRounder returns a rounder for a block with quantized weights. If the
// kernel is pruned, its zeros stay.
func NewRounder(b *Block, pruned bool) *Rounder {
	g := b.Geometry()
	r := &Rounder{
		block: b, g: g, pruned: pruned,
		depth:   g.Taps() * g.Channels / g.Groups,
		sources: g.Sources(g.Height, g.Width),
		rng:     rand.New(rand.NewPCG(1, 1)),
	}
	for range g.Groups {
		r.sums = append(r.sums, make([]float32, r.depth))
		if b.Weights.Steps != nil && r.depth <= maxDepth || b.Weights.Bits == 8 && r.depth <= maxByteDepth {
			r.products = append(r.products, parallel.Make[float32](r.depth*r.depth))
		}
	}
	return r
}

// Record takes a batch of the block's input.
func (r *Rounder) Record(x []float32, s *parallel.Scratch) {
	g, pixels := r.g, r.g.Pixels()
	image, channels := g.Height*g.Width*g.Channels, g.Channels/g.Groups
	windows := len(x) / image * pixels
	picks := parallel.Borrow[int32](s, min(windows, maxPatches/min(g.Groups, 8)))
	for i := range picks {
		lo, hi := parallel.Split(windows, len(picks), i)
		picks[i] = int32(lo + r.rng.IntN(hi-lo))
	}
	r.count += len(picks)
	patches := parallel.Borrow[float32](s, len(picks)*r.depth)
	gram := kernel.NewWeightGradient(pointwise(r.depth, r.depth), kernel.Float32, len(picks))
	for group, sums := range r.sums {
		clear(patches)
		for i, pick := range picks {
			patch, from := patches[i*r.depth:][:r.depth], x[int(pick)/pixels*image+group*channels:]
			for tap, source := range r.sources[int(pick)%pixels*g.Taps():][:g.Taps()] {
				if source >= 0 {
					copy(patch[tap*channels:][:channels], from[int(source)*g.Channels:])
				}
			}
			kernel.Add(sums, sums, patch)
		}
		if r.products != nil {
			gram.Run(r.products[group], patches, patches, true, s)
		}
	}
}

// Round moves the weights onto their best codes, and takes the mean error that remains off the
// block's bias. It ends the recording. A later call, for other formats, starts from the same weights.
func (r *Rounder) Round(t quantizers.Target, in, out quantizers.Format) {
	b, n := r.block, r.g.Filters
	weights, _ := b.Kernel()
	if weights.Frozen || r.formats == [2]quantizers.Format{in, out} {
		return
	}
	r.formats = [2]quantizers.Format{in, out}
	offset, sign := b.offset()
	if r.weights == nil {
		r.endRecording(weights, offset)
	}
	copy(weights.Data, r.weights)
	fold := NewFold(b)
	fold.Deploy(t, in, out)
	codes := make([]float32, len(weights.Data))
	fold.Round(codes)

	parallel.For(n, func(c int, s *parallel.Scratch) {
		column := func(all []float32) []float32 {
			values := parallel.Borrow[float32](s, r.depth)
			for i := range values {
				values[i] = all[i*n+c]
			}
			return values
		}
		w := column(weights.Data)
		drift := r.roundChannel(w, column(codes), fold.Steps[c], c/(n/r.g.Groups), s)
		for i, weight := range w {
			weights.Data[i*n+c] = weight
		}
		if offset != nil {
			offset.Data[c] = r.offsets[c] - sign*drift
		}
	})
}

func (r *Rounder) endRecording(weights, offset *Param) {
	r.weights = slices.Clone(weights.Data)
	if offset != nil {
		r.offsets = slices.Clone(offset.Data)
	}
	for group, means := range r.sums {
		kernel.Scale(means, 1/float32(r.count), means)
		if r.products != nil {
			r.weigh(r.products[group], means, offset != nil)
		}
	}
}

// roundChannel moves the weights w of one output channel, given their nearest codes.
// It returns the mean error that the codes leave in its result.
func (r *Rounder) roundChannel(w, nearest []float32, step float32, group int, s *parallel.Scratch) float32 {
	code, miss := parallel.Borrow[float32](s, r.depth), parallel.Borrow[float32](s, r.depth)
	copy(code, nearest)
	kernel.Combine(miss, 1, code, -1/step, w)

	// A step that is not learned follows the largest weight, which must then stay, and stay the largest.
	least, most := r.block.Weights.Limits()
	lo, hi, learned := float32(least), float32(most), r.block.Weights.Steps != nil
	peak := max(slices.Max(w), -slices.Min(w))
	if !learned {
		hi = max(slices.Max(nearest), -slices.Min(nearest))
		lo = -hi
	}
	if r.products != nil {
		fixed := func(i int) bool { return r.pruned && w[i] == 0 || !learned && max(w[i], -w[i]) == peak }
		descend(code, miss, r.products[group], lo, hi, fixed, s)
	}
	for i := range w {
		if learned {
			w[i] = settled(w[i], code[i], step)
		} else if code[i] != nearest[i] {
			w[i] = min(max(settled(w[i], code[i], step), -peak), peak)
		}
	}
	return kernel.Dot(r.sums[group], miss) * step
}

// settled returns the weight that stands for a code. Only one that was exactly zero is so
// afterwards, since that marks it as pruned.
func settled(weight, code, step float32) float32 {
	if code == 0 {
		reach := max(step, -step) / 4
		return min(max(weight, -reach), reach)
	}
	return code * step
}

// offset returns a weight of the block that, times sign, is added to its op's result.
func (b *Block) offset() (offset *Param, sign float32) {
	_, bias := b.Kernel()
	if bias != nil && !bias.Frozen {
		return bias, 1
	}
	mean := b.Normalization().Mean
	if mean != nil && !mean.Frozen {
		return mean, -1
	}
	return nil, 0
}

// weigh turns sums of products into the matrix H by which an error e of the
// weights costs eᵀHe. An error of the mean is free if a bias takes it up.
func (r *Rounder) weigh(h, means []float32, centre bool) {
	trace := float32(0)
	for i, mean := range means {
		row := h[i*r.depth:][:r.depth]
		if !centre {
			mean = 0
		}
		kernel.Combine(row, 1/float32(r.count), row, -mean, means)
		trace += max(row[i], 0)
	}
	// Fewer windows than inputs say little about how the inputs go together.
	ridge := trace / float32(r.depth) * (damping + float32(r.depth)/float32(4*r.count))
	for i := range means {
		h[i*r.depth+i] = max(h[i*r.depth+i], 0) + ridge
	}
}

// descend lowers missᵀ H miss by changing one code at a time, but none that is fixed.
func descend(code, miss, h []float32, lo, hi float32, fixed func(i int) bool, s *parallel.Scratch) {
	n := len(code)
	slope := parallel.Borrow[float32](s, n)
	clear(slope)
	for i, e := range miss {
		kernel.Combine(slope, 1, slope, e, h[i*n:])
	}
	for range descents {
		for i := range code {
			best := min(max(code[i]-float32(math.RoundToEven(float64(slope[i]/h[i*n+i]))), lo), hi)
			change := best - code[i]
			if math.Abs(float64(change)) >= 1 && !fixed(i) {
				code[i], miss[i] = best, miss[i]+change
				kernel.Combine(slope, 1, slope, change, h[i*n:])
			}
		}
	}
}

// RoundWeights moves a weighted block's float weights to their nearest values at
// so many bits, whatever its own quantizer has.
func (b *Block) RoundWeights(bits int) {
	probe := *b
	probe.Weights = &quantizers.WeightQuantizer{Bits: bits}
	probe.CalibrateWeights()
	fold := NewFold(&probe)
	fold.Free()
	fold.Round(fold.weights)
	for row := range slices.Chunk(fold.weights, len(fold.Steps)) {
		kernel.Multiply(row, row, fold.Steps)
	}
}
