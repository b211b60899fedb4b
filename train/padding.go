package train

import (
	"github.com/go-qat/qat/internal/cpu"
	"github.com/go-qat/qat/internal/plans"
	"github.com/go-qat/qat/layers"
)

// A padding computes the masks of a model's outputs.
type padding struct {
	program *cpu.Program
	masks   [][]float32 // of each output, or nil
}

// newPadding returns nil if no output has a mask.
func newPadding(m *layers.Model, batchSize int) (*padding, error) {
	plan, outputs := plans.Padding(m)
	if plan == nil {
		return nil, nil
	}
	program, err := cpu.Compile(plan, cpu.Options{Batch: batchSize})
	if err != nil {
		return nil, err
	}
	p := &padding{program, make([][]float32, len(m.OutputNames()))}
	for i, output := range outputs {
		p.masks[output] = program.Outputs[i]
	}
	return p, nil
}

// label returns a batch with its weights, and with its masks unless p is nil.
func (p *padding) label(b *batch, weights []float32) (labelled, error) {
	l := labelled{indices: b.indices, x: b.x, y: b.y, weights: weights}
	if p == nil {
		return l, nil
	}
	for i, x := range b.x {
		copy(p.program.Inputs[i], x)
	}
	l.padding = p.masks
	return l, p.program.Forward(len(b.indices))
}
