package data

import (
	"fmt"
	"slices"
	"sync"

	"github.com/go-qat/qat/internal/shapes"
)

// unstack returns each sample of a source as a recording of so many steps, which have so many of its rows each.
func unstack(stacked Source, inputs []Field, length, rows int) (Source, error) {
	whole, targets := stacked.Fields()
	s := &steps{stacked: stacked, inputs: inputs, targets: slices.Clone(targets), length: length, held: -1}
	s.x, s.y = Buffers(whole, 1), Buffers(targets, 1)
	var weights []float32
	for _, w := range Weights(stacked) {
		weights = append(weights, slices.Repeat([]float32{w}, length)...)
	}
	stepwise := 0
	for i, f := range targets {
		switch {
		case len(f.Shape) > 0 && f.Shape[0] == length:
			s.targets[i].Shape = f.Shape[1:]
			stepwise++
		case len(f.Shape) > 0 && f.Shape[0] == length*rows:
			s.targets[i].Shape = append([]int{rows}, f.Shape[1:]...)
			stepwise++
		}
	}
	if stepwise != 0 && stepwise != len(targets) {
		return nil, fmt.Errorf("want all the targets for each step, or all for each recording, got %v", targets)
	}
	g := grouped{Source: s, starts: shapes.Ramp(stacked.Len(), length), atEnds: stepwise < len(targets)}
	if weights == nil {
		return g, nil
	}
	return Weighted(g, weights)
}

// steps presents each sample of a source as several. It holds the last that it has read.
type steps struct {
	stacked         Source
	inputs, targets []Field // of a step
	length          int

	mu   sync.Mutex
	held int
	x, y [][]float32
}

func (s *steps) Len() int { return s.stacked.Len() * s.length }

func (s *steps) Fields() (inputs, targets []Field) { return s.inputs, s.targets }

func (s *steps) Read(indices []int, x, y [][]float32) error {
	if err := checkIndices(indices, s.Len()); err != nil {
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
		if err := s.hold(index / s.length); err != nil {
			return err
		}
		copyStep(x, row, s.x, index%s.length, s.inputs)
		copyStep(y, row, s.y, index%s.length, s.targets)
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
