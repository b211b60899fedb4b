package train

import (
	"errors"

	"github.com/go-qat/qat/internal/parallel"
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

// read fills the batch, and augments it unless v is nil. A sample's augmentation depends only on
// the seed and its index, not on the batch or the thread that it falls to.
func (b *batch) read(indices []int, v *augmenter, seed uint64) error {
	b.indices = indices
	parts := (len(indices) + readSamples - 1) / readSamples
	errs := make([]error, parts)
	parallel.For(parts, func(part int, _ *parallel.Scratch) {
		lo, hi := parallel.Split(len(indices), parts, part)
		errs[part] = b.source.Read(indices[lo:hi], rowsOf(b.x, b.inputs, lo, hi), rowsOf(b.y, b.targets, lo, hi))
		for row := lo; row < hi && v != nil && errs[part] == nil; row++ {
			x, y := rowsOf(b.x, b.inputs, row, row+1), rowsOf(b.y, b.targets, row, row+1)
			errs[part] = v.apply(x, y, seed, indices[row])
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

// upTo returns the indices from 0 to below n.
func upTo(n int) []int { return spaced(n, n) }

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

// matchBoth also pairs the source's targets with the outputs, by their names or their keys.
func matchBoth(source data.Source, inputs []data.Field, outputs []output) (data.Source, error) {
	source, err := match(source, inputs)
	if err != nil {
		return nil, err
	}
	fields := fieldsOf(outputs)
	matched, err := data.MatchTargets(source, fields)
	if err == nil || outputs[0].key == "" {
		return matched, err
	}
	for i, out := range outputs {
		fields[i].Name = out.key
	}
	return data.MatchTargets(source, fields)
}

func fields(names []string, shapes [][]int) []data.Field {
	all := make([]data.Field, len(names))
	for i, name := range names {
		all[i] = data.Field{Name: name, Shape: shapes[i]}
	}
	return all
}
