package train

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/go-qat/qat/internal/cpu"
	"github.com/go-qat/qat/internal/graph"
	"github.com/go-qat/qat/internal/kernel"
	"github.com/go-qat/qat/internal/parallel"
	"github.com/go-qat/qat/quantizers"
	"github.com/go-qat/qat/train/losses"
)

// probedSteps is the least number of batches through which the gradient of a state is followed.
const probedSteps = 32

// probeGradients runs the float model on some samples, and shows f each rounded tensor with its
// gradient. The results say which parts of the outputs fall short, and so count.
//
// A tensor's error e moves the outputs by Je, to first order. For a vector r of random signs, the
// mean of (r·Je)² is |Je|², and one backward pass gives the gradient rJ for all tensors at once.
//
// An error in the next state moves later outputs. Its gradient is the one that the state had in
// the batch before, so that the batches stand for the steps of a recording, taken backwards.
func (c *calibration) probeGradients(
	ctx context.Context, samples int, results []*comparison, f func(b *graph.Block, values, gradient []float32),
) error {
	outputs, probes := slices.Clone(c.plan.Outputs), make([]probe, len(results))
	for i, result := range results {
		probes[i] = newProbe(result)
		if result.classifies() {
			_, outputs[i] = c.plan.Activation(outputs[i])
		}
	}
	batch := max(c.plan.BatchFor(64)/4, 1)
	if len(c.plan.States) > 0 {
		batch = min(batch, max(samples/probedSteps, 1))
	}
	program, err := cpu.Compile(c.plan.WithOutputs(append(outputs, c.plan.NextStates()...)...), cpu.Options{
		Batch: batch, Float: true, Train: true, Sensitivity: true,
	})
	if err != nil {
		return err
	}
	byState := map[*graph.Value][]float32{}
	program.ObserveGradient = func(b *graph.Block, values, gradient []float32) {
		if b.IsState() {
			byState[b.In[0]] = slices.Clone(gradient)
		}
		if b.Op.Role() != graph.Preserving && b.Output.Indices == 0 {
			f(b, values, gradient)
		}
	}
	rng := rand.New(rand.NewPCG(0, 0))
	b := newBatch(c.source, program.Inputs, program.Batch)
	for indices := range drawBatches(ctx, "weighing the tensors", c.plan, c.source, samples, program.Batch) {
		if err := errors.Join(ctx.Err(), b.read(indices, nil, 0)); err != nil {
			return err
		}
		err := program.Backward(len(indices), func(outputs, gradients [][]float32) {
			for i, p := range probes {
				p.draw(gradients[i], outputs[i], rng)
			}
			for i, s := range c.plan.States {
				next := gradients[len(probes)+i]
				clear(next)
				copy(next, byState[s.In])
			}
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// noise estimates, for each tensor, the squared shortfall that its present format causes in the outputs.
func (w *widening) noise(
	ctx context.Context, results []*comparison,
) (map[*quantizers.OutputQuantizer]float64, error) {
	const samples = 128
	d, err := w.plan.Deploy()
	if err != nil {
		return nil, err
	}
	noise, limits := map[*quantizers.OutputQuantizer]float64{}, w.survey.Saturation(w.plan, graph.WideBits)
	for i, v := range w.plan.Outputs {
		// What rounding does to a classifier's small probabilities is far from linear, so they are tried first.
		if results[i].classifies() && results[i].activation != "" {
			noise[w.plan.Producer(v).Output] = math.Inf(1)
		}
	}
	return noise, w.probeGradients(ctx, samples, results, func(b *graph.Block, values, gradient []float32) {
		noise[b.Output] += roundingNoise(values, gradient, b.Out.Size(), d.Formats[b.Out], limits[b.Output])
	})
}

// roundingNoise returns the sum of (g·e)² over samples of a size, where e is the error of rounding
// the values to a format. It adds the same for errors that are independent, which varies less.
func roundingNoise(values, gradient []float32, size int, f quantizers.Format, limits graph.Clamp) (sum float64) {
	lo, hi := float32(f.Min-f.Zero), float32(f.Max-f.Zero)
	sums := make([]float64, len(values)/size)
	parallel.For(len(sums), func(sample int, s *parallel.Scratch) {
		const run = 1 << 11 // elements that stay in the cache
		var together, apart float64
		x, misses := parallel.Borrow[float32](s, run), parallel.Borrow[float32](s, run)
		for at, end := sample*size, (sample+1)*size; at < end; at += run {
			n := min(run, end-at)
			kernel.Ramp(x[:n], values[at:][:n], 1, 0, limits.Min, limits.Max)
			kernel.Scale(x[:n], 1/f.Scale, x[:n])
			kernel.Ramp(misses[:n], x[:n], 1, 0, lo, hi)
			for i, g := range gradient[at:][:n] {
				miss := math.RoundToEven(float64(misses[i])) - float64(x[i])
				effect := math.Float64bits(float64(g) * miss * float64(f.Scale))
				// A flag is exact, however steep its readers. On bits, this choice takes no branch.
				if math.Float64bits(math.Abs(miss)) <= math.Float64bits(0x1p-10) {
					effect = 0
				}
				e := math.Float64frombits(effect)
				together, apart = together+e, apart+e*e
			}
		}
		sums[sample] = together*together + apart
	})
	for _, s := range sums {
		if !math.IsNaN(s) {
			sum += s
		}
	}
	return sum
}

// A probe draws gradients for one output, under which it counts as much as a whole as by its parts.
type probe struct {
	*comparison
	weights []float32 // of each element, with the channels last
	rare    []part    // for each channel, with its weight as the error
	urgency float64   // of a classifier
}

// urgency returns the weight of a part with a shortfall, as [totalShortfall] has it. One that is far
// beyond its limit is not worth giving up the others for.
func urgency(shortfall float64) float64 { return 1 / math.Sqrt(1+shortfall*shortfall) }

func newProbe(c *comparison) probe {
	p := probe{comparison: c}
	if c.classifies() {
		p.urgency = urgency(c.shortfalls()[0])
		return p
	}
	cells := make([]float32, max(len(c.pieces), 1)*c.width)
	p.rare = make([]part, c.width)
	parts := c.parts()
	for _, part := range parts {
		weight := urgency(part.error/soundError) / soundError / math.Sqrt(part.variance*part.size*float64(len(parts)))
		if part.rare {
			part.error = weight
			p.rare[part.cell] = part
		} else {
			cells[part.cell] = float32(weight)
		}
	}
	whole := urgency(c.wholeError()/soundError) / soundError / math.Sqrt(c.variance())
	if c.variance() == 0 {
		whole = 0
	}
	for i := range c.Size() {
		p.weights = append(p.weights, float32(math.Hypot(whole, float64(cells[c.cellOf(i)]))))
	}
	return p
}

// draw sets the gradient of some samples of the output, or of a classifier's logits.
func (p probe) draw(gradient, values []float32, rng *rand.Rand) {
	if p.classifies() {
		for at := 0; at < len(values); at += p.width {
			p.drawForAnswer(gradient[at:][:p.width], values[at:][:p.width], rng)
		}
		return
	}
	drawn := make([]float32, len(values))
	for i, v := range p.channelsLast(nil, values) {
		weight, rare := p.weights[i%len(p.weights)], p.rare[i%p.width]
		if rare.rare && v >= rare.least {
			weight += float32(rare.error)
		}
		if p.floors == nil || v > p.floors[i%p.width] {
			drawn[i] = weight * randomSign(rng)
		}
	}
	transpose(gradient, drawn, p.inner, p.width)
}

// drawForAnswer draws the gradient of a classifier's logits. It moves the likely classes against
// each other, at a temperature at which even a sure answer has rivals.
func (p probe) drawForAnswer(gradient, logits []float32, rng *rand.Rand) {
	const temperature = 2.5
	odds := make([]float32, len(logits))
	kernel.Scale(odds, 1/float32(temperature), logits)
	losses.Activate("softmax", odds, odds, len(odds))
	sum := float32(0)
	for i, chance := range odds {
		gradient[i] = float32(2*p.urgency*math.Sqrt(float64(chance))) * randomSign(rng)
		sum += gradient[i]
	}
	kernel.Combine(gradient, 1, gradient, -sum, odds)
}

func randomSign(rng *rand.Rand) float32 { return float32(2*rng.IntN(2) - 1) }
