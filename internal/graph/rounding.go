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

	// descends says that codes are chosen together. Otherwise only the bias is corrected.
	descends bool

	count          int
	inputs, errors []moments   // for each group
	origins        [][]float32 // that each group's inputs are recorded about, or nil for zero

	weights, offsets []float32            // as they were before any rounding
	formats          [2]quantizers.Format // of the input and the result, at the last
}

// moments are the sums of some values over the recorded windows, and of their products with the
// inputs, in a row for each value. They become means when the recording ends.
type moments struct{ sums, products []float32 }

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
	r.inputs, r.errors = make([]moments, g.Groups), make([]moments, g.Groups)
	r.origins = make([][]float32, g.Groups)
	r.descends = b.descends(r.depth)
	return r
}

// descends reports whether the block's codes are chosen together, given the inputs of one output.
func (b *Block) descends(depth int) bool {
	return b.Weights.Steps != nil && depth <= maxDepth || b.Weights.Bits == 8 && depth <= maxByteDepth
}

// RounderBytes returns about how much a rounder will record of a block, once that has its steps.
func RounderBytes(b *Block) int {
	g := b.Geometry()
	bytes, depth := 4*g.Pixels()*g.Taps(), g.Taps()*g.Channels/g.Groups
	if b.descends(depth) || b.Weights.Bits < 8 && depth <= maxDepth {
		bytes += 4 * g.Groups * depth * depth
	}
	return bytes
}

// Record takes a batch of the block's input. If that carries the errors of earlier blocks, ideal is
// the float model's, and the weights will make up for the difference. Otherwise ideal is nil.
func (r *Rounder) Record(x, ideal []float32, s *parallel.Scratch) {
	g := r.g
	windows := len(x) / (g.Height * g.Width * g.Channels) * g.Pixels()
	picks := parallel.Borrow[int32](s, min(windows, maxPatches/min(g.Groups, 8)))
	for i := range picks {
		lo, hi := parallel.Split(windows, len(picks), i)
		picks[i] = int32(lo + r.rng.IntN(hi-lo))
	}
	r.count += len(picks)
	patches, errors := parallel.Borrow[float32](s, len(picks)*r.depth), parallel.Borrow[float32](s, len(picks)*r.depth)
	gram := kernel.NewWeightGradient(pointwise(r.depth, r.depth), kernel.Float32, len(picks))
	record := func(m *moments, values []float32) {
		if m.sums == nil {
			m.sums = make([]float32, r.depth)
			if r.descends {
				m.products = parallel.Make[float32](r.depth * r.depth)
			}
		}
		for patch := range slices.Chunk(values, r.depth) {
			kernel.Add(m.sums, m.sums, patch)
		}
		if r.descends {
			gram.Run(m.products, values, patches, true, s)
		}
	}
	for group := range g.Groups {
		r.gather(patches, x, picks, group)
		if ideal != nil {
			r.gather(errors, ideal, picks, group)
			kernel.Combine(errors, 1, patches, -1, errors)
		}
		r.centre(patches, group)
		record(&r.inputs[group], patches)
		if ideal != nil {
			record(&r.errors[group], errors)
		}
	}
}

// centre takes the group's origin off its patches. That is the mean of the first batch, if the inputs
// lie so far from zero that float32 would lose their covariance, and a bias takes up their mean.
func (r *Rounder) centre(patches []float32, group int) {
	offset, _ := r.block.offset()
	if r.inputs[group].sums == nil && offset != nil {
		r.origins[group] = distantMean(patches, r.depth)
	}
	if r.origins[group] == nil {
		return
	}
	for patch := range slices.Chunk(patches, r.depth) {
		kernel.Combine(patch, 1, patch, -1, r.origins[group])
	}
}

// distantMean returns the mean of some rows of n values, or nil unless it is far from zero beside their spread.
func distantMean(rows []float32, n int) []float32 {
	const deviations = 32
	mean, count := make([]float32, n), float32(len(rows)/n)
	for row := range slices.Chunk(rows, n) {
		kernel.Combine(mean, 1, mean, 1/count, row)
	}
	square := kernel.Dot(mean, mean)
	variance := kernel.Dot(rows, rows)/count - square
	if square <= deviations*deviations*variance {
		return nil
	}
	return mean
}

