package graph

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/go-qat/qat/quantizers"
)

// A group is the tensors that must share a format.
type group struct {
	merged *group
	// rigid says that the producer, not its readers, decides the format.
	rigid         bool
	feedsWeighted bool
	edge          bool // holds an input or an output of the model
	kept          bool // holds a state
	bits          int  // as configured
	otherBits     int
	mayWiden      bool // to [WideBits], if calibration finds that a byte cannot hold them
	quantizer     *quantizers.OutputQuantizer
}

func (g *group) root() *group {
	for g.merged != nil {
		g = g.merged
	}
	return g
}

// absorb makes another group part of g.
func (g *group) absorb(other *group) {
	if other != g {
		other.merged = g
		g.feedsWeighted, g.kept = g.feedsWeighted || other.feedsWeighted, g.kept || other.kept
	}
}

// Quantize gives the blocks of a float plan their quantizers, not yet
// calibrated. It is the one place that decides where a model rounds.
func (p *Plan) Quantize(c quantizers.Config) error {
	if err := c.Validate(); err != nil {
		return err
	}
	if err := p.checkQuantizable(c); err != nil {
		return err
	}
	p.Target, _ = quantizers.NewTarget(c)
	groups := p.align()
	if err := p.placeIndices(groups); err != nil {
		return err
	}
	if err := p.placeSamples(groups); err != nil {
		return err
	}
	p.placeOutputQuantizers(c, groups)
	p.placeWeightQuantizers(c)
	return nil
}

// checkQuantizable reports a block with no integer form, or a pattern of c that matches no layer.
func (p *Plan) checkQuantizable(c quantizers.Config) error {
	var layers []string
	for _, v := range p.Inputs {
		layers = append(layers, v.Name)
	}
	for _, b := range p.Blocks {
		if _, ok := b.Op.(Custom); ok {
			return fmt.Errorf("layer %q is written in gorgonia's ops, which have no integer form: "+
				"write it with the Builder's Call and Function", b.Name())
		}
		if err := b.checkConstants(); err != nil {
			return err
		}
		layers = append(layers, b.Layers...)
	}
	for _, pattern := range slices.Sorted(maps.Keys(c.Layers)) {
		if !slices.ContainsFunc(layers, func(layer string) bool { return quantizers.Matches(pattern, layer) }) {
			return fmt.Errorf("the configuration names %q, which matches no layer that computes", pattern)
		}
	}
	return nil
}

// align groups the tensors. It adds a block to quantize each input, and one to
// requantize each rigid operand that must be aligned with another.
func (p *Plan) align() map[*Value]*group {
	groups := map[*Value]*group{}
	var blocks []*Block
	requantize := func(op Op, v *Value, name, layer string, g *group) *Value {
		out := &Value{name, v.Shape}
		b := &Block{Op: op, In: []*Value{v}, Shape: v.Shape, Clamp: Unbounded, Out: out, Layers: []string{layer}}
		blocks = append(blocks, b)
		groups[out] = g
		return out
	}
	quantized := map[*Value]*Value{}
	for _, v := range p.OwnInputs() {
		quantized[v] = requantize(entry{}, v, v.Name, v.Name, &group{rigid: true, edge: true})
	}
	for _, s := range p.States {
		quantized[s.In] = requantize(entry{state: true}, s.In, s.In.Name, s.In.Name, &group{kept: true})
	}
	for _, b := range p.Blocks {
		for i, v := range b.In {
			b.In[i] = cmp.Or(quantized[v], v)
		}
		first := groups[b.In[0]].root()
		role := b.Op.Role()
		switch {
		case role != Preserving:
			_, flags := b.Op.(Differs)
			groups[b.Out] = &group{rigid: role == Combining || fixedRange(b.Op) != nil || flags || b.hears()}
			first.feedsWeighted = first.feedsWeighted || role == Weighted
		case !slices.ContainsFunc(b.In, func(v *Value) bool { return groups[v].root() != first }):
			groups[b.Out] = first
		default:
			joined := new(group)
			for i, v := range b.In {
				g := groups[v].root()
				if g.rigid {
					b.In[i] = requantize(Identity{}, v, fmt.Sprintf("%s/%d", b.Out.Name, i), b.Name(), joined)
				} else {
					joined.absorb(g)
				}
			}
			groups[b.Out] = joined
		}
		blocks = append(blocks, b)
	}
	for i, s := range p.States {
		next, kept := cmp.Or(quantized[s.Out], s.Out), groups[quantized[s.In]].root()
		if groups[next].root().rigid {
			next = requantize(Identity{}, next, s.In.Name+"/next", s.In.Name, kept)
		}
		kept.absorb(groups[next].root())
		p.States[i].Out = next
	}
	p.Blocks, p.Outputs = blocks, slices.Clone(p.Outputs)
	for i, v := range p.Outputs {
		p.Outputs[i] = cmp.Or(quantized[v], v)
		groups[p.Outputs[i]].root().edge = true
	}
	return groups
}

// fixedRange returns the range that runtimes prescribe for an op's result, or nil.
func fixedRange(op Op) *Clamp {
	function, _ := op.(Function)
	_, softmax := op.(Softmax)
	if softmax || function.Name == "sigmoid" {
		return &Clamp{0, 1}
	}
	if function.Name == "tanh" {
		return &Clamp{-1, 1}
	}
	return nil
}

