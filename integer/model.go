package integer

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/go-qat/qat/internal/shapes"
	"github.com/go-qat/qat/quantizers"
)

// A Model is a frozen network.
type Model struct {
	Name            string
	Target          string // the name of its [quantizers.Target]
	Inputs, Outputs []*Tensor
	Layers          []*Layer // in the order that they run
	// States is what the model keeps from one sample to the next. If there are any,
	// its samples are the steps of a sequence, and run in order.
	States []State
	// Losses is what the model was trained with, as JSON, so that its files score as it does. It may be empty.
	Losses string
	// InputScaling is what was done to the data before it reached the inputs. The model does not apply
	// it, until [Model.WithRawInputs] folds it in.
	InputScaling quantizers.InputScaling
	// Compact has the C export save RAM, at some cost in speed.
	Compact bool
	// MaxRAM, if not zero, has the C export save only what it must to fit so many bytes. No file keeps it.
	MaxRAM int
	// Small has the C export save flash, at a cost in speed.
	Small bool
}

// A Layer computes one tensor from others.
type Layer struct {
	Name   string
	Op     Op
	Inputs []*Tensor
	Output *Tensor
}

// An Op is the arithmetic of a layer. The set is closed, so that each export
// format can cover it. Ops that rescale saturate at the output's Min and Max.
type Op interface {
	// shape checks the layer and returns the shape of its output.
	shape(l *Layer) ([]int, error)
	compile(l *Layer) routine
}

// A Tensor describes the codes that pass between layers.
type Tensor struct {
	Name  string
	Shape []int
	Type  Type
	quantizers.Format
	// Scales, if not nil, stands in for Scale, with an entry for each channel.
	// A layer with such an output may also change the type of its codes, and round
	// as [quantizers.Float32].
	Scales []float32
	// Clipped notes that the float model limits the tensor from above, even if
	// that is beyond Max.
	Clipped bool
	// Unsigned marks an input of Int8 that the device passes as a uint8, 128 higher than its code.
	Unsigned bool
	// Constant holds the codes of a tensor that no layer computes.
	Constant []int32
}

// Size returns the number of codes in one sample.
func (t *Tensor) Size() int { return shapes.Size(t.Shape) }

// Bytes returns the memory that one sample takes.
func (t *Tensor) Bytes() int { return t.Size() * t.Type.Bytes() }

// Channels returns the length of the last axis.
func (t *Tensor) Channels() int { return t.Shape[len(t.Shape)-1] }

// Channel returns the format of element i.
func (t *Tensor) Channel(i int) quantizers.Format {
	f := t.Format
	if t.Scales != nil {
		f.Scale = t.Scales[i%len(t.Scales)]
	}
	return f
}

// elements counts those of one sample's inputs with the kernels, and those that the layers compute.
func (m *Model) elements() (given, computed int) {
	for _, t := range m.Inputs {
		given += t.Size()
	}
	for _, l := range m.Layers {
		computed += l.Output.Size()
		if l.Weights() != nil {
			given += len(l.Weights().Codes)
		}
		if conv, ok := l.Op.(*Conv); ok {
			computed += conv.Margin(l.Inputs[0].Shape[0], l.Inputs[0].Shape[1], l.Inputs[0].Channels())
		}
	}
	return given, computed
}

// A Type is the container of a tensor's codes.
type Type uint8

// The containers.
const (
	Int8 Type = iota
	Int16
	Int32
)

// Bytes returns the size of one code.
func (t Type) Bytes() int { return 1 << t }

// Limits returns the least and the greatest code that the type holds.
func (t Type) Limits() (lo, hi int32) {
	return -1 << (8*t.Bytes() - 1), 1<<(8*t.Bytes()-1) - 1
}

func (t Type) String() string { return fmt.Sprint("int", 8*t.Bytes()) }

