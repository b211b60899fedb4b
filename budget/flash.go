package budget

import (
	"context"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/go-qat/qat/internal/graph"
	"github.com/go-qat/qat/internal/plans"
	"github.com/go-qat/qat/layers"
	"github.com/go-qat/qat/quantizers"
	"github.com/go-qat/qat/train/data"
)

const (
	// probeBits is the width at which each layer's sensitivity is measured.
	probeBits = 3
	// Each further bit divides a well-scaled quantizer's squared error by about this.
	errorPerBit = 3.3
	// Training recovers far less of the error of 2 bits than of any other width.
	twoBitPenalty = 4
)

// A choice is the width of one layer's weights.
type choice struct {
	bits        int
	blocks      []*graph.Block
	sensitivity float64 // the outputs' squared error when only these have probeBits
}

func (c *choice) bytes(bits int) (n int) {
	for _, b := range c.blocks {
		weights, _ := b.Kernel()
		n += b.Out.Channels() * ((len(weights.Data)/b.Out.Channels()*bits + 7) / 8)
	}
	return n
}

// cost returns the bytes that one more bit takes.
func (c *choice) cost() int { return c.bytes(c.bits+1) - c.bytes(c.bits) }

// gain returns the error that each of those bytes saves.
func (c *choice) gain() float64 {
	errorAt := func(bits int) float64 { return math.Pow(errorPerBit, float64(probeBits-bits)) }
	saved := errorAt(c.bits) - errorAt(c.bits+1)
	if c.bits == 2 {
		saved *= twoBitPenalty
	}
	return c.sensitivity * saved / (float64(c.cost()) + 1e-9)
}

// narrow rounds the choice's float weights to probeBits, until restore is called.
func (c *choice) narrow() (restore func()) {
	originals := map[*graph.Param][]float32{}
	for _, b := range c.blocks {
		weights, _ := b.Kernel()
		if originals[weights] == nil {
			originals[weights] = slices.Clone(weights.Data)
		}
		b.RoundWeights(probeBits)
	}
	return func() {
		for weights, values := range originals {
			copy(weights.Data, values)
		}
	}
}

// fitFlash makes the export small, and then narrows the weights, until it fits so many bytes, if that is not 0.
func fitFlash(
	ctx context.Context, m *layers.Model, c quantizers.Config, source data.Source, bytes int,
) (quantizers.Config, error) {
	need, err := Footprint(ctx, m, c)
	if err != nil || bytes == 0 || need.Flash <= bytes {
		return c, err
	}
	if !c.Small {
		c.Small = true
		return fitFlash(ctx, m, c, source, bytes)
	}
	q, err := layers.Quantize(m, c)
	if err != nil {
		return c, err
	}
	choices, least := map[string]*choice{}, need.Flash
	for _, block := range plans.Of(q).Blocks {
		name := block.Name()
		if block.Weights != nil && block.Weights.Bits > 2 && c.Layer(name).WeightBits == 0 {
			if choices[name] == nil {
				choices[name] = &choice{bits: block.Weights.Bits}
			}
			choices[name].blocks = append(choices[name].blocks, block)
		}
	}
	var all []*choice
	for _, name := range slices.Sorted(maps.Keys(choices)) {
		all = append(all, choices[name])
		least -= choices[name].bytes(choices[name].bits) - choices[name].bytes(2)
	}
	if least > bytes {
		return c, fmt.Errorf("the model needs %d bytes of flash with 2-bit weights, and the budget is %d",
			least, bytes)
	}
	if err := measureSensitivity(ctx, q, source, all); err != nil {
		return c, err
	}
	allocate(all, bytes-least)

	for name, choice := range choices {
		c = withLayer(c, name, func(l *quantizers.LayerConfig) { l.WeightBits = choice.bits })
	}
	return c, nil
}

// allocate starts each choice at 2 bits, and spends the spare bytes on the next
// bit that saves the most error for each, for as long as one can be paid for.
func allocate(choices []*choice, spare int) {
	widest := map[*choice]int{}
	for _, c := range choices {
		widest[c], c.bits = c.bits, 2
	}
	for {
		var best *choice
		for _, c := range choices {
			if c.bits < widest[c] && c.cost() <= spare && (best == nil || c.gain() > best.gain()) {
				best = c
			}
		}
		if best == nil {
			return
		}
		spare -= best.cost()
		best.bits++
	}
}

// measureSensitivity rounds the weights of one choice at a time in the float
// form of q, which it leaves as it was.
func measureSensitivity(ctx context.Context, q *layers.Model, source data.Source, choices []*choice) error {
	want, err := logits(ctx, plans.Float(q), source)
	if err != nil {
		return err
	}
	for _, c := range choices {
		restore := c.narrow()
		c.sensitivity, err = squaredDistance(ctx, plans.Float(q), source, want)
		restore()
		if err != nil {
			return err
		}
	}
	return nil
}
