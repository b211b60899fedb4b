package data

import (
	"fmt"
	"slices"

	"github.com/go-qat/qat/internal/npy"
)

// Weighted returns s with a weight for each sample, in place of any that it had.
// Weights are finite and not negative, and at least one is above 0.
func Weighted(s Source, weights []float32) (Source, error) {
	if len(weights) != s.Len() {
		return nil, fmt.Errorf("want a weight for each of %d samples, got %d", s.Len(), len(weights))
	}
	for i, w := range weights {
		if w < 0 || notFinite(w) {
			return nil, fmt.Errorf("sample %d has the weight %v; want a finite weight of 0 or more", i, w)
		}
	}
	if !slices.ContainsFunc(weights, func(w float32) bool { return w > 0 }) {
		return nil, fmt.Errorf("all %d weights are 0; want a sample that counts", len(weights))
	}
	return weighted{s, slices.Clone(weights)}, nil
}

// Weights returns the weight of each sample of s, or nil if it has none. The
// caller must not change them. Every function of this package that returns a
// source keeps its weights.
func Weights(s Source) []float32 {
	switch s := s.(type) {
	case weighted:
		return s.weights
	case subset:
		all := Weights(s.Source)
		if all == nil || checkIndices(s.indices, len(all)) != nil { // which Read reports
			return nil
		}
		weights := make([]float32, len(s.indices))
		for i, index := range s.indices {
			weights[i] = all[index]
		}
		return weights
	case view:
		return Weights(s.base())
	}
	return nil
}

// weightedBy is Weighted for the weights in a column of a file.
func weightedBy(s Source, c column) (Source, error) {
	if c.Size() != 1 {
		return nil, fmt.Errorf("%s: want one weight for each sample, got %d, of shape %s",
			c.origin, c.Size(), npy.FormatShape(c.Shape))
	}
	indices, weights := make([]int, c.rows), make([]float32, c.rows)
	for i := range indices {
		indices[i] = i
	}
	err := c.read(indices, weights)
	if err == nil {
		s, err = Weighted(s, weights)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", c.origin, err)
	}
	return s, nil
}

type weighted struct {
	Source
	weights []float32
}

func (w weighted) base() Source { return w.Source }

func (w weighted) over(base Source) Source { return weighted{base, w.weights} }
