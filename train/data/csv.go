package data

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"

	"github.com/go-qat/qat/internal/npy"
)

func isCSV(name string) bool {
	return hasExtension(name, []string{".csv", ".tsv", ".txt"})
}

// csvType is how the numbers of a CSV file are stored.
var csvType = npy.Type{Kind: 'f', Size: 4}

// csvRows are the numbers of a CSV file.
type csvRows struct {
	features     spool // little-endian float32, row after row
	count, width int
	labels       []rowLabels
	weights      []float32 // nil without a column of them
}

func (o *opener) openCSV(path string) (Source, error) {
	if o.Window == 0 && o.Stride > 0 {
		return nil, fmt.Errorf("a stride of %d needs a window", o.Stride)
	}
	rows, err := o.readCSV(path)
	if err != nil {
		return nil, err
	}
	f := Field{Name: "x", Shape: []int{rows.width}}
	start, samples := consecutive(f), rows.count
	ofSamples := func(ofRows []float32) []float32 { return ofRows }
	if o.Window > 0 {
		starts, err := o.windows(rows, path)
		if err != nil {
			return nil, err
		}
		f.Shape, samples = []int{o.Window, rows.width}, len(starts)
		start = func(sample int) int64 { return int64(starts[sample]) * int64(rows.width) }
		ofSamples = func(ofRows []float32) (values []float32) {
			for _, first := range starts {
				values = append(values, ofRows[first+o.Window-1])
			}
			return values
		}
	}
	var targets []column
	for _, l := range rows.labels {
		targets = append(targets, labelColumn(l.name, path, ofSamples(l.values)))
	}
	read := rowReader(f, csvType, rows.features.storage, start)
	t, err := newTable([]column{{f, path, samples, read}}, targets)
	if err != nil {
		return nil, err
	}
	if rows.weights != nil {
		return Weighted(t, ofSamples(rows.weights))
	}
	return t, nil
}

func (o *opener) readCSV(path string) (*csvRows, error) {
	f, size, err := o.openFile(path)
	if err != nil {
		return nil, err
	}
	s, err := newSheet(f, o.isLabel)
	if err != nil {
		return nil, err
	}
	labels, err := o.findLabels(s)
	if err != nil {
		return nil, err
	}
	features, weight, err := o.findFeatures(s, path, labels)
	if err != nil {
		return nil, err
	}

	rows := &csvRows{features: spool{opener: o}}
	lists := newLabelLists(s, labels)
	var parser numberParser
	err = rows.read(s, features, &parser, func(row record) error {
		if o.Progress != nil && rows.count%4096 == 0 {
			done, _ := f.Seek(0, io.SeekCurrent) // it is a regular file
			o.Progress("reading "+path, int(done), int(size))
		}
		for i, label := range labels {
			lists[i].add(row.cell(label), row.line)
		}
		if weight < 0 {
			return nil
		}
		v, err := parser.parse(row.cell(weight), row.line)
		if err == nil && v < 0 {
			err = fmt.Errorf("want a weight of 0 or more, got %v", v)
		}
		if err != nil {
			return fmt.Errorf("line %d, column %.40q: %w", row.line, s.name(weight), err)
		}
		rows.weights = append(rows.weights, v)
		return nil
	})
	if err != nil {
		return nil, err
	}
	if rows.labels, err = o.labelValues(lists, path, &parser); err != nil {
		return nil, err
	}
	return rows, parser.check(s.reader.Comma)
}

// read adds the features of each row of a sheet, and shows the row to visit.
func (c *csvRows) read(s *sheet, features []int, parser *numberParser, visit func(record) error) error {
	c.width = len(features)
	w := bufio.NewWriterSize(&c.features, 1<<16)
	for ; ; c.count++ {
		row, err := s.next()
		if errors.Is(err, io.EOF) {
			return w.Flush()
		} else if err != nil {
			return err
		}
		raw := w.AvailableBuffer()
		for _, i := range features {
			v, err := parser.parse(row.cell(i), row.line)
			if err != nil {
				return fmt.Errorf("line %d, column %.40q: %w", row.line, s.name(i), err)
			}
			raw = binary.LittleEndian.AppendUint32(raw, math.Float32bits(v))
		}
		if _, err := w.Write(raw); err != nil {
			return err
		}
		if err := visit(row); err != nil {
			return err
		}
	}
}
