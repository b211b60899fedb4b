package graph

import (
	"math"
	"slices"
)

// A channel of a tensor can often be multiplied by a positive factor without changing
// the float model: the layer that computes it takes the factor into its weights, the
// layers that read it divide theirs, and a ReLU, a pool or a sum between them passes it on.

// gainSets parts the channels of all tensors into sets that must share a factor.
type gainSets struct {
	plan   *Plan
	first  map[*Value]int // the index of each tensor's first channel
	parent []int          // of each channel in its set; the set is known by its root
	pinned []bool         // of a root, if its factor must be 1

	coarse map[int]bool // the sets whose factors are powers of two

	// absorbs has the blocks whose weights can take factors on their input and on their result.
	absorbs map[*Block]struct{ in, out bool }
}

func newGainSets(p *Plan) *gainSets {
	s := &gainSets{plan: p, first: map[*Value]int{}, absorbs: map[*Block]struct{ in, out bool }{}}
	values := slices.Clone(p.Inputs)
	for _, b := range p.Blocks {
		values = append(values, b.Out)
	}
	for _, v := range values {
		s.first[v] = len(s.parent)
		for range v.Channels() {
			s.parent = append(s.parent, len(s.parent))
		}
	}
	s.pinned = make([]bool, len(s.parent))
	s.pin(p.OwnInputs()...)
	s.pin(p.Outputs...)
	for _, state := range p.States {
		s.joinChannels(state.Out, state.In)
		if state.Initial != nil {
			s.pin(state.In)
		}
	}

	uses := p.uses()
	owned := func(w *Param) bool { return w == nil || uses[w] == 1 && !w.Frozen }
	for _, b := range p.Blocks {
		if !(b.Clamp.Min <= 0 && b.Clamp.Max >= 0) {
			s.pin(b.Out)
		}
		gain, offset := b.gainAndOffset()
		norm := b.Normalization()
		scalesResult := b.Folds() && gain != nil && owned(gain) && owned(offset)
		kernel, _ := b.Kernel()
		switch {
		case b.Op.Role() == Weighted:
			s.absorb(b, owned(kernel), scalesResult && !b.Weights.PerTensor)
		case scalesResult:
			s.absorb(b, owned(norm.Mean), true)
		default:
			s.follow(b)
		}
	}
	s.coarse = map[int]bool{}
	for _, b := range p.Blocks {
		for c := 0; b.Weights != nil && b.Weights.Bits < 6 && b.Norm == nil && c < b.Out.Channels(); c++ {
			s.coarse[s.of(b.Out, c)] = true
		}
	}
	return s
}

// gainsPerOctave returns how many factors a set may have from one power of two to the next.
// They are so few that [Plan.Imitate] can tell them from weights that have been rounded.
func (s *gainSets) gainsPerOctave(set int) float64 {
	if s.coarse[set] {
		return 1
	}
	return 4
}

func (s *gainSets) nearestGain(set int, factor float64) float32 {
	n := s.gainsPerOctave(set)
	return float32(math.Exp2(math.Round(n*math.Log2(factor)) / n))
}

func (s *gainSets) gainBelow(set int, limit float32) float32 {
	n := s.gainsPerOctave(set)
	return float32(math.Exp2(math.Floor(n*math.Log2(float64(limit))) / n))
}

// gainAndOffset returns the weights that scale and shift the block's result, or nil.
func (b *Block) gainAndOffset() (gain, offset *Param) {
	if b.Norm != nil {
		return b.Norm.Gamma, b.Norm.Beta
	}
	return b.Kernel()
}

// of returns the set of a channel.
func (s *gainSets) of(v *Value, channel int) int {
	i := s.first[v] + channel
	for s.parent[i] != i {
		s.parent[i], i = s.parent[s.parent[i]], s.parent[i]
	}
	return i
}

func (s *gainSets) pin(values ...*Value) {
	for _, v := range values {
		for c := range v.Channels() {
			s.pinned[s.of(v, c)] = true
		}
	}
}

// join unites the sets of two elements, each given by its place in its tensor.
func (s *gainSets) join(a *Value, i int, b *Value, j int) {
	from, to := s.of(a, i%a.Channels()), s.of(b, j%b.Channels())
	s.parent[from], s.pinned[to] = to, s.pinned[to] || s.pinned[from]
}

