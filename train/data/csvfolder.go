package data

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"os"
	"slices"
)

// A csvFile is the rows of one recording, among those of its folder.
type csvFile struct {
	path        string
	first, rows int
}

// newCSVFolder returns the windows of CSV files that each hold one recording. None spans two files.
func (o *opener) newCSVFolder(dir string, paths []string, classes []float32) (Source, error) {
	if o.Label != "" {
		return nil, fmt.Errorf("%s: the class of a recording is the name of its folder, so the label %q does not apply",
			dir, o.Label)
	}
	all := &csvRows{features: spool{opener: o}}
	var recordings []csvFile
	for i, path := range paths {
		first := all.count
		if err := o.readRecording(all, dir, path); err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		if all.count == first {
			return nil, fmt.Errorf("%s: want rows of numbers, got none", path)
		}
		recordings = append(recordings, csvFile{path, first, all.count - first})
		if o.Progress != nil {
			o.Progress("reading "+dir, i+1, len(paths))
		}
	}
	if err := o.settleWindow(recordings, all.width); err != nil {
		return nil, err
	}

	var starts, firstSamples []int
	var labels []float32
	short, rest, stride := 0, 0, cmp.Or(o.Stride, o.recordingRows)
	for i, r := range recordings {
		if r.rows < o.recordingRows {
			short++
			if err := all.extend(&r, o.recordingRows); err != nil {
				return nil, err
			}
		}
		firstSamples = append(firstSamples, len(starts))
		for _, start := range windowStarts(r.rows, nil, o.recordingRows, stride) {
			starts = append(starts, r.first+start)
			if classes != nil {
				labels = append(labels, classes[i])
			}
		}
		rest += (r.rows - o.recordingRows) % stride
	}
	if short > 0 {
		o.notef("%s: %d of %d recordings are shorter than the window of %d rows, so their last row is repeated",
			dir, short, len(paths), o.recordingRows)
	}
	if rest > 0 {
		o.notef("%s: left out %d rows at the ends of recordings, which fill no window of %d", dir, rest, o.recordingRows)
	}
	f := Field{Name: "x", Shape: []int{o.recordingRows, all.width}}
	start := func(sample int) int64 { return int64(starts[sample]) * int64(all.width) }
	read := rowReader(f, csvType, all.features.storage, start)
	t := tableOf([]column{{f, dir, len(starts), read}}, classColumns(labels))
	if o.Stateful {
		return grouped{t, firstSamples, labels != nil}, nil
	}
	return t, nil
}

// readRecording adds the rows of a file to all. Notes name its folder, so that many files make one note.
func (o *opener) readRecording(all *csvRows, dir, path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = f.Close() }() // it is only read
	o.files = append(o.files, path)
	s, err := newSheet(f, o.isLabel)
	if err != nil {
		return err
	}
	var labels []int
	for i, heading := range s.header.cells {
		if o.isLabel(heading) && o.Columns == nil {
			labels = append(labels, i)
			o.notef("%s: left out the column %q, since the class of a recording is the name of its folder", dir, heading)
		}
	}
	features, weight, err := o.findFeatures(s, dir, labels)
	if err != nil {
		return err
	}
	if weight >= 0 {
		return fmt.Errorf("want no weights in a recording, got the column %q", s.name(weight))
	}
	var parser numberParser
	if err := all.read(s, features, &parser, func(record) error { return nil }); err != nil {
		return err
	}
	return parser.check(s.reader.Comma)
}

// settleWindow takes the rows of a sample from the options, or else the model, or else the recordings.
func (o *opener) settleWindow(recordings []csvFile, width int) error {
	o.recordingRows = cmp.Or(o.recordingRows, o.Window)
	if o.recordingRows == 0 && len(o.Inputs) == 1 {
		size := o.Inputs[0].Size()
		if size%width != 0 {
			return fmt.Errorf("the model's input %v takes no whole number of rows of the %d columns of %s",
				o.Inputs[0], width, recordings[0].path)
		}
		o.recordingRows = size / width
		_, fits := align(o.Inputs[0].Shape, []int{o.recordingRows, width})
		if !fits && size > 0 && len(o.Inputs[0].Shape) > 1 {
			return fmt.Errorf("the model's input %v does not take rows of the %d columns of %s",
				o.Inputs[0], width, recordings[0].path)
		}
	}
	if o.recordingRows > 0 {
		return nil
	}
	first := recordings[0]
	i := slices.IndexFunc(recordings, func(r csvFile) bool { return r.rows != first.rows })
	if i >= 0 {
		return fmt.Errorf("%s has %d rows and %s has %d; give a window",
			first.path, first.rows, recordings[i].path, recordings[i].rows)
	}
	o.recordingRows = first.rows
	return nil
}

// extend moves a recording to the end of all the rows, and repeats its last row until it has n.
func (c *csvRows) extend(r *csvFile, n int) error {
	var stored io.ReaderAt = bytes.NewReader(c.features.memory)
	if c.features.file != nil {
		stored = c.features.file
	}
	rowSize := c.width * csvType.Size
	rows := make([]byte, r.rows*rowSize)
	if _, err := stored.ReadAt(rows, int64(r.first)*int64(rowSize)); err != nil {
		return err
	}
	_, err := c.features.Write(append(rows, bytes.Repeat(rows[len(rows)-rowSize:], n-r.rows)...))
	r.first, r.rows = c.count, n
	c.count += n
	return err
}
