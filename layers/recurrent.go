package layers

import (
	"math"
	"slices"

	"github.com/go-qat/qat/internal/cell"
	"github.com/go-qat/qat/internal/graph"
	"github.com/go-qat/qat/internal/kernel"
	"github.com/go-qat/qat/internal/shapes"
)

func init() { register(&SimpleRNN{}, &LSTM{}, &GRU{}) }

// Recurrence holds the settings that [SimpleRNN], [LSTM] and [GRU] share. After
// its sequence, such a layer may take all its initial states as inputs.
type Recurrence struct {
	Units      int          `keras:"units"`
	Activation Nonlinearity `keras:"activation,default=tanh"`
	NoBias     bool         `keras:"use_bias,not"`
	// ReturnSequences gives the output of every step, and not only of the last.
	ReturnSequences bool `keras:"return_sequences"`
	// ReturnState gives the last states as further results.
	ReturnState bool `keras:"return_state"`
	GoBackwards bool `keras:"go_backwards"`
	// Stateful starts each sample from the last states of the one before.
	Stateful bool `keras:"stateful"`
	// ZeroOutputForMask gives zeros at padding, and not the output before it.
	ZeroOutputForMask    bool        `keras:"zero_output_for_mask"`
	Dropout              float64     `keras:"dropout"`
	RecurrentDropout     float64     `keras:"recurrent_dropout"`
	KernelInitializer    Initializer `keras:"kernel_initializer,default=GlorotUniform"`
	RecurrentInitializer Initializer `keras:"recurrent_initializer,default=Orthogonal"`
	BiasInitializer      Initializer `keras:"bias_initializer,default=Zeros"`
	KernelRegularizer    Regularizer `keras:"kernel_regularizer"`
	RecurrentRegularizer Regularizer `keras:"recurrent_regularizer"`
	BiasRegularizer      Regularizer `keras:"bias_regularizer"`
	ActivityRegularizer  Regularizer `keras:"activity_regularizer"`
	KernelConstraint     Constraint  `keras:"kernel_constraint"`
	RecurrentConstraint  Constraint  `keras:"recurrent_constraint"`
	BiasConstraint       Constraint  `keras:"bias_constraint"`
	_                    struct{}    `keras:"time_major,only=false"`
	_                    struct{}    `keras:"unroll"`
	_                    struct{}    `keras:"implementation"`
	_                    struct{}    `keras:"use_cudnn"`
	_                    struct{}    `keras:"input_dim"`
	_                    struct{}    `keras:"input_length"`
}

// A recurrent layer is one that embeds a Recurrence.
type recurrent interface {
	Layer
	recurrence() *Recurrence
}

func (r *Recurrence) recurrence() *Recurrence { return r }

// SimpleRNN feeds its output back through a matrix.
type SimpleRNN struct {
	Base
	Recurrence
}

// Emit implements [Layer].
func (l *SimpleRNN) Emit(b *Builder, x *Value) *Value { return l.emit(b, x, cell.Simple, "sigmoid") }

// LSTM is a long short-term memory. Its states are the output and the memory.
type LSTM struct {
	Base
	Recurrence
	RecurrentActivation Nonlinearity `keras:"recurrent_activation,default=sigmoid"`
	// NoUnitForgetBias leaves the forget gate's bias to its initializer, and not at 1.
	NoUnitForgetBias bool `keras:"unit_forget_bias,not"`
}

// Emit implements [Layer].
func (l *LSTM) Emit(b *Builder, x *Value) *Value {
	fresh := l.variables == nil && b.options.Loading == 0
	y := l.emit(b, x, cell.LSTM, l.RecurrentActivation)
	if fresh && !l.NoBias && !l.NoUnitForgetBias && !b.Failed() {
		shapes.Fill(l.variables[2].whole.Data[l.Units:2*l.Units], 1)
	}
	return y
}

// GRU is a gated recurrent unit.
type GRU struct {
	Base
	Recurrence
	RecurrentActivation Nonlinearity `keras:"recurrent_activation,default=sigmoid"`
	// ResetBefore applies the reset gate before the recurrent kernel, as old
	// versions of Keras did.
	ResetBefore bool `keras:"reset_after,not"`
}

// Emit implements [Layer].
func (l *GRU) Emit(b *Builder, x *Value) *Value {
	if l.ResetBefore {
		return l.emit(b, x, cell.EarlyGRU, l.RecurrentActivation)
	}
	return l.emit(b, x, cell.GRU, l.RecurrentActivation)
}

