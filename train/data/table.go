package data

import (
	"fmt"
	"slices"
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
func newTable(inputs, targets []column) (Source, error) {
	t := tableOf(inputs, targets)
	for _, c := range t.columns {
		if c.rows == 0 || c.Size() == 0 {
			return nil, fmt.Errorf("%s is empty", c.origin)
		}
		if first := t.columns[0]; c.rows != first.rows {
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
	if err := readColumns(t.columns[:len(t.inputs)], indices, x); err != nil || y == nil {
		return err
	}
	return readColumns(t.columns[len(t.inputs):], indices, y)
}

func readColumns(columns []column, indices []int, buffers [][]float32) error {
	if len(buffers) != len(columns) {
		return fmt.Errorf("want a buffer for each of %d fields, got %d", len(columns), len(buffers))
	}
	for i, c := range columns {
		n := len(indices) * c.Size()
		if len(buffers[i]) < n {
			return fmt.Errorf("%s: want a buffer of %d values, got %d", c.origin, n, len(buffers[i]))
		}
		if err := c.read(indices, buffers[i][:n]); err != nil {
			return fmt.Errorf("%s: %w", c.origin, err)
		}
	}
	return nil
}

// labelColumn returns a target of one number a sample.
func labelColumn(origin string, labels []float32) column {
	return column{Field{Name: "y"}, origin, len(labels), func(indices []int, dst []float32) error {
		for i, index := range indices {
			dst[i] = labels[index]
		}
		return nil
	}}
}
