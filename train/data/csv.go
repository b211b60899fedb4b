package data

import (
	"bufio"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-qat/qat/internal/npy"
)

func isCSV(name string) bool {
	return slices.Contains([]string{".csv", ".tsv", ".txt"}, strings.ToLower(filepath.Ext(name)))
}

// csvRows are the numbers of a CSV file.
type csvRows struct {
	features     spool // little-endian float32, row after row
	count, width int
	labels       []float32 // nil without a label column
}

func (o *opener) openCSV(path string) (Source, error) {
	rows, err := o.readCSV(path)
	if err != nil {
		return nil, err
	}
	f := Field{Name: "x", Shape: []int{rows.width}}
	start, samples, labels := consecutive(f), rows.count, rows.labels
	if o.Window > 0 {
		starts := windowStarts(rows.count, rows.labels, o.Window, cmp.Or(o.Stride, o.Window))
		if len(starts) == 0 {
			return nil, fmt.Errorf("a window needs %d consecutive rows of one class, and the %d rows have no such run", o.Window, rows.count)
		}
		f.Shape = []int{o.Window, rows.width}
		start = func(sample int) int64 { return int64(starts[sample]) * int64(rows.width) }
		samples, labels = len(starts), nil
		for i := 0; i < len(starts) && rows.labels != nil; i++ {
			labels = append(labels, rows.labels[starts[i]+o.Window-1])
		}
	}
	var targets []column
	if labels != nil {
		targets = append(targets, labelColumn(path, labels))
	}
	read := rowReader(f, npy.Type{Kind: 'f', Size: 4}, rows.features.storage, start)
	return newTable([]column{{f, path, samples, read}}, targets)
}

// windowStarts returns the first row of each window. Whole-number labels are
// classes, and no window spans a change of class.
func windowStarts(rows int, labels []float32, window, stride int) (starts []int) {
	classes := labels != nil && !slices.ContainsFunc(labels, func(v float32) bool { return v != float32(int64(v)) })
	run := 0 // where the current class began
	for row := range rows {
		if classes && labels[row] != labels[run] {
			run = row
		}
		if start := row + 1 - window; start >= run && (start-run)%stride == 0 {
			starts = append(starts, start)
		}
	}
	return starts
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
	label, err := o.findLabel(s)
	if err != nil {
		return nil, err
	}
	features, err := o.findFeatures(s, path, label)
	if err != nil {
		return nil, err
	}

	rows := &csvRows{features: spool{opener: o}, width: len(features)}
	w := bufio.NewWriterSize(&rows.features, 1<<16)
	labels := labelList{places: map[string]int32{}}
	var parser numberParser
	for ; ; rows.count++ {
		row, err := s.next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		}
		if o.Progress != nil && rows.count%4096 == 0 {
			done, _ := f.Seek(0, io.SeekCurrent) // it is a regular file
			o.Progress("reading "+path, int(done), int(size))
		}
		raw := w.AvailableBuffer()
		for _, i := range features {
			v, err := parser.parse(row.cell(i), row.line)
			if err != nil {
				return nil, fmt.Errorf("line %d, column %.40q: %w", row.line, s.name(i), err)
			}
			raw = binary.LittleEndian.AppendUint32(raw, math.Float32bits(v))
		}
		if _, err := w.Write(raw); err != nil {
			return nil, err
		}
		if label >= 0 {
			labels.add(row.cell(label), row.line)
		}
	}
	if label >= 0 {
		if rows.labels, err = o.labelValues(&labels, path, &parser); err != nil {
			return nil, err
		}
	}
	return rows, cmp.Or(parser.check(s.reader.Comma), w.Flush())
}
