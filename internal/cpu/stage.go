package cpu

import (
	"math"
	"slices"
	"time"
	"unsafe"

	"github.com/go-qat/qat/internal/graph"
	"github.com/go-qat/qat/internal/kernel"
	"github.com/go-qat/qat/internal/parallel"
	"github.com/go-qat/qat/quantizers"
)

// A head computes the op of a block, on a chunk of the step's units at a time.
type head interface {
	// prepare runs once the weights have changed, and finish after a backward pass.
	prepare(s *parallel.Scratch)
	finish(s *parallel.Scratch)
	forward(z []float32, c chunk, s *parallel.Scratch)
	backward(dz []float32, c chunk, s *parallel.Scratch)
	// reduce runs after backward has seen every chunk.
	reduce()
}

// A chunk is a range of units that fits the cache. The chunks are dealt to lanes,
// which run in parallel and keep sums of their own.
type chunk struct {
	lo, hi int
	lane   int
	first  bool // in its lane
}

const (
	chunkElements = 1 << 15
	maxLanes      = 32
)

// ports are the flows of a node.
type ports struct {
	in, dx []*flow // dx[i] is nil if that gradient is not wanted
	out    *flow
}

func (p *Program) newPorts(in []*graph.Value, wanted []bool) ports {
	all := ports{in: make([]*flow, len(in)), dx: make([]*flow, len(in))}
	for i, v := range in {
		if wanted[i] {
			all.dx[i] = p.newFlow(v)
		}
	}
	return all
}

// passesBack reports whether the gradient of any input is wanted.
func (p *ports) passesBack() bool {
	return slices.ContainsFunc(p.dx, func(dx *flow) bool { return dx != nil })
}

// A step runs a block. Its head leaves a raw result z, and everything after it
// is one map for each channel: the real result is unit×z + bias.
type step struct {
	*Program
	ports
	block *graph.Block
	head  head
	dy    []float32 // the gradient of out, on the way back

	forwardPass, maskPass, backwardPass func()

	units, chunkUnits, lanes int // units are samples, strips of them, or the rows of a dense product
	learns, rounds, live     bool
	passes                   bool // its head is a passHead
	format                   quantizers.Format

	// For each channel:
	unit, toHead         []float32    // toHead scales the real result's gradient for the head
	shift, inverse, gain []float64    // normalized = (unit×z + shift) × inverse
	fold                 *graph.Fold  // nil unless the weights are quantized
	source               *graph.Block // of the first input

	sums                         []kernel.Table[float32] // for each lane
	mix                          kernel.Table[float32]
	dBias, dGamma, dBeta, dScale []float32
}

func (p *Program) newStep(b, source *graph.Block, wanted []bool, offGrid bool) *step {
	n := b.Out.Channels()
	s := &step{
		Program: p, block: b, source: source, ports: p.newPorts(b.In, wanted),
		unit: slices.Repeat([]float32{1}, n), toHead: slices.Repeat([]float32{1}, n),
		shift: make([]float64, n), inverse: make([]float64, n), gain: make([]float64, n),
	}
	s.out = p.newFlow(b.Out)
	_, bias := b.Kernel()
	s.head = newHead(s, offGrid)

	s.forwardPass, s.maskPass, s.backwardPass = s.pass(s.forwardChunk), s.pass(s.maskChunk), s.pass(s.backwardChunk)

	_, averages := b.Op.(graph.AveragePool)
	exempt := p.Float || p.Unrounded && p.plan.EndsIn(b)
	s.rounds = !exempt && (b.Op.Role() != graph.Preserving || averages) && b.Output.Indices == 0
	if s.rounds || b.Norm != nil || bias != nil || b.Clamp != graph.Unbounded {
		s.out.activation = &kernel.Activation{Table: kernel.NewTable[float32](2, n), Min: b.Clamp.Min, Max: b.Clamp.Max, Scale: 1, Round: s.rounds}
		s.mix = kernel.NewTable[float32](3, n)
		s.makeSums()
	}
	layer := b.Layers[min(1, len(b.Layers)-1)]
	s.dBias, s.dGamma, s.dBeta = p.learn(b.Name(), bias), p.learn(layer, b.Normalization().Gamma), p.learn(layer, b.Normalization().Beta)
	if s.rounds && !b.Output.Fixed {
		s.dScale = p.variable(b.Out.Name+"/step", unsafe.Slice(&b.Output.Step, 1), nil)
	}
	s.learns = s.learns || s.dBias != nil || s.dGamma != nil || s.dBeta != nil || s.dScale != nil
	return s
}

// makeSums gives each lane its sums, if there is an activation.
func (s *step) makeSums() {
	for s.out.activation != nil && len(s.sums) < s.lanes {
		s.sums = append(s.sums, kernel.NewTable[float32](3, len(s.unit)))
	}
}

// divide cuts the batch into chunks of about so many units, on at most so many lanes.
func (s *step) divide(units, chunkUnits, lanes int) {
	total := s.Batch * units
	s.units, s.lanes = units, 1
	for 2*s.lanes <= min(lanes, maxLanes, (total+chunkUnits-1)/chunkUnits) {
		s.lanes *= 2
	}
	perLane := (total + s.lanes - 1) / s.lanes
	chunks := (perLane + chunkUnits - 1) / chunkUnits
	if s.chunkUnits = (perLane + chunks - 1) / chunks; chunkUnits > 1 {
		s.chunkUnits += s.chunkUnits % 2 // gradients pair up units
	}
}

