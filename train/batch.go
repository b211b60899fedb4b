package train

import (
	"errors"
	"math/rand/v2"

	"github.com/go-qat/qat/internal/kernel"
	"github.com/go-qat/qat/train/data"
)

// A batch is some samples of a source.
type batch struct {
	source          data.Source
	inputs, targets []data.Field
	x, y            [][]float32
	indices         []int
}

// newBatch returns a batch that reads inputs into x, which has room for size samples.
func newBatch(source data.Source, x [][]float32, size int) *batch {
	b := &batch{source: source, x: x}
	b.inputs, b.targets = source.Fields()
	b.y = data.Buffers(b.targets, size)
	return b
}

// readSamples is how many samples one thread reads at a time.
const readSamples = 16

// read fills the batch. Each sample's augmentation follows from the seed and its
// index, and so not from the batch or the thread that it falls to.
func (b *batch) read(indices []int, augment data.Augmentation, seed uint64) error {
	b.indices = indices
	parts := (len(indices) + readSamples - 1) / readSamples
	errs := make([]error, parts)
	kernel.Parallel(parts, func(part int, _ *kernel.Scratch) {
		lo, hi := kernel.Split(len(indices), parts, part)
		x := rowsOf(b.x, b.inputs, lo, hi)
		if errs[part] = b.source.Read(indices[lo:hi], x, rowsOf(b.y, b.targets, lo, hi)); augment == (data.Augmentation{}) {
			return
		}
		pcg := new(rand.PCG)
		rng := rand.New(pcg)
		for row, index := range indices[lo:hi] {
			for i, f := range b.inputs {
				pcg.Seed(seed, uint64(index))
				augment.Apply(x[i][row*f.Size():][:f.Size()], f.Shape, rng)
			}
		}
	})
	for _, err := range errs {
		if err != nil {
			return err
		}
	}
	return nil
}

// rowsOf returns the samples from lo to hi of each field's buffer.
func rowsOf(buffers [][]float32, fields []data.Field, lo, hi int) (rows [][]float32) {
	for i, f := range fields {
		rows = append(rows, buffers[i][lo*f.Size():hi*f.Size()])
	}
	return rows
}

// spaced returns up to count indices spread evenly below n.
func spaced(n, count int) []int {
	indices := make([]int, min(n, count))
	for i := range indices {
		indices[i] = i * n / len(indices)
	}
	return indices
}

// match checks a source against a model's inputs.
func match(source data.Source, inputs []data.Field) (data.Source, error) {
	if source == nil || source.Len() == 0 {
		return nil, errors.New("the data has no samples in the split that is needed")
	}
	return data.Match(source, inputs)
}

func fields(names []string, shapes [][]int) []data.Field {
	all := make([]data.Field, len(names))
	for i, name := range names {
		all[i] = data.Field{Name: name, Shape: shapes[i]}
	}
	return all
}
