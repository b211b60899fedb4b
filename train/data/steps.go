package data

import (
	"fmt"
	"slices"
	"sort"
	"sync"
)

// unstack returns the first steps of each sample of a source, so many of each, as recordings.
func unstack(stacked Source, inputs []Field, lengths []int) (Source, error) {
	whole, targets := stacked.Fields()
	s := &steps{stacked: stacked, inputs: inputs, targets: slices.Clone(targets), held: -1}
	s.x, s.y = Buffers(whole, 1), Buffers(targets, 1)
	var weights []float32
	ofRecordings := Weights(stacked)
	for i, n := range lengths {
		s.starts, s.count = append(s.starts, s.count), s.count+n
		if ofRecordings != nil {
			weights = append(weights, slices.Repeat(ofRecordings[i:i+1], n)...)
		}
	}
	stepwise := 0
	for i, f := range targets {
		if len(f.Shape) > 0 && f.Shape[0]*inputs[0].Size() == whole[0].Size() {
			s.targets[i].Shape = f.Shape[1:]
			stepwise++
		}
	}
	if stepwise != 0 && stepwise != len(targets) {
		return nil, fmt.Errorf("want all the targets for each step, or all for each recording, got %v", targets)
	}
	g := grouped{Source: s, starts: s.starts, atEnds: stepwise < len(targets)}
	if weights == nil {
		return g, nil
	}
	return Weighted(g, weights)
}

// steps presents each sample of a source as several. It holds the last that it has read.
type steps struct {
	stacked         Source
	inputs, targets []Field // of a step
	starts          []int
	count           int

	mu   sync.Mutex
	held int
	x, y [][]float32
}

func (s *steps) Len() int { return s.count }

func (s *steps) Fields() (inputs, targets []Field) { return s.inputs, s.targets }

func (s *steps) Read(indices []int, x, y [][]float32) error {
	if err := checkIndices(indices, s.count); err != nil {
		return err
	}
	if err := checkBuffers(s.inputs, len(indices), x); err != nil {
		return err
	}
	if err := checkBuffers(s.targets, len(indices), y); err != nil && y != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for row, index := range indices {
		recording := sort.SearchInts(s.starts, index+1) - 1
		if err := s.hold(recording); err != nil {
			return err
		}
		copyStep(x, row, s.x, index-s.starts[recording], s.inputs)
		copyStep(y, row, s.y, index-s.starts[recording], s.targets)
	}
	return nil
}

func (s *steps) hold(recording int) error {
	if s.held == recording {
		return nil
	}
	s.held = -1
	if err := s.stacked.Read([]int{recording}, s.x, s.y); err != nil {
		return err
	}
	s.held = recording
	return nil
}

// copyStep copies a step of a recording to a row of each buffer. A field without steps serves for all.
func copyStep(buffers [][]float32, row int, recording [][]float32, step int, fields []Field) {
	for i, buffer := range buffers {
		n := fields[i].Size()
		copy(buffer[row*n:][:n], recording[i][step*n%len(recording[i]):])
	}
}
