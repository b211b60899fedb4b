package cpu

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/go-qat/qat/internal/graph"
	"github.com/go-qat/qat/internal/kernel"
	"github.com/go-qat/qat/internal/memory"
	"github.com/go-qat/qat/internal/parallel"
	"github.com/go-qat/qat/internal/shapes"
)

// Options say what a [Program] is compiled for.
type Options struct {
	Batch int
	// Train makes a program that has Backward and follows changes to the
	// weights. Any other reads them once, and reuses memory as it goes.
	Train bool
	// Sensitivity makes a program of Train in which no weight learns, and Backward
	// gives [Mode.ObserveGradient] every block.
	Sensitivity bool
	// InputGradients makes Backward also fill Program.InputGradients.
	InputGradients bool
	// Float leaves out the quantizers of a quantized plan.
	Float bool
	// Unrounded leaves out the rounding of a softmax or a sigmoid that ends the plan.
	Unrounded bool
	// Coarse lets a float program multiply with 8 significant bits, if faster.
	Coarse bool
	// Unread also runs the blocks that nothing reads, for [Mode.Observe].
	Unread bool
	// Seed fixes the pattern of dropout.
	Seed uint64
}

// A Mode says how a program runs. The zero Mode is inference.
type Mode struct {
	// Noise, if not zero, turns dropout on and selects its draw.
	Noise uint64
	// BatchStatistics makes each norm that is not frozen use the batch's own.
	BatchStatistics bool
	// Pace returns how far to move the stored statistics towards the batch's,
	// given a norm's momentum. If it is nil, they stay.
	Pace func(momentum float32) float32
	// Deployed rounds weights, biases and multipliers as the target will.
	Deployed bool
	// Observe, if not nil, is given each block's result, which it may not change or keep. Training
	// joins blocks that only move elements, and may leave a tensor in another order.
	Observe func(b *graph.Block, values []float32)
	// ObserveStates, if not nil, is given the largest magnitude so far in the states of each recurrent block.
	ObserveStates func(b *graph.Block, reach float32)
	// ObserveGradient, if not nil, is given a block's result with its gradient.
	ObserveGradient func(b *graph.Block, values, gradient []float32)
	// Time, if not nil, is told how long each block took, forward and then backward.
	Time func(b *graph.Block, d time.Duration)
}

// OwnPace is the [Mode.Pace] of ordinary training.
func OwnPace(momentum float32) float32 { return 1 - momentum }

// A Loss sets the gradient of each output. It may not keep the slices.
type Loss func(outputs, gradients [][]float32)

// A Program runs a plan as gorgonia graphs with one fused node for each block.
// It is not safe for concurrent use.
type Program struct {
	Mode
	Shard Shard
	// Inputs is filled by the caller, and Outputs by a run. Each has room for a
	// whole batch.
	Inputs, Outputs, InputGradients [][]float32
	Variables                       []*Variable

	Options
	plan      *graph.Plan
	stages    []*stage
	variables map[*float32]*Variable
	subgraphs []*subgraph
	outputs   []*output
	y, dy     [][]float32 // what the loss is given
	partials  []float32   // of the weight gradient under way
	grads     [][]float32 // of each use of each variable
	exchange  exchange
	prepared  bool
	rows      int
	failure   error // of a custom op or an embedding

	rehearsal *rehearsal // nil once the program is compiled
	// arena holds the tensors and their gradients. The first run makes it.
	arena                                 []byte
	leases                                []*lease
	reserved                              []func() // make the buffers that last from run to run
	arenaBytes, reservedBytes, otherBytes int
	scratchElements                       int       // the most that a task borrows, where that is more than a few chunks
	observed                              []float32 // a copy of a result

	prepareStage, finishStage func(i int, s *parallel.Scratch)
}

// Compile prepares a plan to run.
func Compile(plan *graph.Plan, o Options) (*Program, error) {
	if kernel.ErrPath != nil {
		return nil, kernel.ErrPath
	}
	o.Float = o.Float || plan.Target == nil
	if !o.Float && !plan.Calibrated() {
		return nil, errors.New("the model is not calibrated")
	}
	if err := shapes.CheckGrowth(plan.Elements()); err != nil {
		return nil, err
	}
	if err := checkRoom(plan, o); err != nil {
		return nil, err
	}
	p := &Program{Options: o, plan: plan, variables: map[*float32]*Variable{}}
	p.prepareStage = func(i int, s *parallel.Scratch) { p.stages[i].prepare(s) }
	p.finishStage = func(i int, s *parallel.Scratch) { p.stages[i].operator.finish(s) }
	for _, v := range plan.Inputs {
		p.Inputs = append(p.Inputs, p.floats(o.Batch*v.Size()))
		if o.InputGradients {
			p.InputGradients = append(p.InputGradients, p.floats(o.Batch*v.Size()))
		}
	}
	for _, v := range plan.Outputs {
		p.Outputs = append(p.Outputs, p.floats(o.Batch*v.Size()))
	}
	if err := p.lower(); err != nil {
		return nil, fmt.Errorf("building the gorgonia graph: %w", err)
	}
	if p.failure != nil {
		return nil, p.failure
	}
	return p, nil
}

// Forward computes Outputs for the first rows samples of Inputs.
func (p *Program) Forward(rows int) error {
	if rows < 1 || rows > p.Batch {
		return fmt.Errorf("want 1 to %d samples, got %d", p.Batch, rows)
	}
	p.rows = rows
	if p.arena == nil {
		if err := memory.Check(runningOn(p.Batch), p.Bytes()-p.otherBytes); err != nil {
			return err
		}
		p.allocate()
	}
	if p.Train || !p.prepared {
		parallel.For(len(p.stages), p.prepareStage)
		p.prepared = true
	}
	p.failure = nil
	if err := p.forwardPass(); err != nil {
		return err
	}
	for _, out := range p.outputs {
		out.write(rows)
	}
	return p.failure
}

func (p *Program) forwardPass() error {
	for _, g := range p.subgraphs {
		if err := g.forward(); err != nil {
			return err
		}
	}
	return nil
}

func (p *Program) backwardPass() error {
	for _, g := range slices.Backward(p.subgraphs) {
		if err := g.backward(); err != nil {
			return err
		}
	}
	return nil
}

// Backward is Forward, followed by the gradient of every variable.
func (p *Program) Backward(rows int, loss Loss) error {
	if !slices.ContainsFunc(p.outputs, func(out *output) bool { return out.share != nil }) {
		return errors.New("the model has no trainable weights")
	}
	// A failure of one rank's samples must not keep it from the sums that the others wait for.
	if err := p.Forward(rows); err != nil && p.failure == nil {
		return err
	}
	p.applyLoss(loss)
	if err := p.backwardPass(); err != nil {
		return err
	}
	p.receive()
	if p.failure != nil {
		return p.failure
	}
	parallel.For(len(p.stages), p.finishStage)
	for _, v := range p.Variables {
		for _, share := range v.shares {
			kernel.Add(v.Grad, v.Grad, share)
		}
	}
	return nil
}
