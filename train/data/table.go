package data

import (
	"fmt"
	"math"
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
}

func newTable(inputs, targets []column) (*table, error) {
	t := &table{columns: slices.Concat(inputs, targets)}
	for i, c := range t.columns {
		if c.rows == 0 || c.Size() == 0 {
			return nil, fmt.Errorf("%s is empty", c.origin)
		}
		if first := t.columns[0]; c.rows != first.rows {
			return nil, fmt.Errorf("%s has %d samples, but %s has %d", first.origin, first.rows, c.origin, c.rows)
		}
		if i < len(inputs) {
			t.inputs = append(t.inputs, c.Field)
		} else {
			t.targets = append(t.targets, c.Field)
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

// checkFinite returns an error if the given row holds a NaN or an infinity.
func checkFinite(values []float32, row int) error {
	const exponent = 0xff << 23
	for _, v := range values {
		if math.Float32bits(v)&exponent == exponent {
			return fmt.Errorf("row %d holds %v; want finite float32 values", row, v)
		}
	}
	return nil
}

// memoryColumn returns a column whose row i is values[start(i):], so rows may overlap.
func memoryColumn(f Field, origin string, rows int, values []float32, start func(row int) int) column {
	size := f.Size()
	return column{f, origin, rows, func(indices []int, dst []float32) error {
		for i, index := range indices {
			row := dst[i*size : (i+1)*size]
			copy(row, values[start(index):])
			if err := checkFinite(row, index); err != nil {
				return err
			}
		}
		return nil
	}}
}