// joinChannels joins operands with a result that has their channels, or broadcasts their only one.
func (s *gainSets) joinChannels(out *Value, operands ...*Value) {
	for _, v := range operands {
		for c := range out.Channels() {
			s.join(v, c, out, c)
		}
	}
}

func (s *gainSets) absorb(b *Block, in, out bool) {
	s.absorbs[b] = struct{ in, out bool }{in, out}
	if !in {
		s.pin(b.In...)
	}
	if !out {
		s.pin(b.Out)
	}
}

// follow joins the channels of a block that has no weights to take a factor. If it does not
// pass factors on, it pins them.
func (s *gainSets) follow(b *Block) {
	if !b.passesGains() {
		s.pin(b.In...)
		s.pin(b.Out)
		return
	}
	x, y := b.In[0], b.Out
	switch op := b.Op.(type) {
	case Mul:
		// The gate is the operand that is pinned already.
		gate := b.In[1]
		if !s.pinned[s.of(gate, 0)] && s.pinned[s.of(x, 0)] {
			x, gate = gate, x
		}
		s.pin(gate)
		s.joinChannels(y, x)
	case Reshape:
		for i := range x.Size() {
			s.join(x, i, y, i)
		}
	case Move:
		moves := op.Moves(x.Shape)
		for run, from := range moves.From {
			for i := 0; i < moves.Run && from >= 0; i++ {
				s.join(x, int(from)+i, y, run*moves.Run+i)
			}
		}
	case Concat:
		at := 0
		for _, v := range b.In {
			for c := range v.Channels() {
				s.join(v, c, y, at+c)
			}
			if op.Axis == len(v.Shape)-1 {
				at += v.Channels()
			}
		}
	default:
		s.joinChannels(y, b.In...)
	}
}

// passesGains reports whether scaling the block's operands scales its result alike. A product passes on that of one.
func (b *Block) passesGains() bool {
	for c := range b.Out.Channels() {
		_, offset := b.Affine(c)
		if offset != 0 || b.Normalization().Mean != nil {
			return false
		}
	}
	switch op := b.Op.(type) {
	case Dropout:
		return op.Noise == nil
	case Function:
		return op.homogeneous()
	case entry, Identity, AveragePool, MaxPool, Add, Mul, Extremum, Reshape, Move, Concat:
		return true
	}
	return false
}

// homogeneous reports whether the function is two straight lines that meet at zero, as a leaky ReLU is.
func (f Function) homogeneous() bool {
	for exponent := -20; exponent <= 20; exponent++ {
		x := float32(math.Ldexp(1, exponent))
		if f.F(x) != x*f.F(1) || f.F(-x) != x*f.F(-1) {
			return false
		}
	}
	return f.F(0) == 0 && f.F(3) == 3*f.F(1)
}

// scaleInput has a block's weights undo the factors of its input's sets.
func (s *gainSets) scaleInput(b *Block, factors []float32) {
	x := b.In[0]
	kernel, _ := b.Kernel()
	if kernel != nil {
		b.eachWeight(func(i, input, _ int) { kernel.Data[i] /= factors[s.of(x, input)] })
		return
	}
	n := b.Norm
	for c := range x.Channels() {
		factor := factors[s.of(x, c)]
		if factor == 1 {
			continue
		}
		_, before := n.Stored(c)
		if n.Mean != nil { // the statistics stay those of the input
			n.Mean.Data[c] *= factor
			n.Variance.Data[c] *= factor * factor
		}
		_, after := n.Stored(c)
		n.Gamma.Data[c] *= float32(before/after) / factor
	}
}

// scaleResult has a block's weights apply the factors of its result's sets.
func (s *gainSets) scaleResult(b *Block, factors []float32) {
	gain, offset := b.gainAndOffset()
	own := make([]float32, b.Out.Channels())
	for c := range own {
		own[c] = factors[s.of(b.Out, c)]
	}
	for _, w := range []*Param{gain, offset} {
		for i := 0; w != nil && i < len(w.Data); i++ {
			w.Data[i] *= own[i%len(own)]
		}
	}
}

// eachWeight calls f with the index of each weight of the block's kernel, and the channels that it joins.
func (b *Block) eachWeight(f func(i, input, output int)) {
	g := b.Geometry()
	depth, filters := g.Channels/g.Groups, g.Filters/g.Groups
	i := 0
	for row := range g.Taps() * depth {
		for group := range g.Groups {
			input := group*depth + row%depth
			for output := group * filters; output < (group+1)*filters; output++ {
				f(i, input, output)
				i++
			}
		}
	}
}
