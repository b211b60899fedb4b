package graph

import (
	"fmt"
	"math"

	"github.com/go-qat/qat/internal/kernel"
	"github.com/go-qat/qat/internal/parallel"
	"github.com/go-qat/qat/internal/shapes"
	"github.com/go-qat/qat/quantizers"
)

// A Fold is a weighted or rescaling block with its normalization folded into its
// weights, as the device holds them. Training and freezing both round through it.
type Fold struct {
	// Steps holds the signed value of a code in each channel of the op's own kernel.
	Steps    []float32
	Channels []quantizers.Channel
	Bias     []int64

	block   *Block
	weights []float32
	rounder kernel.Activation
	*quantizers.WeightQuantizer
}

// constantTaps returns the size, for each channel, of a rescaling block's constant kernel.
func (b *Block) constantTaps() int {
	if pool, ok := b.Op.(AveragePool); ok {
		return pool.Taps()
	}
	return 1
}

// Limits on a rescaling block, whose constants no file has to hold.
const (
	maxRescaledChannels = 1 << 20
	maxConstantWeights  = 1 << 25
)

func (b *Block) checkConstants() error {
	if b.Op.Role() != Rescaling || b.IsInput() {
		return nil
	}
	channels, taps := b.Out.Channels(), b.constantTaps()
	if channels > maxRescaledChannels || channels*taps > maxConstantWeights {
		return fmt.Errorf("layer %q: %d channels of %d values each are past the limit of %d channels or %d values",
			b.Name(), channels, taps, maxRescaledChannels, maxConstantWeights)
	}
	return nil
}

// NewFold returns room for a quantized block's fold. An op without a kernel gets
// the constant one of the depthwise convolution that computes it.
func NewFold(b *Block) *Fold {
	n := b.Out.Channels()
	f := &Fold{Steps: make([]float32, n), Channels: make([]quantizers.Channel, n), Bias: make([]int64, n), block: b}
	weights, _ := b.Kernel()
	if weights != nil {
		f.weights, f.WeightQuantizer = weights.Data, b.Weights
	} else {
		taps := b.constantTaps()
		f.weights = make([]float32, taps*n)
		shapes.Fill(f.weights, 1/float32(taps))
		f.WeightQuantizer = &quantizers.WeightQuantizer{Bits: 2}
	}
	f.rounder = kernel.Activation{Table: kernel.NewTable[float32](2, n), Scale: 1, Round: f.Bits > 1}
	return f
}

// Free sets Steps as the weight quantizer has them, whatever the target's rules.
// A negative gain goes into the step, since multipliers are positive.
func (f *Fold) Free() {
	// A weight that rounds to an end code still learns.
	lo, hi := f.Limits()
	f.rounder.Min, f.rounder.Max = float32(lo)-0.49, float32(hi)+0.49
	f.StepsFor(f.Steps, f.weights)
	shared := 0.0
	for c, step := range f.Steps {
		gain, _ := f.block.Affine(c)
		shared = max(shared, math.Abs(gain)*float64(step))
		f.Steps[c] = float32(math.Copysign(float64(step), gain))
	}
	inverses := f.rounder.Row(0)
	for c := range f.Steps {
		if f.PerTensor {
			gain, _ := f.block.Affine(c)
			if gain != 0 {
				f.Steps[c] = float32(shared / gain)
			}
		}
		inverses[c] = 1 / f.Steps[c]
	}
	f.rounder.Spread()
}

// Deploy sets all fields to what the target can do between two formats.
func (f *Fold) Deploy(t quantizers.Target, in, out quantizers.Format) {
	if f.block.Weights == nil && t.Rules().FullRange {
		f.Bits, f.FullRange = 4, true // the narrowest that such a device takes
	}
	f.Free()
	f.Bound(in)
	lo, hi := f.Limits()
	// ideal returns the step of a channel's folded weights. It is raised where the bias
	// would overflow an accumulator, or the multiplier would vanish.
	ideal := func(c int) float64 {
		gain, offset := f.block.Affine(c)
		forBias := math.Abs(offset) / float64(in.Scale) / t.Rules().MaxBias() * float64(127/hi)
		forMultiplier := 0x1p-28 * float64(out.Scale/in.Scale)
		return max(math.Abs(gain*float64(f.Steps[c])), forBias, forMultiplier)
	}
	shared := 0.0
	for c := range f.Steps {
		if f.PerTensor {
			shared = max(shared, ideal(c))
		}
	}
	if s, ok := t.(quantizers.Specializer); ok {
		t = s.Specialize(f.profile(in, out, func(c int) float64 { return max(ideal(c), shared) }))
	}
	for c := range f.Steps {
		if f.block.Weights == nil && ideal(c)*float64(in.Scale/out.Scale) > f.steep(out) {
			f.Channels[c], f.Bias[c] = f.threshold(c, t, in, out)
			continue
		}
		for step := max(ideal(c), shared); ; step *= 1.03 {
			f.Channels[c] = t.Channel(in, out, step, max(-lo, hi, f.leastLargest(c, in, step)))
			f.settle(c, in, t.Rules())
			if f.fits(c, in) {
				break
			}
		}
	}
	if f.block.Refined {
		f.refine(t, in, out)
	}
	f.rounder.Spread()
}