func (p *Plan) placeOutputQuantizers(c quantizers.Config, groups map[*Value]*group) {
	raw := map[*Value]bool{}
	for _, b := range p.Blocks {
		g := groups[b.Out].root()
		for _, layer := range b.Layers {
			g.bits = max(g.bits, c.Layer(layer).OutputBits)
		}
		// An input that is only rescaled or rearranged is still the input, and so is its spectrogram.
		linear := b.Op.Role() == Rescaling || b.Op.Role() == Preserving
		raw[b.Out] = b.isOwnInput() || b.hears() || linear && len(b.In) == 1 && raw[b.In[0]]
		g.edge = g.edge || raw[b.Out]
	}
	free := p.Target.Rules().WideTensors && c.ActivationBits == 0 && c.AccumulatorBits == 0
	for _, g := range groups {
		g.mayWiden = free && g.bits == 0 && g.quantizer == nil
	}
	p.placeWideSpectra(groups)
	p.placeWideInputs(c, groups)
	p.placeWideCells(c, groups)
	p.placePooledFeatures(c, groups)
	for _, b := range p.Blocks {
		g := groups[b.Out].root()
		if g.quantizer == nil {
			g.quantizer = newOutputQuantizer(b, g, c)
		}
		b.Output, b.OtherBits, b.AccumulatorBits = g.quantizer, g.otherBits, c.AccumulatorBits
		b.MayWiden = g.mayWiden
		b.Refined = b.Refinable()
	}
}

// newOutputQuantizer returns the quantizer of a group, whose first tensor b computes.
func newOutputQuantizer(b *Block, g *group, c quantizers.Config) *quantizers.OutputQuantizer {
	wide := max(c.ActivationBits, 8)
	if _, ok := b.Op.(Differs); ok {
		return &quantizers.OutputQuantizer{Bits: wide, Step: 1.0 / 128, Fixed: true} // on which 1 is exact
	}
	q := &quantizers.OutputQuantizer{Bits: cmp.Or(g.bits, wide), Fixed: b.isOwnInput() || b.hears()}
	if g.bits == 0 && g.feedsWeighted && !g.edge {
		q.Bits = cmp.Or(c.ActivationBits, 8)
	}
	if _, ok := b.Op.(Softmax); ok {
		q.Bits = max(q.Bits, wide)
	}
	prescribed := fixedRange(b.Op)
	if prescribed != nil && q.Bits >= wide {
		q.Prescribe(prescribed.Min < 0)
	}
	return q
}

// placePooledFeatures keeps 8 bits for the averages that only last layers read.
// They are few, and their errors go straight into the answer.
func (p *Plan) placePooledFeatures(c quantizers.Config, groups map[*Value]*group) {
	toOutput, inner := p.toOutput(), map[*group]bool{}
	for _, b := range p.Blocks {
		if b.hasKernel() && !toOutput[b.Out] {
			inner[groups[b.In[0]].root()] = true
		}
	}
	for _, b := range p.Blocks {
		g := groups[b.Out].root()
		if b.poolsFeatures() && g.bits == 0 && !inner[g] && c.ActivationBits < 8 {
			g.bits, g.otherBits = 8, c.ActivationBits
		}
	}
}

// toOutput returns the values from which some path to an output meets no weighted block.
func (p *Plan) toOutput() map[*Value]bool {
	toOutput := map[*Value]bool{}
	for _, v := range p.Outputs {
		toOutput[v] = true
	}
	for _, b := range slices.Backward(p.Blocks) {
		for _, v := range b.In {
			toOutput[v] = toOutput[v] || toOutput[b.Out] && !b.hasKernel()
		}
	}
	return toOutput
}

func (p *Plan) placeWeightQuantizers(c quantizers.Config) {
	// A weighted block is first if some path from an input reaches it through
	// no other, and last if some path to an output does.
	fromInput, toOutput := map[*Value]bool{}, p.toOutput()
	for _, b := range p.Blocks {
		reached := slices.ContainsFunc(b.In, func(v *Value) bool { return fromInput[v] })
		fromInput[b.Out] = b.isOwnInput() || reached && !b.hasKernel()
	}
	for _, b := range p.Blocks {
		if !b.hasKernel() {
			continue
		}
		bits := cmp.Or(c.WeightBits, 8)
		if fromInput[b.In[0]] || toOutput[b.Out] {
			bits = 8
		}
		_, conv := b.Op.(Conv)
		b.Weights = &quantizers.WeightQuantizer{
			Bits:      cmp.Or(c.Layer(b.Name()).WeightBits, bits),
			PerTensor: !conv && c.PerTensorDense,
			FullRange: p.Target.Rules().FullRange,
		}
		b.Weights.Ternary = c.Ternary && b.Weights.Bits == 2
	}
}

func (b *Block) hasKernel() bool {
	weights, _ := b.Kernel()
	return weights != nil
}

// Calibrated reports whether the plan is quantized and every step is set.
func (p *Plan) Calibrated() bool {
	return p.Target != nil && !slices.ContainsFunc(p.Blocks, func(b *Block) bool {
		return b.Output.Step == 0 || b.Weights != nil && !b.Weights.Calibrated(b.Out.Channels())
	})
}

// CalibrateWeights sets the steps of the block's weight quantizer, if it has one.
func (b *Block) CalibrateWeights() {
	if b.Weights == nil {
		return
	}
	weights, _ := b.Kernel()
	gains := make([]float32, b.Out.Channels())
	for c := range gains {
		gain, _ := b.Affine(c)
		gains[c] = float32(gain)
	}
	b.Weights.Calibrate(weights.Data, gains)
}
