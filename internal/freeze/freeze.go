package freeze

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/graph"
	"github.com/go-qat/qat/internal/parallel"
	"github.com/go-qat/qat/internal/plans"
	"github.com/go-qat/qat/internal/shapes"
	"github.com/go-qat/qat/layers"
	"github.com/go-qat/qat/quantizers"
)

// An original is the attachment of a model that was read from a file with integers of its own.
type original interface {
	// Frozen returns those integers, or nil if m has changed since it was read.
	Frozen(m *layers.Model) (*integer.Model, error)
}

// Model folds a quantized, calibrated model into integer layers. It does not change m.
func Model(m *layers.Model) (*integer.Model, error) {
	if file, ok := m.Attachment.(original); ok {
		frozen, err := file.Frozen(m)
		if frozen != nil || err != nil {
			return frozen, err
		}
	}
	plan := plans.Of(m)
	if plan.Target == nil {
		return nil, errors.New("only a quantized model can be frozen, and this one is float")
	}
	deployment, err := plan.Deploy()
	if err != nil {
		return nil, err
	}
	config := m.Quantization()
	frozen := &integer.Model{Name: m.Name, Target: plan.Target.Name(), Compact: config.Compact, Small: config.Small}
	frozen.InputScaling = m.InputScaling
	f := &freezer{
		Deployment: deployment, Builder: integer.Builder{Model: frozen}, target: plan.Target,
		tensors: map[*graph.Value]*integer.Tensor{}, inputNorms: plan.InputNorms(), nextStates: plan.NextStates(),
	}
	weights := make([]integer.Weights, len(plan.Blocks))
	parallel.For(len(weights), func(i int, s *parallel.Scratch) {
		b := plan.Blocks[i]
		if b.Folds() {
			weights[i] = foldWeights(b, f.target, f.Formats[b.In[0]], f.Formats[b.Out], s)
		}
	})
	for i, b := range plan.Blocks {
		if err := f.block(b, weights[i]); err != nil {
			return nil, fmt.Errorf("layer %q: %w", b.Name(), err)
		}
	}
	for i, v := range plan.Outputs {
		f.Output(m.OutputNames()[i], f.tensors[v])
	}
	f.keep(plan.States)
	if m.Compiled.Losses != nil {
		losses, err := json.Marshal(m.Compiled.Losses)
		if err != nil {
			return nil, fmt.Errorf("the saved losses: %w", err)
		}
		f.Model.Losses = string(losses)
	}
	if err := f.Model.Validate(); err != nil {
		return nil, err
	}
	return f.Model, nil
}

type freezer struct {
	target quantizers.Target
	*graph.Deployment
	tensors    map[*graph.Value]*integer.Tensor
	inputNorms []*graph.Block
	nextStates []*graph.Value
	integer.Builder
}

func foldWeights(b *graph.Block, t quantizers.Target, in, out quantizers.Format, s *parallel.Scratch) integer.Weights {
	fold := graph.NewFold(b)
	fold.Deploy(t, in, out)
	w := integer.Weights{Codes: fold.Codes(s), Bits: fold.Bits, Bias: fold.Bias, Channels: fold.Channels}
	if b.Weights == nil && t.Rules().ByteConstants {
		w.Bits = 8
	}
	return w
}

