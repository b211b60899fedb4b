package train

import (
	"context"
	"errors"
	"iter"
	"slices"

	"github.com/go-qat/qat/internal/cpu"
	"github.com/go-qat/qat/internal/graph"
	"github.com/go-qat/qat/internal/plans"
	"github.com/go-qat/qat/layers"
	"github.com/go-qat/qat/train/data"
)

// hasStatistics reports whether the model has a batch norm that training may measure.
func hasStatistics(m *layers.Model) bool {
	return slices.ContainsFunc(plans.Of(m).Blocks, func(b *graph.Block) bool {
		return b.Norm != nil && b.Norm.Mean != nil && !b.Norm.Mean.Frozen
	})
}

// measureStatistics sets a program's batch norms to their mean statistics over some
// batches. read fills the inputs, and returns the rows that it has filled.
func measureStatistics(
	team Team, p *cpu.Program, batches iter.Seq[[]int], read func(indices []int) (int, error),
) error {
	seen := 0
	for indices := range batches {
		rows, err := read(indices)
		if err != nil {
			return err
		}
		seen += len(indices)
		p.Pace = func(float32) float32 { return float32(len(indices)) / float32(seen) }
		if err := shareError(team, p.Forward(rows)); err != nil {
			return err
		}
	}
	return nil
}

// withFreshStatistics returns a copy of m whose batch norms are measured in float on the source.
func withFreshStatistics(
	ctx context.Context, m *layers.Model, source data.Source, batchSize int,
) (*layers.Model, error) {
	fresh, err := m.Clone()
	if err != nil {
		return nil, err
	}
	program, err := cpu.Compile(plans.Float(fresh), cpu.Options{Batch: batchSize, Coarse: true})
	if err != nil {
		return nil, err
	}
	program.BatchStatistics = true
	b := newBatch(source, program.Inputs, batchSize)
	read := func(indices []int) (int, error) {
		return len(indices), errors.Join(ctx.Err(), b.read(indices, nil, 0))
	}
	return fresh, measureStatistics(alone{}, program, slices.Chunk(draw(source.Len(), freshSamples), batchSize), read)
}
