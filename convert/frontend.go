package convert

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"gorgonia.org/tensor"

	"github.com/go-qat/qat/integer"
)

// split returns the front end that goes beside a file of this format, or nil, and what the file holds.
func (f Format) split(m *integer.Model) (front, held *integer.Model) {
	if f.spectrograms {
		return nil, m
	}
	return m.FrontEnd()
}

// FrontEnd returns the part of a model that goes beside its file in this format, as C, or nil.
func (f Format) FrontEnd(m *integer.Model) *integer.Model {
	front, _ := f.split(m)
	return front
}

// encodeParts returns the files of a model's rest in this format, and then those of its front end in C.
func (f Format) encodeParts(m, front, rest *integer.Model, path string, o Options) ([]File, error) {
	if err := m.Validate(); err != nil {
		return nil, err
	}
	frontOptions := Options{Remarks: o.Remarks}
	o.Remarks, o.Origin = nil, nil
	if len(o.TestVectors) > 0 {
		if len(o.TestVectors) != len(m.Inputs) {
			return nil, fmt.Errorf("test vectors: want %d inputs, got %d", len(m.Inputs), len(o.TestVectors))
		}
		frontOptions.TestVectors = batchesOf(front.Inputs, m.Inputs, o.TestVectors)
		features, err := RunCodes(front, frontOptions.TestVectors)
		if err != nil {
			return nil, fmt.Errorf("test vectors: %w", err)
		}
		known := slices.Concat(m.Inputs, front.Outputs)
		o.TestVectors = batchesOf(rest.Inputs, known, slices.Concat(o.TestVectors, features.OutputCodes))
	}
	files, err := f.Encode(rest, path, o)
	if err != nil {
		return nil, err
	}
	source, err := Encode(front, strings.TrimSuffix(path, filepath.Ext(path))+"_features.c", frontOptions)
	if err != nil {
		return nil, err
	}
	return append(files, source...), nil
}

// batchesOf returns those of the wanted tensors, given a batch for each known one.
func batchesOf(wanted, known []*integer.Tensor, batches []tensor.Tensor) (found []tensor.Tensor) {
	for _, t := range wanted {
		found = append(found, batches[slices.Index(known, t)])
	}
	return found
}
