package csource

import (
	"fmt"
	"slices"

	"gorgonia.org/tensor"

	"github.com/go-qat/qat/integer"
)

func (f *file) addVectors() error {
	if len(f.TestVectors) == 0 {
		return nil
	}
	engine, err := integer.NewEngine(f.Model)
	if err != nil {
		return err
	}
	outputs, err := engine.Run(f.TestVectors...)
	if err != nil {
		return fmt.Errorf("test vectors: %w", err)
	}
	f.Samples = outputs[0].Shape()[0]
	for i, batch := range slices.Concat(f.TestVectors, outputs) {
		switch p, dense := f.Ports[i], tensor.Materialize(batch).(*tensor.Dense); p.Type {
		case integer.Int8:
			p.Vectors = vectors(dense.Int8s(), p.Size())
			if p.Unsigned {
				p.Vectors = vectors(integer.Unsign(dense).Data().([]uint8), p.Size())
			}
		case integer.Int16:
			p.Vectors = vectors(dense.Int16s(), p.Size())
		default:
			p.Vectors = vectors(dense.Int32s(), p.Size())
		}
	}
	return nil
}

func vectors[T number](codes []T, size int) (samples []string) {
	for sample := range slices.Chunk(codes, size) {
		samples = append(samples, list(sample, "    "))
	}
	return samples
}
