package layers

import (
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"

	"github.com/go-qat/qat/internal/graph"
	"github.com/go-qat/qat/quantizers"
)

// A TensorState is the quantizers behind one tensor of a quantized model.
// Layers and Shape say which tensor that is, so that a state never lands on
// another.
type TensorState struct {
	Layers  []string                    `json:"layers"`
	Shape   []int                       `json:"shape"`
	Output  quantizers.OutputQuantizer  `json:"output"`
	Weights *quantizers.WeightQuantizer `json:"weights,omitempty"`
	Shifts  [2][]int                    `json:"shifts,omitzero"`
	// Refined says that freezing may give this tensor more precise or smaller constants.
	Refined bool `json:"refined,omitempty"`
	// StateReach is the largest magnitude that calibration saw in the states of a recurrent cell.
	StateReach float32 `json:"state_reach,omitempty"`
	// StartReach is the same for the hidden state that the cell is given to start from.
	StartReach float32 `json:"start_reach,omitempty"`
	// Limit, if not zero, is where a state saturates, or a cell's sums and memory.
	Limit float32 `json:"limit,omitempty"`
}

// QuantizerState returns a copy of every quantizer, by the name of its tensor.
// It is nil for a float model.
func (m *Model) QuantizerState() map[string]TensorState {
	if m.quantization == nil {
		return nil
	}
	state := map[string]TensorState{}
	for _, b := range m.plans.Plan.Blocks {
		s := TensorState{
			Layers: slices.Clone(b.Layers), Shape: slices.Clone(b.Out.Shape), Output: *b.Output,
			Shifts: [2][]int{b.Shifts[0].Value(), b.Shifts[1].Value()}, Refined: b.Refined,
			StateReach: b.StateReach, StartReach: b.StartReach, Limit: b.Limit,
		}
		if b.Weights != nil {
			s.Weights = new(copyOf(b.Weights))
		}
		state[b.Out.Name] = s
	}
	return state
}

func copyOf(q *quantizers.WeightQuantizer) quantizers.WeightQuantizer {
	c := *q
	c.Steps = slices.Clone(c.Steps)
	return c
}

// SetQuantizerState restores what [Model.QuantizerState] returned. If that does
// not fit the model, it changes nothing.
func (m *Model) SetQuantizerState(state map[string]TensorState) error {
	if m.quantization == nil {
		return errors.New("the model is not quantized")
	}
	shared := map[*quantizers.OutputQuantizer]quantizers.OutputQuantizer{}
	for _, b := range m.plans.Plan.Blocks {
		s, ok := state[b.Out.Name]
		if !ok {
			return fmt.Errorf("tensor %q has no saved quantizer", b.Out.Name)
		}
		if err := s.fits(b); err != nil {
			return fmt.Errorf("tensor %q: %w", b.Out.Name, err)
		}
		if other, ok := shared[b.Output]; ok && !reflect.DeepEqual(other, s.Output) {
			return fmt.Errorf("tensor %q: want the quantizer %+v of the tensors aligned with it, got %+v",
				b.Out.Name, other, s.Output)
		}
		shared[b.Output] = s.Output
	}
	if len(state) != len(m.plans.Plan.Blocks) {
		return fmt.Errorf("want quantizers for %d tensors, got %d", len(m.plans.Plan.Blocks), len(state))
	}
	for _, b := range m.plans.Plan.Blocks {
		s := state[b.Out.Name]
		*b.Output = s.Output
		if b.Weights != nil {
			*b.Weights = copyOf(s.Weights)
		}
		b.Refined, b.StateReach, b.StartReach, b.Limit = s.Refined, s.StateReach, s.StartReach, s.Limit
		for i, shifts := range s.Shifts {
			b.Shifts[i].Record(shifts...)
		}
	}
	return nil
}

func (s TensorState) fits(b *graph.Block) error {
	invalid := func(step float32) bool { return !(step >= 0x1p-126 && step <= math.MaxFloat32) }
	switch out, w := s.Output, s.Weights; {
	case !slices.Equal(s.Layers, b.Layers) || !slices.Equal(s.Shape, b.Out.Shape):
		return fmt.Errorf("it has shape %v and comes from %q, but was saved with shape %v from %q",
			b.Out.Shape, b.Layers, s.Shape, s.Layers)
	case !b.Admits(out.Bits):
		return fmt.Errorf("want %d bits, got %d", b.Output.Bits, out.Bits)
	case s.Refined && !b.Refinable():
		return errors.New("it is saved as refined, which only a norm, a mean, a difference or an activation can be")
	case !(min(s.StateReach, s.StartReach, s.Limit) >= 0):
		return fmt.Errorf("want a state reach of 0 or more, got %v", min(s.StateReach, s.StartReach, s.Limit))
	case out.Indices != b.Output.Indices:
		return fmt.Errorf("want %d indices, got %d", b.Output.Indices, out.Indices)
	case out.Samples != b.Output.Samples:
		return fmt.Errorf("want samples to be %v, got %v", b.Output.Samples, out.Samples)
	case out.Step != 0 && invalid(out.Step):
		return fmt.Errorf("want a positive, finite step, got %v", out.Step)
	case out.Below < 0 || int(out.Below) >= 1<<out.Bits:
		return fmt.Errorf("want 0 to %d levels below zero, got %d", 1<<out.Bits-1, out.Below)
	case (w == nil) != (b.Weights == nil):
		return errors.New("only one of the model and the saved state has a weight quantizer")
	case w == nil:
	case w.Bits != b.Weights.Bits || w.PerTensor != b.Weights.PerTensor || w.Ternary != b.Weights.Ternary:
		return fmt.Errorf("want %d-bit weights with per_tensor %t and ternary %t, got %d, %t and %t",
			b.Weights.Bits, b.Weights.PerTensor, b.Weights.Ternary, w.Bits, w.PerTensor, w.Ternary)
	case w.Steps != nil && len(w.Steps) != b.Out.Channels():
		return fmt.Errorf("want %d weight steps, got %d", b.Out.Channels(), len(w.Steps))
	case slices.ContainsFunc(w.Steps, invalid):
		return fmt.Errorf("want positive, finite weight steps, got %v", w.Steps[slices.IndexFunc(w.Steps, invalid)])
	}
	return nil
}
