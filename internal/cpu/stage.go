package cpu

import (
	"slices"
	"time"
	"unsafe"

	"github.com/go-qat/qat/internal/graph"
	"github.com/go-qat/qat/internal/kernel"
	"github.com/go-qat/qat/internal/parallel"
	"github.com/go-qat/qat/quantizers"
)

// A stage runs a block. Its operator leaves a raw result z, and everything after that
// is one map for each channel, the activation of out. Before the normalization, the
// real result is unit×z + bias.
type stage struct {
	*Program
	ports
	block    *graph.Block
	strip    *graph.Block // the same for one unit, if the op has no weights
	source   *graph.Block // computes the first input
	operator operator
	fold     *graph.Fold // nil unless the weights are quantized
	format   quantizers.Format
	kept     []*lease // for its operator
	preludes preludes

	learns    bool // it has a variable
	rounds    bool // it has an output quantizer that is in use
	batchNorm bool // it normalizes by the batch's statistics in this run
	identity  bool // its operator is an identityOperator

	units, chunkUnits, workers          int // as divide sets them
	forwardPass, maskPass, backwardPass func()

	// These have an entry for each channel.
	unit                 []float32
	toOperator           []float32 // scales the real result's gradient for the operator
	shift, inverse, gain []float64 // normalized = (unit×z + shift) × inverse, and gain = gamma × inverse

	moments []kernel.Table[float32] // of z, for each worker
	mix     kernel.Table[float32]   // dz = mix₀×dy + mix₁×z + mix₂

	dBias, dGamma, dBeta, dScale []float32
}

// newStage makes the stage of b. If offGrid is set, the inputs are not always multiples of their step.
func (p *Program) newStage(b, source *graph.Block, reads ports, strips int, offGrid bool) *stage {
	n := b.Out.Channels()
	s := &stage{
		Program: p, block: b, source: source, ports: reads, strip: stripOf(b, strips), units: strips,
		unit: slices.Repeat([]float32{1}, n), toOperator: slices.Repeat([]float32{1}, n),
		shift: make([]float64, n), inverse: make([]float64, n), gain: make([]float64, n),
	}
	s.out = p.newTensor(b.Out)
	_, bias := b.Kernel()
	s.operator = newOperator(s, offGrid)

	s.forwardPass = s.pass(s.forwardChunk)
	s.maskPass, s.backwardPass = s.pass(s.maskChunk), s.pass(s.backwardChunk)

	_, averages := b.Op.(graph.AveragePool)
	exempt := p.Float || p.Unrounded && p.plan.EndsIn(b)
	s.rounds = !exempt && (b.Op.Role() != graph.Preserving || averages) && b.Output.Indices == 0
	if s.rounds || b.Norm != nil || bias != nil || b.Clamp != graph.Unbounded {
		s.out.activation = &kernel.Activation{
			Table: kernel.NewTable[float32](2, n),
			Min:   b.Clamp.Min, Max: b.Clamp.Max, Scale: 1, Round: s.rounds,
		}
		s.mix = kernel.NewTable[float32](3, n)
	}
	for b.Normalization().Mean != nil && len(s.moments) < s.workers {
		s.moments = append(s.moments, kernel.NewTable[float32](3, n))
	}
	if p.Sensitivity {
		s.out.makeSums(s.workers)
	}
	s.out.short = s.mayShorten(offGrid)
	norm, normLayer := b.Normalization(), b.Layers[min(1, len(b.Layers)-1)]
	s.dBias = p.learn(b.Name(), bias)
	s.dGamma, s.dBeta = p.learn(normLayer, norm.Gamma), p.learn(normLayer, norm.Beta)
	if s.rounds && !b.Output.Fixed {
		s.dScale = p.variable(b.Out.Name+"/step", unsafe.Slice(&b.Output.Step, 1), nil)
	}
	_, gathers := b.Op.(graph.Gather)
	s.learns = s.learns || p.Sensitivity && (gathers || b.IsInput() && b.Output.Indices == 0)
	s.learns = s.learns || s.dBias != nil || s.dGamma != nil || s.dBeta != nil || s.dScale != nil
	return s
}

func (p *Program) now() (t time.Time) {
	if p.Time != nil {
		t = time.Now()
	}
	return t
}

func (s *stage) timed(start time.Time) {
	if s.Time != nil {
		s.Time(s.block, time.Since(start))
	}
}

func (s *stage) prepare(scratch *parallel.Scratch) {
	if !s.Float {
		b := s.block
		s.format = b.Output.Format(s.plan.Target).Clamp(b.Clamp.Min, b.Clamp.Max)
	}
	s.operator.prepare(scratch)
	if s.out.short {
		s.out.halfUnit = s.halfUnit()
	}
}

func (s *stage) forward() {
	defer s.timed(s.now())
	b := s.block
	s.batchNorm = s.BatchStatistics && b.Normalization().Mean != nil && !b.Norm.Mean.Frozen
	s.preludes.forward.do()
	s.forwardPass()
	if s.out.activation != nil {
		s.setActivation()
	}
	if cell, ok := s.operator.(*recurrentOperator); ok && s.ObserveStates != nil {
		s.ObserveStates(b, slices.Max(cell.reaches))
	}
	if s.Observe != nil {
		s.Observe(b, s.values())
	}
}

// values returns the final values of the stage's result, which last until the next call.
func (s *stage) values() []float32 {
	n := s.rows * s.block.Out.Size()
	if s.out.isFinal() {
		return s.out.data[:n]
	}
	s.observed = slices.Grow(s.observed[:0], n)[:n]
	s.out.copier(s.observed)(s.rows)
	return s.observed
}

func (s *stage) forwardChunk(c chunk, lo, hi int, scratch *parallel.Scratch) {
	z := s.out.room(lo, hi, scratch)
	s.operator.forward(z, c, scratch)
	if !s.batchNorm {
		s.out.write(z, lo)
		return
	}
	moments := s.moments[c.worker]
	if c.first {
		// Moments about the worker's first pixel do not cancel when the mean is large.
		moments.Clear()
		copy(moments.Row(0), z)
		moments.Spread()
	}
	if s.out.short {
		kernel.ToHalvesWithMoments(s.out.halves[lo:], z, 1/s.out.halfUnit, moments)
	} else {
		kernel.Moments(moments, z)
	}
}

func (s *stage) inputFormat() quantizers.Format { return s.source.Output.Format(s.plan.Target) }