// weights returns the product with the input, and the recurrent op's weights.
func (r *Recurrence) weights(b *Builder, kind cell.Kind, channels int) (graph.Dense, graph.Recurrent) {
	n := kind.Gates() * r.Units
	kernel := learned("cell/kernel", []int{channels, n}, r.KernelInitializer, r.KernelRegularizer, r.KernelConstraint)
	recurrentKernel := learned("cell/recurrent_kernel", []int{r.Units, n},
		r.RecurrentInitializer, r.RecurrentRegularizer, r.RecurrentConstraint)
	input := graph.Dense{Units: n, Kernel: b.Weight(kernel)}
	op := graph.Recurrent{Cell: kind, Kernel: b.Weight(recurrentKernel)}
	bias := learned("cell/bias", []int{n}, r.BiasInitializer, r.BiasRegularizer, r.BiasConstraint)
	if r.NoBias || kind != cell.GRU {
		input.Bias = b.weightUnless(r.NoBias, bias)
		return input, op
	}
	bias.Shape = []int{2, n}
	both := b.variable(bias)
	if !b.Failed() {
		offsets := make([]int32, 2*n)
		for i := range offsets {
			offsets[i] = int32(i)
		}
		input.Bias, op.Bias = both.piece("input", []int{n}, offsets[:n]), both.piece("recurrent", []int{n}, offsets[n:])
	}
	return input, op
}

func (r *Recurrence) emit(b *Builder, x *Value, kind cell.Kind, gate Nonlinearity) *Value {
	b.Argument(-1, "initial_state")
	if len(x.Shape) != 2 || r.Units < 1 || r.Units > kernel.MaxWideDepth {
		return b.Errorf("want a sequence of vectors and 1 to %d units, got shape %v and %d",
			kernel.MaxWideDepth, x.Shape, r.Units)
	}
	steps, mask, ordered := x.Shape[0], b.masks[x], b.stepMask()
	if r.GoBackwards {
		x = b.reverse(x)
		if ordered != nil {
			ordered = b.reverse(ordered)
		}
	}
	input, op := r.weights(b, kind, x.Channels())
	op.Gate, op.Activation, op.Yield = b.cellFunction(gate), b.cellFunction(r.Activation), cell.Last
	if !b.inference {
		op.Rate = float32(r.RecurrentDropout)
	}
	in := []*Value{b.apply(input, b.dropout(x, r.Dropout, []int{1, x.Channels()}))}
	op.Masked = ordered != nil
	if op.Masked {
		in = append(in, ordered)
	}
	initial := b.Inputs()[1:]
	if r.Stateful {
		initial = b.previousStates(kind.States(), r.Units)
	}
	in = append(in, initial...)
	if r.ReturnSequences {
		op.Yield = cell.Sequence
	}
	var results []*Value
	vectors := !slices.ContainsFunc(initial, func(v *Value) bool { return !slices.Equal(v.Shape, []int{r.Units}) })
	kept := (r.Stateful || b.feedsBack) && len(initial) == 2 && vectors
	if kind == cell.LSTM && steps == 1 && kept && !op.Masked && !b.Failed() {
		hidden, memory := b.lstmStep(op, in[0], initial[0], initial[1])
		results = []*Value{hidden, hidden, memory}
		if r.ReturnSequences {
			results[0] = b.reshape(hidden, 1, r.Units)
		}
	} else {
		results = b.recur(op, in, r.ReturnState || r.Stateful)
	}
	y := results[0]
	if b.Failed() {
		return y
	}
	if r.Stateful {
		for i, previous := range initial {
			b.graph.States = append(b.graph.States, graph.State{In: previous, Out: results[1+i]})
		}
	}
	if !r.ReturnState {
		results = results[:1]
	}
	if r.ZeroOutputForMask && op.Masked {
		if !r.ReturnSequences {
			ordered = b.slice(ordered, 0, steps-1, 1, 1)
		}
		y = b.zeroMasked(y, ordered)
	}
	results[0] = b.finish(y, nil, r.ActivityRegularizer)
	if r.ReturnSequences {
		results[0] = b.masked(results[0], b.sequenceMask(mask))
	}
	return b.Outputs(results...)
}

// recur applies a cell, and returns its result and, if asked, its last states.
func (b *Builder) recur(op graph.Recurrent, in []*Value, withStates bool) []*Value {
	y := b.apply(op, in...)
	if !withStates || b.Failed() {
		return []*Value{y}
	}
	results := []*Value{y, y}
	if op.Yield == cell.Sequence {
		results[1] = b.reshape(b.slice(y, 0, y.Shape[0]-1, 1, 1), y.Channels())
	}
	if op.Cell == cell.LSTM {
		op.Yield = cell.Memory
		results = append(results, b.apply(op, in...))
	}
	return results
}

func (b *Builder) reverse(x *Value) *Value { return b.slice(x, 0, x.Shape[0]-1, x.Shape[0], -1) }

// cellFunction returns an activation as a function of one element.
func (b *Builder) cellFunction(activation Nonlinearity) graph.Function {
	name, _ := activation.(string)
	if l, ok := activation.(*LeakyReLU); ok && applyDefaults(l) == nil {
		return leaky("leaky_relu", b.float(l.NegativeSlope))
	}
	switch name {
	case "linear":
		return rectifier(1, 0, math.Inf(1)).function(name)
	case "relu":
		return rectifier(0, 0, math.Inf(1)).function(name)
	case "relu6":
		return rectifier(0, 0, 6).function(name)
	case "swish":
		name = "silu"
	}
	f, ok := activationFunction(name)
	if !ok {
		b.Errorf("the activation %s is not supported in a recurrent layer", brief(activation))
	}
	return f
}
