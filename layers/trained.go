package layers

import (
	"maps"
	"math"
	"slices"

	"github.com/go-qat/qat/internal/graph"
	"github.com/go-qat/qat/quantizers"
)

func init() { register(&FakeQuant{}) }

// A WeightGrid says how another tool quantized a kernel. [Quantize] starts from
// it, unless its Config sets a width for the weights.
type WeightGrid struct {
	Bits int `json:"bits"`
	// Steps has one for all output channels, or one for each.
	Steps []float32 `json:"steps,omitempty"`
}

// FakeQuant rounds to Step × k, for k from Min to Max, as a model from another
// tool did in training. [Quantize] replaces the rounding by an output quantizer,
// which starts from this grid unless its Config sets a width for activations.
type FakeQuant struct {
	Base
	Step float64 `keras:"step"`
	Min  int     `keras:"min"`
	Max  int     `keras:"max"`
}

func (l *FakeQuant) bits() int {
	return max(quantizers.Format{Min: int32(l.Min), Max: int32(l.Max)}.Bits(), 2)
}

// Emit implements [Layer].
func (l *FakeQuant) Emit(b *Builder, x *Value) *Value {
	step := float32(l.Step)
	aroundZero := l.Min <= 0 && l.Max >= 0 && l.Min != l.Max && max(-l.Min, l.Max) <= 1<<24
	if !(step >= 0x1p-126 && step <= math.MaxFloat32) || !aroundZero {
		return b.Errorf("want a positive step and a range around 0, got %v and %d to %d", l.Step, l.Min, l.Max)
	}
	x = b.apply(graph.Clamp{Min: step * float32(l.Min), Max: step * float32(l.Max)}, x)
	b.outputGrids[b.graph.Layer] = l
	if b.quantizing {
		return x
	}
	return b.Function("round",
		func(x float32) float32 { return step * float32(math.RoundToEven(float64(x/step))) },
		func(_, _ float32) float32 { return 1 }, x)
}

// withTrainedBits adds the widths that layers were trained with, where c sets none.
func (b *build) withTrainedBits(c quantizers.Config, plan *graph.Plan) quantizers.Config {
	given, weightGrids := c, b.weightGrids()
	c.Layers = map[string]quantizers.LayerConfig{}
	maps.Copy(c.Layers, given.Layers)
	narrow := func(bits int) bool { return bits >= 2 && bits <= 8 }
	for _, block := range plan.Blocks {
		for _, name := range block.Layers {
			layer := c.Layers[name]
			bits := weightGrids[name].Bits
			if (bits == 1 || narrow(bits)) && given.WeightBits+given.Layer(name).WeightBits == 0 {
				layer.WeightBits = bits
			}
			grid := b.outputGrids[name]
			if grid != nil && narrow(grid.bits()) && given.ActivationBits+given.Layer(name).OutputBits == 0 {
				layer.OutputBits = grid.bits()
			}
			if layer != (quantizers.LayerConfig{}) {
				c.Layers[name] = layer
			}
		}
	}
	return c
}

// setTrainedSteps starts each quantizer of the trained width from the trained grid.
func (b *build) setTrainedSteps(plan *graph.Plan) {
	weightGrids, producers := b.weightGrids(), plan.Producers()
	for _, block := range plan.Blocks {
		grid, channels := weightGrids[block.Name()], block.Out.Channels()
		w := block.Weights
		hasSteps := (len(grid.Steps) == 1 || len(grid.Steps) == channels) && slices.Min(grid.Steps) > 0
		if w != nil && w.Bits == grid.Bits && w.Bits < 8 && hasSteps {
			w.Steps = slices.Repeat(grid.Steps, channels/len(grid.Steps))
		}
		for _, name := range block.Layers {
			grid := b.outputGrids[name]
			if grid == nil {
				continue
			}
			if !block.Output.Fixed {
				grid.preset(block.Output, plan.Target)
			}
			// A grid that comes first is also that of the model's input.
			source := producers[block.In[0]]
			if len(block.Layers) == 1 && source.IsInput() {
				grid.preset(source.Output, plan.Target)
			}
		}
	}
}

// preset gives q the grid, if the target has it at q's width.
func (l *FakeQuant) preset(q *quantizers.OutputQuantizer, t quantizers.Target) {
	step, below := float32(l.Step), int32(-l.Min)
	f := t.Format(step, below, q.Bits)
	if q.Bits == l.bits() && f.Scale == step && f.Zero-f.Min == below {
		q.Step, q.Below = step, below
	}
}

func (b *build) weightGrids() map[string]WeightGrid {
	grids := map[string]WeightGrid{}
	for base, name := range b.names {
		grids[name] = base.Trained
	}
	return grids
}
