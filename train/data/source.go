package data

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/go-qat/qat/internal/npy"
)

// A Field is one input or one target of each sample.
type Field struct {
	Name  string
	Shape []int // of one sample; empty for a scalar label
}

// Size returns the number of values in one sample of the field.
func (f Field) Size() int {
	size := 1
	for _, n := range f.Shape {
		size *= n
	}
	return size
}

// String returns the name and shape, as in "x (28, 28, 1)".
func (f Field) String() string {
	return strings.TrimSpace(f.Name + " " + npy.FormatShape(f.Shape))
}

// A Source gives samples in any order.
type Source interface {
	// Len returns the number of samples.
	Len() int
	// Fields describes a sample. Targets is empty when the data has no labels.
	Fields() (inputs, targets []Field)
	// Read copies the samples at indices into x[i] and y[j], row after row, where
	// i counts the inputs and j the targets. y may be nil. It is safe for concurrent use.
	Read(indices []int, x, y [][]float32) error
}

// Buffers returns room for n samples of each field, to pass to [Source.Read].
func Buffers(fields []Field, n int) [][]float32 {
	buffers := make([][]float32, len(fields))
	for i, f := range fields {
		buffers[i] = make([]float32, n*f.Size())
	}
	return buffers
}

// Subset returns the samples of s at indices, in that order.
func Subset(s Source, indices []int) Source {
	return subset{s, slices.Clone(indices)}
}

type subset struct {
	Source
	indices []int
}

func (s subset) Len() int { return len(s.indices) }

func (s subset) Read(indices []int, x, y [][]float32) error {
	if err := checkIndices(indices, s.Len()); err != nil {
		return err
	}
	inner := make([]int, len(indices))
	for i, index := range indices {
		inner[i] = s.indices[index]
	}
	return s.Source.Read(inner, x, y)
}

func (s subset) resized(shape []int) Source {
	return subset{resize(s.Source, shape), s.indices}
}

// Scaled returns s with every input multiplied by factor. Targets stay as they are.
func Scaled(s Source, factor float32) Source {
	if factor == 1 {
		return s
	}
	return scaled{s, []float32{factor}, []float32{negativeZero}}
}

// Normalized returns s with every input x replaced by x × scale + offset. Each
// list has one value, or one for each channel.
func Normalized(s Source, scales, offsets []float32) (Source, error) {
	inputs, _ := s.Fields()
	for _, f := range inputs {
		channels := Field{Shape: f.Shape[max(len(f.Shape)-1, 0):]}.Size()
		for _, n := range []int{len(scales), len(offsets)} {
			if n != 1 && n != channels {
				return nil, fmt.Errorf("input %s: want one scale and one offset, or one for each of its %d channels, got %d and %d", f, channels, len(scales), len(offsets))
			}
		}
	}
	n := max(len(scales), len(offsets))
	return scaled{s, slices.Repeat(scales, n/len(scales)), slices.Repeat(offsets, n/len(offsets))}, nil
}

// negativeZero is the offset that changes no bit of any value.
var negativeZero = float32(math.Copysign(0, -1))

type scaled struct {
	Source
	scales, offsets []float32 // of one length
}

func (s scaled) Read(indices []int, x, y [][]float32) error {
	if err := s.Source.Read(indices, x, y); err != nil {
		return err
	}
	inputs, _ := s.Fields()
	for i, f := range inputs {
		values := x[i][:len(indices)*f.Size()]
		for c, scale := range s.scales {
			for j, offset := c, s.offsets[c]; j < len(values); j += len(s.scales) {
				values[j] = float32(values[j]*scale) + offset // the conversion forbids a fused multiply-add
			}
		}
	}
	return nil
}

func (s scaled) resized(shape []int) Source {
	// Scales for each channel hold the source to those channels.
	if n := len(s.scales); n == 1 || len(shape) == 3 && shape[2] == n {
		s.Source = resize(s.Source, shape)
	}
	return s
}

// resize asks s for samples of the given shape. Only folders of images oblige.
func resize(s Source, shape []int) Source {
	if r, ok := s.(interface{ resized([]int) Source }); ok {
		return r.resized(shape)
	}
	return s
}

func checkIndices(indices []int, n int) error {
	for _, index := range indices {
		if index < 0 || index >= n {
			return fmt.Errorf("no sample %d in a source of %d", index, n)
		}
	}
	return nil
}