// Validate checks that the model is well formed: each tensor is computed once
// and before its use, shapes and formats fit, and no accumulator can overflow.
func (m *Model) Validate() error {
	ready := make(map[*Tensor]bool)
	define := func(t *Tensor) error {
		if ready[t] || t.Constant != nil {
			return fmt.Errorf("tensor %q is defined twice", t.Name)
		}
		ready[t] = true
		return t.validate()
	}
	use := func(tensors []*Tensor) error {
		for _, t := range tensors {
			if ready[t] {
				continue
			}
			if t.Constant == nil {
				return fmt.Errorf("tensor %q is used before it is computed", t.Name)
			}
			ready[t] = true
			if err := t.validate(); err != nil {
				return err
			}
		}
		return nil
	}
	if len(m.Inputs) == 0 || len(m.Outputs) == 0 {
		return errors.New("want a model with inputs and outputs")
	}
	if err := m.InputScaling.Validate(); err != nil {
		return err
	}
	kept, next := m.stateTensors()
	for _, t := range slices.Concat(m.Inputs, kept) {
		if err := define(t); err != nil {
			return err
		}
	}
	for _, l := range m.Layers {
		err := errors.Join(use(l.Inputs), define(l.Output))
		if err == nil {
			err = l.validate()
		}
		if err != nil {
			return fmt.Errorf("layer %q: %w", l.Name, err)
		}
	}
	if err := use(slices.Concat(m.Outputs, next)); err != nil {
		return err
	}
	for _, s := range m.States {
		if err := s.validate(); err != nil {
			return fmt.Errorf("state %q: %w", s.Input.Name, err)
		}
	}
	return nil
}

func (l *Layer) validate() error {
	shape, err := l.Op.shape(l)
	if err == nil && !slices.Equal(shape, l.Output.Shape) {
		return fmt.Errorf("want an output of shape %v, got %v", shape, l.Output.Shape)
	}
	return err
}

const maxRank = 16

func (t *Tensor) validate() error {
	lo, hi := t.Type.Limits()
	switch err := shapes.Check(t.Shape); {
	case err != nil:
		return fmt.Errorf("tensor %q: %w", t.Name, err)
	case len(t.Shape) == 0 || len(t.Shape) > maxRank:
		return fmt.Errorf("tensor %q: want 1 to %d axes, got %d", t.Name, maxRank, len(t.Shape))
	case !(t.Scale > 0) || math.IsInf(float64(t.Scale), 0):
		return fmt.Errorf("tensor %q: want a positive scale, got %v", t.Name, t.Scale)
	case t.Scales != nil && len(t.Scales) != t.Channels():
		return fmt.Errorf("tensor %q: want %d scales, got %d", t.Name, t.Channels(), len(t.Scales))
	case t.Type > Int32 || t.Min > t.Max || min(t.Min, t.Zero) < lo || max(t.Max, t.Zero) > hi:
		return fmt.Errorf("tensor %q: codes %d to %d with zero at %d do not fit an %v",
			t.Name, t.Min, t.Max, t.Zero, t.Type)
	case t.Unsigned && t.Type != Int8:
		return fmt.Errorf("tensor %q: want an unsigned tensor to be of bytes, got %v", t.Name, t.Type)
	case t.Constant != nil && len(t.Constant) != t.Size():
		return fmt.Errorf("tensor %q: want %d codes, got %d", t.Name, t.Size(), len(t.Constant))
	case t.Constant != nil && (slices.Min(t.Constant) < lo || slices.Max(t.Constant) > hi):
		return fmt.Errorf("tensor %q: its codes do not fit an %v", t.Name, t.Type)
	}
	return nil
}

// expect checks the number of inputs, and that all share the output's type.
func (l *Layer) expect(inputs int) error {
	if len(l.Inputs) != inputs {
		return fmt.Errorf("want %d inputs, got %d", inputs, len(l.Inputs))
	}
	for _, t := range l.Inputs {
		if t.Type != l.Output.Type {
			return fmt.Errorf("want %v input, got %v", l.Output.Type, t.Type)
		}
	}
	return nil
}

// expectAligned is expect for a layer that passes codes on unchanged.
func (l *Layer) expectAligned(inputs int) error {
	out := l.Output
	for _, t := range l.Inputs {
		if t.Scale != out.Scale || t.Zero != out.Zero {
			return fmt.Errorf("want input %q at scale %v and zero point %d, got %v and %d",
				t.Name, out.Scale, out.Zero, t.Scale, t.Zero)
		}
	}
	return l.expect(inputs)
}

// slide returns the shape that a window leaves of the layer's image.
func (l *Layer) slide(w Window, channels int) ([]int, error) {
	in := l.Inputs[0].Shape
	if len(in) != 3 {
		return nil, fmt.Errorf("want an input of height, width and channels, got shape %v", in)
	}
	out, err := w.Output(in[0], in[1])
	if err == nil {
		err = shapes.Check([]int{out[0], out[1], w.Size[0], w.Size[1]})
	}
	return []int{out[0], out[1], channels}, err
}