// pass returns a function that calls f for each chunk, with its part of a tensor
// shaped as the result.
func (s *step) pass(f func(c chunk, lo, hi int, scratch *parallel.Scratch)) func() {
	size := s.block.Out.Size() / s.units
	run := func(lane int, scratch *parallel.Scratch) {
		first, end := parallel.Split(s.rows*s.units, s.busyLanes(), lane)
		for lo := first; lo < end; lo += s.chunkUnits {
			scratch.Reset()
			hi := min(lo+s.chunkUnits, end)
			f(chunk{lo, hi, lane, lo == first}, lo*size, hi*size, scratch)
		}
	}
	return func() { parallel.For(s.busyLanes(), run) }
}

func (p *Program) now() (t time.Time) {
	if p.Time != nil {
		t = time.Now()
	}
	return t
}

func (s *step) timed(start time.Time) {
	if s.Time != nil {
		s.Time(s.block, time.Since(start))
	}
}

func (s *step) busyLanes() int { return min(s.lanes, s.rows*s.units) }

func (s *step) prepare(scratch *parallel.Scratch) {
	if b := s.block; !s.Float {
		s.format = b.Output.Format(s.plan.Target).Clamp(b.Clamp.Min, b.Clamp.Max)
	}
	s.head.prepare(scratch)
}

func (s *step) forward() {
	defer s.timed(s.now())
	b := s.block
	if !s.Train {
		s.out.data = s.memory.get(s.Batch * b.Out.Size())
	} else if s.borrows() {
		s.out.data = s.in[0].data
	}
	s.live = s.BatchStatistics && b.Normalization().Mean != nil && !b.Norm.Mean.Frozen
	s.forwardPass()
	if s.out.activation != nil {
		s.setActivation()
	}
	for _, f := range s.in {
		s.done(f)
	}
	if s.Observe != nil {
		values := s.memory.get(s.rows * b.Out.Size())
		s.out.copier(values)(s.rows)
		s.Observe(b, values)
		s.memory.put(values)
	}
}

func (s *step) forwardChunk(c chunk, lo, hi int, scratch *parallel.Scratch) {
	z := s.out.data[lo:hi]
	s.head.forward(z, c, scratch)
	if !s.live {
		return
	}
	if c.first {
		// Moments about the lane's first pixel do not cancel when the mean is large.
		s.sums[c.lane].Clear()
		copy(s.sums[c.lane].Row(0), z)
		s.sums[c.lane].Spread()
	}
	kernel.Moments(s.sums[c.lane], z)
}

// measure sets shift and inverse to the mean and variance of z.
func (s *step) measure() {
	mean, squares := s.shift, s.inverse
	clear(mean)
	clear(squares)
	pixels, origin := s.block.Out.Size()/s.units/len(mean), s.sums[0].Row(0)
	for lane, t := range s.sums[:s.busyLanes()] {
		lo, hi := parallel.Split(s.rows*s.units, s.busyLanes(), lane)
		n, first, second := float64((hi-lo)*pixels), kernel.Fold(t, 1), kernel.Fold(t, 2)
		for c, pivot := range t.Row(0) {
			d := float64(pivot) - float64(origin[c])
			mean[c] += float64(first[c]) + n*d
			squares[c] += float64(second[c]) + d*(2*float64(first[c])+n*d)
		}
	}
	n := float64(s.rows * s.units * pixels)
	for c := range mean {
		d := mean[c] / n
		mean[c], squares[c] = float64(origin[c])+d, max(squares[c]/n-d*d, 0)
	}
	s.poolMoments(mean, squares)
}

func (s *step) setActivation() {
	b, act, norm := s.block, s.out.activation, s.block.Normalization()
	_, bias := b.Kernel()
	if s.rounds {
		// A value that rounds to an end code still learns, unless the layer clamps it.
		f := s.format
		act.Scale = f.Scale
		act.Min, act.Max = max(float32(f.Min-f.Zero)-0.49, b.Clamp.Min/f.Scale), min(float32(f.Max-f.Zero)+0.49, b.Clamp.Max/f.Scale)
	}
	pace := float32(0)
	if s.live {
		if s.measure(); s.Pace != nil {
			pace = s.Pace(norm.Momentum)
		}
	}
	gains, offsets, perStep := act.Row(0), act.Row(1), 1/float64(act.Scale)
	for c := range gains {
		unit, bias := float64(s.unit[c]), bias.At(c, 0)
		var mean float64
		if s.live {
			variance := unit * unit * s.inverse[c]
			mean, s.inverse[c] = unit*s.shift[c]+bias, 1/math.Sqrt(variance+float64(norm.Epsilon))
			norm.Mean.Data[c] += pace * (float32(mean) - norm.Mean.Data[c])
			norm.Variance.Data[c] += pace * (float32(variance) - norm.Variance.Data[c])
		} else {
			mean, s.inverse[c] = norm.Stored(c)
		}
		s.shift[c], s.gain[c] = bias-mean, norm.Gamma.At(c, 1)*s.inverse[c]
		offset := norm.Beta.At(c, 0) + s.gain[c]*s.shift[c]
		if s.Deployed && s.fold != nil && !s.live {
			offset = float64(s.fold.Bias[c]) * s.fold.Channels[c].Step() * float64(s.inputFormat().Scale)
			// Rounding twice moves each threshold towards zero, by a good part of a
			// narrow code. Where no result is negative, that is an offset.
			r := s.fold.Channels[c].Rescale
			if _, nudge := r.Offsets(); nudge != 0 && s.format.Min == s.format.Zero {
				offset += math.Ldexp(float64(nudge), -r.Shift-1) * float64(act.Scale)
			}
		}
		gains[c], offsets[c] = float32(s.gain[c]*unit*perStep), float32(offset*perStep)
		if s.rounds && !s.block.IsInput() {
			offsets[c] += 0x1p-14 // halves go up: sums of shifted codes often land on one
		}
	}
	act.Spread()
}

func (s *step) inputFormat() quantizers.Format { return s.source.Output.Format(s.plan.Target) }