// From steepMultiplier on, one input code of a rescaling block crosses any output's range many times over.
const steepMultiplier = 1 << 20

// steepWideMultiplier is about the most that TFLite's kernels for int16 apply, with a weight of 64.
const steepWideMultiplier = 127 * 64

// steep returns the multiplier from which a rescaling block is frozen as a threshold.
func (f *Fold) steep(out quantizers.Format) float64 {
	if f.block.Refined && out.Bits() > 8 {
		return steepWideMultiplier
	}
	return steepMultiplier
}

// threshold returns a channel for a gain so steep that its result is zero at one input code and
// saturated at all others, as when a flag is multiplied by −10⁹ to mask a score. A multiplier that
// a device can apply gives the same codes.
func (f *Fold) threshold(c int, t quantizers.Target, in, out quantizers.Format) (quantizers.Channel, int64) {
	multiplier := 255.0
	if f.steep(out) == steepWideMultiplier {
		multiplier = steepWideMultiplier
	}
	gain, offset := f.block.Affine(c)
	zeroAt := offset / (float64(in.Scale) * math.Abs(gain*float64(f.Steps[c])))
	channel := t.Channel(in, out, multiplier*float64(out.Scale/in.Scale), math.MaxInt8)
	return channel, t.Rules().Bias(min(max(zeroAt, -t.Rules().MaxBias()), t.Rules().MaxBias()), in)
}

// profile describes the block, whose channels have these steps.
func (f *Fold) profile(in, out quantizers.Format, step func(c int) float64) quantizers.LayerProfile {
	_, pools := f.block.Op.(AveragePool)
	p := quantizers.LayerProfile{Mean: pools && f.block.Norm == nil}
	lo, hi := f.Limits()
	sum := float64(len(f.weights)/len(f.Steps)) * float64(max(-lo, hi)) * float64(in.Reach()) * float64(in.Scale)
	for c := range f.Steps {
		_, offset := f.block.Affine(c)
		bias, reach := math.Abs(offset)/float64(out.Scale), sum*step(c)/float64(out.Scale)
		if bias <= 2*reach+float64(out.Reach()) {
			p.Bias, p.Reach = max(p.Bias, bias), max(p.Reach, reach)
		}
	}
	return p
}

// settle fits a channel's weights and bias to the step that the target gave it.
func (f *Fold) settle(c int, in quantizers.Format, rules quantizers.Rules) {
	gain, offset := f.block.Affine(c)
	step, inverse := f.Channels[c].Step(), &f.rounder.Row(0)[c]
	// Trained weights crowd the edges of their codes, so rounding them anew does
	// more harm than a gain that is a little off, about the channel's mean.
	ratio, mean := step*math.Abs(float64(*inverse)/gain), f.block.Normalization().Mean
	if f.WeightQuantizer.Steps == nil || !(math.Abs(ratio-1) < 0.1) {
		*inverse = float32(gain / step)
	} else if mean != nil {
		_, bias := f.block.Kernel()
		offset += (ratio - 1) * gain * (bias.At(c, 0) - float64(mean.Data[c]))
	}
	f.Bias[c] = rules.Bias(offset/(float64(in.Scale)*step), in)
	exact := step / gain
	if math.Abs(exact) < 0x1p60 {
		f.Steps[c] = float32(exact)
	}
}

// Round sets codes to the weights' codes, after Free or Deploy.
func (f *Fold) Round(codes []float32) {
	f.rounder.Apply(codes, f.weights)
	if f.Bits == 1 {
		for i, v := range codes {
			codes[i] = float32(math.Copysign(1, float64(v)))
		}
	}
}

// Codes returns the weights' codes as the device holds them, after Deploy.
func (f *Fold) Codes(s *parallel.Scratch) []int8 {
	rounded := parallel.Borrow[float32](s, len(f.weights))
	f.Round(rounded)
	f.Stretch(rounded, f.weights, len(f.Steps))
	codes := make([]int8, len(rounded))
	for i, code := range rounded {
		codes[i] = int8(code)
	}
	return codes
}

// Gradient turns grad from the codes' gradient into the weights', and sets
// logSteps, if not nil, to that of the logarithm of each step.
func (f *Fold) Gradient(grad, logSteps []float32, s *parallel.Scratch) {
	sums := kernel.BorrowTable(s, 3, len(f.Steps))
	f.rounder.Gradient(grad, f.weights, sums)
	copy(logSteps, kernel.Total(sums, 2))
	divide := kernel.Activation{Table: f.rounder.Table, Min: Unbounded.Min, Max: Unbounded.Max, Scale: 1}
	divide.Apply(grad, grad)
}
