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

// ports are the tensors of a node, and the gradients of its inputs.
type ports struct {
	in, dx []*lazyTensor // dx[i] is nil if that gradient is not wanted
	out    *lazyTensor
}

func (p *Program) newPorts(in []*graph.Value, wanted []bool) ports {
	all := ports{in: make([]*lazyTensor, len(in)), dx: make([]*lazyTensor, len(in))}
	for i, v := range in {
		if wanted[i] {
			all.dx[i] = p.newTensor(v)
		}
	}
	return all
}

// needsInputGradient reports whether the gradient of any input is wanted.
func (p *ports) needsInputGradient() bool {
	return slices.ContainsFunc(p.dx, func(dx *lazyTensor) bool { return dx != nil })
}

// A stage runs a block. Its operator leaves a raw result z, and everything after that
// is one map for each channel, the activation of out. Before the normalization, the
// real result is unit×z + bias.
type stage struct {
	*Program
	ports
	block    *graph.Block
	source   *graph.Block // computes the first input
	operator operator
	fold     *graph.Fold // nil unless the weights are quantized
	format   quantizers.Format
	dy       []float32 // the gradient of out, in the backward pass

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

	sums []kernel.Table[float32] // for each worker
	mix  kernel.Table[float32]   // dz = mix₀×dy + mix₁×z + mix₂

	dBias, dGamma, dBeta, dScale []float32
}

// newStage makes the stage of b. It computes the gradient of each input that wanted
// marks. If offGrid is set, the inputs are not always multiples of their step.
func (p *Program) newStage(b, source *graph.Block, wanted []bool, offGrid bool) *stage {
	n := b.Out.Channels()
	s := &stage{
		Program: p, block: b, source: source, ports: p.newPorts(b.In, wanted),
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
		s.makeSums()
	}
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

// makeSums gives each worker its sums, if there is an activation.
func (s *stage) makeSums() {
	for s.out.activation != nil && len(s.sums) < s.workers {
		s.sums = append(s.sums, kernel.NewTable[float32](3, len(s.unit)))
	}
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
}

func (s *stage) forward() {
	defer s.timed(s.now())
	b := s.block
	if !s.Train {
		s.out.data = s.memory.get(s.Batch * b.Out.Size())
	} else if s.borrows() {
		s.out.data = s.in[0].data
	}
	s.batchNorm = s.BatchStatistics && b.Normalization().Mean != nil && !b.Norm.Mean.Frozen
	s.forwardPass()
	if s.out.activation != nil {
		s.setActivation()
	}
	for _, t := range s.in {
		s.release(t)
	}
	if cell, ok := s.operator.(*recurrentOperator); ok && s.ObserveStates != nil {
		s.ObserveStates(b, slices.Max(cell.reaches))
	}
	if s.Observe != nil {
		s.withValues(func(values []float32) { s.Observe(b, values) })
	}
}

// withValues calls f with a copy of the stage's result.
func (s *stage) withValues(f func(values []float32)) {
	values := s.memory.get(s.rows * s.block.Out.Size())
	s.out.copier(values)(s.rows)
	f(values)
	s.memory.put(values)
}

func (s *stage) forwardChunk(c chunk, lo, hi int, scratch *parallel.Scratch) {
	z := s.out.data[lo:hi]
	s.operator.forward(z, c, scratch)
	if !s.batchNorm {
		return
	}
	if c.first {
		// Moments about the worker's first pixel do not cancel when the mean is large.
		s.sums[c.worker].Clear()
		copy(s.sums[c.worker].Row(0), z)
		s.sums[c.worker].Spread()
	}
	kernel.Moments(s.sums[c.worker], z)
}

func (s *stage) inputFormat() quantizers.Format { return s.source.Output.Format(s.plan.Target) }