// gather sets patches to what one group of the kernel reads in the picked windows of x.
func (r *Rounder) gather(patches, x []float32, picks []int32, group int) {
	g, pixels := r.g, r.g.Pixels()
	image, channels := g.Height*g.Width*g.Channels, g.Channels/g.Groups
	clear(patches)
	for i, pick := range picks {
		patch, from := patches[i*r.depth:][:r.depth], x[int(pick)/pixels*image+group*channels:]
		for tap, source := range r.sources[int(pick)%pixels*g.Taps():][:g.Taps()] {
			if source >= 0 {
				copy(patch[tap*channels:][:channels], from[int(source)*g.Channels:])
			}
		}
	}
}

// Restore puts the block's weights back as they were, and returns a new rounder for it.
func (r *Rounder) Restore() *Rounder {
	weights, _ := r.block.Kernel()
	copy(weights.Data, r.weights)
	offset, _ := r.block.offset()
	if offset != nil {
		copy(offset.Data, r.offsets)
	}
	return NewRounder(r.block, r.pruned)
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
	for group, inputs := range r.inputs {
		kernel.Scale(inputs.sums, 1/float32(r.count), inputs.sums)
		errors := r.errors[group]
		kernel.Scale(errors.sums, 1/float32(r.count), errors.sums)
		if r.descends {
			r.covary(inputs, inputs.sums, offset != nil)
			r.covary(errors, inputs.sums, offset != nil)
			r.damp(inputs.products)
		}
		if r.origins[group] != nil {
			kernel.Add(inputs.sums, inputs.sums, r.origins[group])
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
	inputs, errors := r.inputs[group], r.errors[group]
	inherited := kernel.Dot(errors.sums, w[:len(errors.sums)])
	if r.descends {
		// The squared error of the result has this gradient in the codes.
		slope := parallel.Borrow[float32](s, r.depth)
		clear(slope)
		addRows(slope, miss, 1, inputs.products)
		addRows(slope, w[:len(errors.sums)], 1/step, errors.products)
		fixed := func(i int) bool { return r.pruned && w[i] == 0 || !learned && max(w[i], -w[i]) == peak }
		descend(code, miss, slope, inputs.products, lo, hi, fixed)
	}
	for i := range w {
		if learned {
			w[i] = settled(w[i], code[i], step)
		} else if code[i] != nearest[i] {
			w[i] = min(max(settled(w[i], code[i], step), -peak), peak)
		}
	}
	return kernel.Dot(inputs.sums, miss)*step + inherited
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

// covary turns sums of products into their means. Where a bias takes up the error of the mean,
// they are taken about the means.
func (r *Rounder) covary(m moments, inputMeans []float32, centre bool) {
	for i, mean := range m.sums {
		if !centre {
			mean = 0
		}
		row := m.products[i*r.depth:][:r.depth]
		kernel.Combine(row, 1/float32(r.count), row, -mean, inputMeans)
	}
}

// damp adds to the diagonal of the inputs' covariance.
func (r *Rounder) damp(h []float32) {
	trace := float32(0)
	for i := range r.depth {
		trace += max(h[i*r.depth+i], 0)
	}
	// Fewer windows than inputs say little about how the inputs go together.
	ridge := trace / float32(r.depth) * (damping + float32(r.depth)/float32(4*r.count))
	for i := range r.depth {
		h[i*r.depth+i] = max(h[i*r.depth+i], 0) + ridge
	}
}

// addRows adds to sum each row of a matrix, times its factor and a gain.
func addRows(sum, factors []float32, gain float32, matrix []float32) {
	for i, factor := range factors {
		kernel.Combine(sum, 1, sum, gain*factor, matrix[i*len(sum):])
	}
}

// descend lowers a quadratic with the Hessian h by changing one code at a time, but none that is
// fixed. It keeps miss and the quadratic's slope up to date.
func descend(code, miss, slope, h []float32, lo, hi float32, fixed func(i int) bool) {
	n := len(code)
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
	fold.snap()
}

// WithDeployedWeights calls f while the block's float weights are the very values of their codes.
func (b *Block) WithDeployedWeights(t quantizers.Target, in, out quantizers.Format, f func()) {
	if b.Op.Role() == Weighted {
		fold := NewFold(b)
		fold.Deploy(t, in, out)
		defer copy(fold.weights, slices.Clone(fold.weights))
		fold.snap()
	}
	f()
}

// snap moves the block's weights to the values of their codes.
func (f *Fold) snap() {
	f.Round(f.weights)
	for row := range slices.Chunk(f.weights, len(f.Steps)) {
		kernel.Multiply(row, row, f.Steps)
	}
}
