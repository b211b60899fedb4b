package train

import (
	"context"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/go-qat/qat/convert/csource"
	"github.com/go-qat/qat/internal/graph"
	"github.com/go-qat/qat/layers"
	"github.com/go-qat/qat/quantizers"
	"github.com/go-qat/qat/train/data"
)

// A Budget bounds the memory of a model's C export, in bytes. Zero is no bound.
type Budget struct {
	// Flash covers constants and code.
	Flash int
	// RAM covers the arena, the inputs and the outputs. An activation takes a
	// byte at any width up to 8, so RAM can be checked but not chosen.
	RAM int
}

const (
	// The kernels take under 4 KiB on a Cortex-M4, and each layer a record and a call.
	codeBytes, layerBytes = 4 << 10, 128
	// Training can move the biases into a wider type.
	channelBytes = 2

	probeBits = 3
	// Each further bit divides a well-scaled quantizer's squared error by about this.
	errorPerBit = 3.3
	// Training recovers far less of the error of 2 bits than of any other width.
	twoBitPenalty      = 4
	sensitivitySamples = 128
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
	saved := math.Pow(errorPerBit, float64(probeBits-c.bits)) - math.Pow(errorPerBit, float64(probeBits-c.bits-1))
	if c.bits == 2 {
		saved *= twoBitPenalty
	}
	return c.sensitivity * saved / (float64(c.cost()) + 1e-9)
}

// Choose returns c with a weight width for each layer, so that the export fits
// the budget and the outputs change least on some samples of the source, which
// needs no labels. No layer gets more bits than c gives it, and those that c
// names keep theirs. If nothing fits, the error has the least that would.
func (b Budget) Choose(ctx context.Context, m *layers.Model, c quantizers.Config, source data.Source) (quantizers.Config, error) {
	q, err := layers.Quantize(m, c)
	if err != nil {
		return c, err
	}
	if source, err = match(source, inputsOf(q)); err != nil {
		return c, err
	}
	source = Sample(source, sensitivitySamples)
	need, err := Footprint(ctx, m, c)
	if err != nil {
		return c, err
	}
	flash, ram := need.Flash, need.RAM
	if b.RAM > 0 && ram > b.RAM {
		return c, fmt.Errorf("the model needs %d bytes of RAM at any bit width, and the budget is %d", ram, b.RAM)
	}
	if b.Flash == 0 || flash <= b.Flash {
		return c, nil
	}

	choices, least := map[string]*choice{}, flash
	for _, block := range q.Plan().Blocks {
		if name := block.Name(); block.Weights != nil && block.Weights.Bits > 2 && c.Layer(name).WeightBits == 0 {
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
	if least > b.Flash {
		return c, fmt.Errorf("the model needs %d bytes of flash with 2-bit weights, and the budget is %d", least, b.Flash)
	}
	if err := measureSensitivity(ctx, q, source, all); err != nil {
		return c, err
	}
	allocate(all, b.Flash-least)

	chosen := maps.Collect(maps.All(c.Layers))
	for name, choice := range choices {
		layer := chosen[name]
		layer.WeightBits = choice.bits
		chosen[name] = layer
	}
	c.Layers = chosen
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

// Footprint returns the least budget that holds m when it is quantized as c says.
func Footprint(ctx context.Context, m *layers.Model, c quantizers.Config) (Budget, error) {
	frozen, err := Rehearse(ctx, m, c)
	if err != nil {
		return Budget{}, err
	}
	size, err := csource.Size(frozen)
	need := Budget{size.Constants + codeBytes + layerBytes*len(frozen.Layers), size.Arena}
	for _, l := range frozen.Layers {
		if w := l.Weights(); w != nil {
			need.Flash += channelBytes * len(w.Channels)
		}
	}
	for _, t := range slices.Concat(frozen.Inputs, frozen.Outputs) {
		need.RAM += t.Bytes()
	}
	return need, err
}

// measureSensitivity rounds the weights of one choice at a time in the float
// form of q, which it leaves as it was.
func measureSensitivity(ctx context.Context, q *layers.Model, source data.Source, choices []*choice) error {
	logits := func() (all []float32, err error) {
		p, err := floatPredictor(q, q.Plan().BatchFor(64))
		if err != nil {
			return nil, err
		}
		// Training will take up a shift of a channel's mean or gain, as these do.
		p.program.BatchStatistics = true
		err = p.each(ctx, source, func(b *batch, results [][]float32) error {
			for i, out := range p.outputs {
				all = append(all, results[len(p.outputs)+i][:len(b.indices)*out.Size()]...)
			}
			return nil
		})
		return all, err
	}
	want, err := logits()
	if err != nil {
		return err
	}
	original, advance := takeSnapshot(q), tracker(ctx, "trying widths", len(choices))
	for _, c := range choices {
		for _, b := range c.blocks {
			b.RoundWeights(probeBits)
		}
		got, err := logits()
		if err != nil {
			return err
		}
		for i, v := range got {
			c.sensitivity += float64(v-want[i]) * float64(v-want[i])
		}
		original.restore(q)
		advance(1)
	}
	return nil
}
