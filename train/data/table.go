package data

import (
	"fmt"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"
)

// A column is one field of every sample.
type column struct {
	Field
	origin string // how errors name it
	rows   int
	// read fills dst with the rows at indices, which are in range.
	read func(indices []int, dst []float32) error
}

// A table is the Source behind every format: columns of equal length.
type table struct {
	columns         []column // the inputs, then the targets
	inputs, targets []Field
	unordered       bool // only their names say which output each target is for
}

func tableOf(inputs, targets []column) *table {
	t := &table{columns: slices.Concat(inputs, targets)}
	for _, c := range inputs {
		t.inputs = append(t.inputs, c.Field)
	}
	for _, c := range targets {
		t.targets = append(t.targets, c.Field)
	}
	return t
}

// newTable is tableOf for columns that may be empty or unequal.
func newTable(inputs, targets []column) (*table, error) {
	t := tableOf(inputs, targets)
	for _, c := range t.columns {
		if c.rows == 0 || c.Size() == 0 {
			return nil, fmt.Errorf("%s is empty", c.origin)
		}
		first := t.columns[0]
		if c.rows != first.rows {
			return nil, fmt.Errorf("%s has %d samples, but %s has %d", first.origin, first.rows, c.origin, c.rows)
		}
	}
	return t, nil
}

func (t *table) Len() int { return t.columns[0].rows }

func (t *table) Fields() (inputs, targets []Field) { return t.inputs, t.targets }

func (t *table) Read(indices []int, x, y [][]float32) error {
	if err := checkIndices(indices, t.Len()); err != nil {
		return err
	}
	if err := readColumns(t.columns, t.inputs, indices, x); err != nil || y == nil {
		return err
	}
	return readColumns(t.columns[len(t.inputs):], t.targets, indices, y)
}

// readColumns reads the first columns, which have the given fields.
func readColumns(columns []column, fields []Field, indices []int, buffers [][]float32) error {
	if err := checkBuffers(fields, len(indices), buffers); err != nil {
		return err
	}
	for i, c := range columns[:len(fields)] {
		if err := c.read(indices, buffers[i][:len(indices)*c.Size()]); err != nil {
			return fmt.Errorf("%s: %w", c.origin, err)
		}
	}
	return nil
}

// labelColumn returns a target of one number a sample.
func labelColumn(name, origin string, labels []float32) column {
	return column{Field{Name: name}, origin, len(labels), func(indices []int, dst []float32) error {
		for i, index := range indices {
			dst[i] = labels[index]
		}
		return nil
	}}
}

// fileColumn returns a column whose rows are slow to read, so that it reads them in parallel.
func fileColumn(f Field, origin string, rows int, read func(row int, dst []float32) error) column {
	size := f.Size()
	return column{f, origin, rows, func(indices []int, dst []float32) error {
		var group errgroup.Group
		group.SetLimit(runtime.GOMAXPROCS(0))
		for i, index := range indices {
			group.Go(func() error { return read(index, dst[i*size:(i+1)*size]) })
		}
		return group.Wait()
	}}
}

// fieldName returns the name of field i of n that have no names: x alone, or x0, x1 and so on.
func fieldName(prefix string, i, n int) string {
	if n == 1 {
		return prefix
	}
	return fmt.Sprint(prefix, i)
}
