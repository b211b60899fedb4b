package graph

import (
	"math"
	"slices"

	"github.com/go-qat/qat/quantizers"
)

const (
	// mostGain bounds a factor, and mostIdleGain that of a channel which was nearly idle on the samples.
	mostGain, mostIdleGain = 256, 16
	balancings             = 4
)

// Equalize raises the weak channels of each tensor towards its strongest, since all share one step,
// and has the readers' weights undo that. A channel rises until it fills the range, or until those
// weights would lose more than it gains. The survey follows.
//
// The float model stays the same on the samples. A clamp such as that of ReLU6 stays where it is, and
// so is the end of each channel's range. Frozen and shared weights stay out, and so do blocks that
// have their steps, and the kept tensors. Layers that c wants per axis get powers of two, whatever their readers lose.
func (p *Plan) Equalize(survey *Survey, c quantizers.Config, kept ...*Value) {
	e := equalizer{newGainSets(p), survey, map[*quantizers.OutputQuantizer]Clamp{}, p.Producers()}
	e.pin(kept...)
	for _, b := range p.Blocks {
		e.ranges[b.Output] = e.ranges[b.Output].union(survey.tensors[b.Out].extent())
		if b.Output.Step != 0 {
			e.pin(b.Out)
		}
		if b.Weights != nil && b.Weights.Steps != nil {
			e.pin(b.In[0], b.Out)
		}
	}
	room := e.room()
	factors := e.balance(room)
	for _, b := range p.Blocks {
		if !slices.ContainsFunc(b.Layers, func(name string) bool { return c.Layer(name).PerAxis }) {
			continue
		}
		for channel := range b.Out.Channels() {
			set := e.of(b.Out, channel)
			factors[set] = float32(math.Exp2(math.Floor(math.Log2(float64(room[set])))))
		}
	}
	for _, b := range p.Blocks {
		if e.absorbs[b].in {
			e.scaleInput(b, factors)
		}
		if e.absorbs[b].out {
			e.scaleResult(b, factors)
		}
		for channel := range b.Out.Channels() {
			survey.tensors[b.Out].scale(channel, factors[e.of(b.Out, channel)])
		}
	}
}

type equalizer struct {
	*gainSets
	survey    *Survey
	ranges    map[*quantizers.OutputQuantizer]Clamp
	producers map[*Value]*Block
}

// room returns the factor at which a channel of each set would fill its tensor's range.
func (e equalizer) room() []float32 {
	room := slices.Repeat([]float32{mostGain}, len(e.parent))
	busy, active := make([]bool, len(room)), make([]bool, len(room))
	for _, b := range e.plan.Blocks {
		t, limits := e.survey.tensors[b.Out], e.ranges[b.Output].within(b.Clamp)
		for c := range t.lo {
			set := e.of(b.Out, c)
			if t.hi[c] > 0 {
				room[set] = min(room[set], limits.Max/t.hi[c])
			}
			if t.lo[c] < 0 {
				room[set] = min(room[set], limits.Min/t.lo[c])
			}
			if t.hi[c] > t.lo[c] {
				active[set], busy[set] = true, busy[set] || t.busy(c)
			}
		}
	}
	for set := range room {
		if e.pinned[set] || !active[set] || !(room[set] > 1) {
			room[set] = 1
		} else if !busy[set] {
			room[set] = min(room[set], mostIdleGain)
		}
	}
	return room
}

// balance returns the factors, within their room, at which the readers' sums have the least noise.
//
// A product's noise from rounding its input goes with the square of the weight's code, and that from
// rounding the weight with the variance of the input's. A factor s divides the first by s² and
// multiplies the second by it, so the best s is the fourth root of their ratio. That changes the
// weights' steps, so it is repeated.
func (e equalizer) balance(room []float32) []float32 {
	factors, shares := slices.Repeat([]float32{1}, len(room)), make([]float32, len(room))
	for v, t := range e.survey.tensors {
		for c := range t.lo {
			shares[e.of(v, c)] = max(shares[e.of(v, c)], t.safeShare())
		}
	}
	for range balancings {
		fromInput, fromWeights := make([]float64, len(room)), make([]float64, len(room))
		for _, b := range e.plan.Blocks {
			if e.absorbs[b].in && b.Weights != nil {
				e.addNoise(fromInput, fromWeights, b, factors)
			}
		}
		for set, factor := range factors {
			best := math.Inf(1)
			if fromWeights[set] > 0 {
				best = float64(factor) * math.Sqrt(math.Sqrt(fromInput[set]/fromWeights[set]))
			}
			factors[set] = max(min(float32(best), shares[set]*room[set]), 1)
		}
	}
	for set, factor := range factors {
		factors[set] = min(e.nearestGain(set, float64(factor)), e.gainBelow(set, room[set]))
	}
	return factors
}

// addNoise adds to each set the two kinds of noise that it causes in a weighted reader, under some factors.
func (e equalizer) addNoise(fromInput, fromWeights []float64, b *Block, factors []float32) {
	x, g := b.In[0], b.Geometry()
	inverses, free := make([]float32, g.Channels), false
	for c := range inverses {
		inverses[c], free = 1/factors[e.of(x, c)], free || !e.pinned[e.of(x, c)]
	}
	if !free {
		return
	}
	kernel, _ := b.Kernel()
	peaks, squares := make([]float32, g.Filters), make([]float32, g.Channels)
	b.eachWeight(func(i, input, output int) {
		peaks[output] = max(peaks[output], max(kernel.Data[i], -kernel.Data[i])*inverses[input], 0x1p-60)
	})
	b.eachWeight(func(i, input, output int) {
		share := kernel.Data[i] * inverses[input] / peaks[output]
		squares[input] += share * share
	})

	_, top := b.Weights.Limits()
	q := e.producers[x].Output
	step := math.Ldexp(float64(e.ranges[q].Max-e.ranges[q].Min), -q.Bits)
	for c, square := range squares {
		set := e.of(x, c)
		fromInput[set] += float64(square) * float64(top*top)
		if g.Groups < g.Channels { // a depthwise reader has a step for each input, and loses nothing
			gain := float64(factors[set]) / step
			fromWeights[set] += e.survey.tensors[x].variance(c) * gain * gain * float64(len(kernel.Data)/g.Channels)
		}
	}
}

// Imitate scales the plan's channels as those of a copy were when it was equalized, so that
// the tensors of the two can be compared. The copy's weights may have been rounded since.
func (p *Plan) Imitate(equalized *Plan) {
	s, twins := newGainSets(p), p.twins(equalized)
	factors, known := slices.Repeat([]float32{1}, len(s.parent)), slices.Clone(s.pinned)
	for _, b := range p.Blocks {
		if s.absorbs[b].in {
			s.scaleInput(b, factors)
		}
		if !s.absorbs[b].out {
			continue
		}
		own, theirs := b.gainSquares(), twins[b].gainSquares()
		for c := range own {
			set := s.of(b.Out, c)
			if !known[set] && own[c] > 0 {
				factors[set] = s.nearestGain(set, max(math.Sqrt(theirs[c]/own[c]), 1))
			}
			known[set] = true
		}
		s.scaleResult(b, factors)
	}
}

// gainSquares returns the sum of the squares of the weights that scale each channel of the block's result.
func (b *Block) gainSquares() []float64 {
	gain, _ := b.gainAndOffset()
	squares := make([]float64, b.Out.Channels())
	for i, w := range gain.Data {
		squares[i%len(squares)] += float64(w) * float64(w)
	}
	return squares
}
