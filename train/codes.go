package train

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"gorgonia.org/tensor"

	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/memory"
	"github.com/go-qat/qat/train/data"
)

// InputCodes returns all samples of the source as a frozen model takes them: a
// batch of codes for each input.
func InputCodes(ctx context.Context, m *integer.Model, source data.Source) ([]tensor.Tensor, error) {
	const size = 64
	var inputs []data.Field
	for _, t := range m.Inputs {
		inputs = append(inputs, data.Field{Name: t.Name, Shape: t.Shape})
	}
	source, err := match(source, inputs)
	if err != nil {
		return nil, err
	}
	need := size * sampleBytes(inputs)
	for _, t := range slices.Concat(m.Inputs, m.Outputs) { // the outputs are what the codes are wanted for
		need += source.Len() * t.Bytes()
	}
	if err := memory.Check(fmt.Sprintf("keeping the codes of %d samples", source.Len()), need); err != nil {
		return nil, err
	}
	b, all := newBatch(source, data.Buffers(inputs, size), size), make([]tensor.Tensor, len(inputs))
	for indices := range slices.Chunk(upTo(source.Len()), size) {
		if err := errors.Join(ctx.Err(), b.read(indices, nil, 0)); err != nil {
			return nil, err
		}
		codes, err := m.Quantize(tensors(b.x, inputs, len(indices))...)
		if err != nil {
			return nil, err
		}
		for i, t := range m.Inputs {
			if all[i] == nil {
				shape := append([]int{source.Len()}, t.Shape...)
				all[i] = tensor.New(tensor.Of(codes[i].Dtype()), tensor.WithShape(shape...))
			}
			copy(all[i].(*tensor.Dense).Raw[indices[0]*t.Bytes():], codes[i].(*tensor.Dense).Raw)
		}
	}
	return all, nil
}