func (f *freezer) block(b *graph.Block, weights integer.Weights) error {
	if err := b.CheckFinite(); err != nil {
		return err
	}
	out := &integer.Tensor{Name: b.Out.Name, Shape: b.Shape, Format: f.Formats[b.Out]}
	// QuantizeML's ONNX operators have other names where a ReLU has an upper limit.
	out.Clipped = b.Clamp.Max <= math.MaxFloat32 && f.Model.Target == "fixedpoint"
	if b.Output.Indices > 0 {
		out.Type = integer.Int32
	} else if b.Output.Bits > 8 {
		out.Type = integer.Int16
	}
	if b.IsState() {
		f.tensors[b.Out], f.Model.States = out, append(f.Model.States, integer.State{Input: out})
		return nil
	}
	if b.IsInput() {
		f.tensors[b.Out], f.Model.Inputs = out, append(f.Model.Inputs, out)
		return nil
	}
	var in []*integer.Tensor
	for _, v := range b.In {
		in = append(in, f.tensors[v])
	}

	if in[0].Type == integer.Int16 && (out.Type == integer.Int8 || b.Refined) && slices.Contains(f.inputNorms, b) {
		out.Shape = b.Out.Shape
		f.tensors[b.Out] = f.normalize(b, in[0], out)
		return nil
	}
	limit := b.AccumulatorBits
	if limit != 0 && b.Folds() {
		need := weights.AccumulatorBits(in[0].Format)
		if need > limit {
			return fmt.Errorf("want sums of at most %d bits, but they can need %d", limit, need)
		}
	}

	if f.onlyKeeps(b, in[0], out) {
		f.tensors[b.Out] = f.Add(b.Name(), &integer.Reshape{}, out, in[0])
		return nil
	}

	narrow := out
	in, out = f.widen(b, in, out)
	var op integer.Op
	switch source := b.Op.(type) {
	case graph.Dropout, graph.Reshape:
		f.tensors[b.Out] = f.Reshape(b.Out.Name, in[0], b.Out.Shape)
		return nil
	case graph.Conv:
		op = &integer.Conv{Window: source.Window, Groups: source.Groups, Weights: weights}
	case graph.Dense:
		op = &integer.Dense{Weights: weights}
	case graph.AveragePool:
		op = &integer.AveragePool{Window: source.Window}
		if b.Folds() {
			op = &integer.Conv{Window: source.Window, Groups: out.Channels(), Weights: weights}
		}
	case graph.MaxPool:
		op = &integer.MaxPool{Window: source.Window}
	case graph.Add:
		op, in = f.sum(b, source, in)
	case graph.Mul:
		op = &integer.Mul{Rescale: f.Products[b]}
	case graph.Extremum:
		op = &integer.Extremum{Minimum: source.Minimum}
	case graph.Concat:
		op = &integer.Concat{Axis: source.Axis}
	case graph.Move:
		op = move(source.Layout)
	case graph.Function:
		if f.refines(b) && isWide(in[0]) {
			op = compactTable(source, in[0], out)
		} else {
			op = tabulate(source, in[0], out)
		}
	case graph.Differs:
		var err error
		if op, in, err = f.differs(b, source.Value, in[0], out); err != nil {
			return err
		}
	case graph.Gather, graph.Standardize, graph.MatMul, graph.Attention, graph.Recurrent:
		op, in = f.wide(b, in, out)
	case graph.Spectrogram:
		op = &integer.Spectrogram{Analysis: *source.Fixed(float64(in[0].Scale), float64(out.Scale))}
	case graph.Softmax:
		op = integer.NewSoftmax(float64(in[0].Scale))
		if out.Type == integer.Int16 {
			op, out.Format = f.softmax16(b, in[0]), integer.Probability16
		}
	default:
		if !b.Folds() {
			return fmt.Errorf("%T has no integer form", source)
		}
		// A scale and offset for each channel is a depthwise convolution of one pixel.
		op = &integer.Conv{Window: shapes.Point, Groups: out.Channels(), Weights: weights}
		if len(out.Shape) != 3 {
			out.Shape = []int{1, out.Size() / out.Channels(), out.Channels()}
			in[0] = f.Reshape(out.Name+"/image", in[0], out.Shape)
		}
	}
	if out != narrow {
		narrow.Shape = out.Shape
		op, in = integer.NewRequantize(out.Format, narrow.Format), []*integer.Tensor{f.Add(b.Name(), op, out, in...)}
		out = narrow
	}
	if !slices.Equal(out.Shape, b.Out.Shape) {
		out.Name += "/unshaped"
	}
	f.tensors[b.Out] = f.Reshape(b.Out.Name, f.Add(b.Name(), op, out, in...), b.Out.Shape)
	return nil
}

// onlyKeeps reports whether a block gives a next state the format that it has already.
func (f *freezer) onlyKeeps(b *graph.Block, in, out *integer.Tensor) bool {
	_, identity := b.Op.(graph.Identity)
	same := in.Type == out.Type && in.Format == out.Format
	return identity && b.Norm == nil && same && slices.Contains(f.nextStates, b.Out)
}

// keep completes the model's states, which have their inputs.
func (f *freezer) keep(states []graph.State) {
	for i, s := range states {
		kept := &f.Model.States[i]
		in, next := kept.Input, f.tensors[s.Out]
		// The two have one scale, but a clamp may leave the next state fewer codes.
		if next.Format != in.Format {
			next = f.Add(in.Name+"/kept", &integer.Reshape{}, in.Like(in.Shape), next)
		}
		kept.Output = next
		for _, v := range s.Initial {
			kept.Initial = append(kept.Initial, in.Quantize(v))
		}
	}
}

func move(layout shapes.Layout) integer.Op {
	switch layout := layout.(type) {
	case shapes.Pad:
		return (*integer.Pad)(&layout)
	case shapes.Transpose:
		return (*integer.Transpose)(&layout)
	}
	take := layout.(shapes.Take)
	return (*integer.Take)(&take)
}
