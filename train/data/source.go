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
	// ChannelsFirst says that the channels are on the first axis, and not the last.
	ChannelsFirst bool
	// SampleRate is in hertz, if the field is known to be sound. Its longest axis is then time.
	SampleRate int
	// FullScale, if not 0, is the value that stands for the loudest sample that a microphone can give.
	FullScale float32
}

// channels returns the size of the axis of channels. A scalar has one.
func (f Field) channels() int {
	switch {
	case len(f.Shape) == 0:
		return 1
	case f.ChannelsFirst:
		return f.Shape[0]
	}
	return f.Shape[len(f.Shape)-1]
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

// A view is a source that presents another in some other way.
type view interface {
	// base returns the source that it presents.
	base() Source
	// over returns the same view of another source.
	over(Source) Source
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

func (s subset) base() Source { return s.Source }

func (s subset) over(base Source) Source { return subset{base, s.indices} }

func checkIndices(indices []int, n int) error {
	for _, index := range indices {
		if index < 0 || index >= n {
			return fmt.Errorf("no sample %d in a source of %d", index, n)
		}
	}
	return nil
}

// checkBuffers returns an error unless there is room for n samples of each field.
func checkBuffers(fields []Field, n int, buffers [][]float32) error {
	if len(buffers) != len(fields) {
		return fmt.Errorf("want a buffer for each of %d fields, got %d", len(fields), len(buffers))
	}
	for i, f := range fields {
		if len(buffers[i]) < n*f.Size() {
			return fmt.Errorf("%s: want a buffer of %d values, got %d", f, n*f.Size(), len(buffers[i]))
		}
	}
	return nil
}
