package data

import (
	"fmt"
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
	return scaled{s, factor}
}

type scaled struct {
	Source
	factor float32
}

func (s scaled) Read(indices []int, x, y [][]float32) error {
	if err := s.Source.Read(indices, x, y); err != nil {
		return err
	}
	inputs, _ := s.Fields()
	for i, f := range inputs {
		values := x[i][:len(indices)*f.Size()]
		for j := range values {
			values[j] *= s.factor
		}
	}
	return nil
}

func (s scaled) resized(shape []int) Source {
	return scaled{resize(s.Source, shape), s.factor}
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
