package graph

import (
	"math"
	"slices"

	"github.com/go-qat/qat/quantizers"
)

// Saturation returns, for each output quantizer, the range beyond which no reader
// tells its values apart: a sigmoid is flat there, or a softmax gives them no weight.
// Codes that are spent outside it are wasted, as all would be on a mask of −10⁹.
//
// The finer a reader's result, the more it tells apart. Each has at least leastBits.
func (s *Survey) Saturation(p *Plan, leastBits int) map[*quantizers.OutputQuantizer]Clamp {
	needed := map[*Value]Clamp{}
	for _, state := range p.States {
		needed[state.Out] = Unbounded
	}
	limits := s.saturation(p, leastBits, needed)
	if len(p.States) == 0 {
		return limits
	}
	// A state need hold only what the next sample tells apart.
	next := map[*Value]Clamp{}
	for _, state := range p.States {
		next[state.Out] = next[state.Out].union(needed[state.In])
	}
	limits = s.saturation(p, leastBits, next)
	for _, b := range p.Blocks {
		if b.IsState() && b.Limit > 0 {
			limits[b.Output] = Clamp{-b.Limit, b.Limit}
		}
	}
	return limits
}

// saturation is [Survey.Saturation] given the range that each next state needs. It adds those of all other tensors.
func (s *Survey) saturation(p *Plan, leastBits int, needed map[*Value]Clamp) map[*quantizers.OutputQuantizer]Clamp {
	for _, v := range p.Outputs {
		needed[v] = needed[v].union(s.outputRange(v))
	}
	limits := map[*quantizers.OutputQuantizer]Clamp{}
	for _, b := range slices.Backward(p.Blocks) {
		result := needed[b.Out]
		if b.isOwnInput() { // whose range is the user's
			result = Unbounded
		}
		limits[b.Output] = limits[b.Output].union(result)
		// A classifier's logits serve its loss, and whoever ranks them. Masked ones serve neither.
		if p.EndsIn(b) && b.Out.Size() == b.Out.Channels() && s.tensors[b.In[0]].extent().Min > maskedScore {
			needed[b.In[0]] = Unbounded
		}
		for i, v := range b.In {
			needed[v] = needed[v].union(s.operandRange(b, i, result, max(b.Output.Bits, leastBits)))
		}
	}
	return limits
}

// outputRange returns the range that an output must keep. A masked value need only stay well below the others.
func (s *Survey) outputRange(v *Value) Clamp {
	kept, masked := s.outputs[v].Kept()
	if !masked {
		return Unbounded
	}
	return Clamp{kept.Min - max(softmaxDepth(v), kept.Max-kept.Min), Unbounded.Max}
}

// softmaxDepth returns how far below their peak all scores together get less than the last bit of an int16.
func softmaxDepth(scores *Value) float32 {
	return float32(math.Log(float64(scores.Channels()) * (1 << 16)))
}

// operandRange returns the range to which an operand can be clipped, if only a range of the result matters.
func (s *Survey) operandRange(b *Block, operand int, result Clamp, bits int) Clamp {
	result = result.within(b.Clamp)
	switch op := b.Op.(type) {
	case Function:
		return op.activeRange(s.tensors[b.In[0]].extent(), s.tensors[b.Out].extent(), result, bits)
	case Softmax:
		if s.leastPeaks[b] == Unbounded.Max { // scores that all look masked are merely low
			return Unbounded
		}
		return Clamp{min(s.leastPeaks[b]-softmaxDepth(b.In[0]), 0), Unbounded.Max}
	case Add:
		return op.operandRange(operand, s.tensors[b.In[1-operand]].extent(), result)
	case Identity:
		return b.preimage(result)
	case entry:
		if b.Limit > 0 {
			return Clamp{-b.Limit, b.Limit}
		}
		return result
	case MaxPool, Extremum, Reshape, Concat, Move, Dropout:
		return result
	case Recurrent:
		if b.Limit > 0 && (operand == 0 || b.In[operand] == b.memory()) {
			return Clamp{-b.Limit, b.Limit}
		}
	}
	return Unbounded
}

func (a Add) operandRange(operand int, other, sum Clamp) Clamp {
	sum = Clamp{sum.Min / a.Weight(), sum.Max / a.Weight()}
	switch {
	case !a.Subtract:
		return Clamp{sum.Min - other.Max, sum.Max - other.Min}
	case operand == 0:
		return Clamp{sum.Min + other.Min, sum.Max + other.Max}
	}
	return Clamp{other.Min - sum.Max, other.Max - sum.Min}
}

// preimage returns the inputs that the block's normalization takes into a range. It gives up on a
// gain so steep that it makes a mask of a flag, since the flag needs its own range.
func (b *Block) preimage(result Clamp) (inputs Clamp) {
	const steep = 1000
	for c := range b.Out.Channels() {
		gain, offset := b.Affine(c)
		if gain == 0 || math.Abs(gain) > steep {
			return Unbounded
		}
		x, y := float32((float64(result.Min)-offset)/gain), float32((float64(result.Max)-offset)/gain)
		inputs = inputs.union(Clamp{min(x, y), max(x, y)})
	}
	return inputs
}

// activeRange returns the range of the input outside which the function is flat, to an eighth
// of a code of so many bits. In and out are the ranges that were seen, and result the one that matters.
func (f Function) activeRange(in, out, result Clamp, bits int) Clamp {
	out = out.within(result)
	tolerance := float32(math.Ldexp(float64(out.Max-out.Min), -bits-3))
	// flatFrom walks from an end of the input's range towards zero, for as long as nothing changes.
	flatFrom := func(end float32) float32 {
		const shrink = 0.98
		x := min(max(end, -math.MaxFloat32), math.MaxFloat32)
		y := result.apply(f.F(x))
		for range 1 << 13 {
			change := result.apply(f.F(x*shrink)) - y
			if !(max(change, -change) < tolerance) {
				break
			}
			x *= shrink
		}
		// A short stretch says nothing of the values that were not seen.
		if max(x, -x) >= 0.8*max(end, -end) {
			return float32(math.Copysign(math.Inf(1), float64(end)))
		}
		return x
	}
	return Clamp{flatFrom(min(in.Min, -0x1p-100)), flatFrom(max(in.Max, 0x1p-100))}
}
