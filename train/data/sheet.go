package data

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/runes"
	"golang.org/x/text/transform"
)

// A file's layout is worked out from its first rows.
const (
	previewBytes = 8 << 20
	previewRows  = 200
	maxColumns   = 1 << 18
)

// A record is a row with something in it. Its cells are trimmed.
type record struct {
	line  int
	cells []string
}

// cell returns cell i, which is empty if the row is too short.
func (r record) cell(i int) string {
	if i < len(r.cells) {
		return r.cells[i]
	}
	return ""
}

func (r record) count(f func(string) bool) (n int) {
	for _, cell := range r.cells {
		if f(cell) {
			n++
		}
	}
	return n
}

func filled(cell string) bool { return cell != "" }

// A sheet reads the rows of a CSV file as spreadsheets and loggers save it.
type sheet struct {
	reader  *csv.Reader
	header  record   // has no cells if the file has no header
	preview []record // the first rows of data
	width   int
}

// newSheet finds the delimiter and the header, which isLabel may point out.
func newSheet(r io.Reader, isLabel func(cell string) bool) (*sheet, error) {
	text := transform.NewReader(r, unicode.BOMOverride(transform.Nop))
	head, err := io.ReadAll(io.LimitReader(text, previewBytes))
	if err != nil {
		return nil, err
	}
	whole := io.MultiReader(bytes.NewReader(head), text)
	if len(head) == previewBytes { // the last line is cut short
		head = head[:bytes.LastIndexAny(head, "\r\n")+1]
		if len(head) == 0 {
			return nil, fmt.Errorf("want lines of at most %d MiB", previewBytes>>20)
		}
	}
	if bytes.IndexByte(head[:min(len(head), 64)], 0) >= 0 || bytes.HasPrefix(head, []byte("PK\x03\x04")) {
		return nil, errors.New("not text; save it as CSV in UTF-8")
	}
	lines := func(r io.Reader) io.Reader { return r }
	if !bytes.Contains(head, []byte("\n")) {
		lines = returnsAsNewlines
	}

	s := new(sheet)
	delimiter, best := ',', 0
	// The comma comes late because it is also a decimal mark.
	for _, candidate := range "\t;|, " {
		for line := range bytes.FieldsFuncSeq(head, func(c rune) bool { return c == '\r' || c == '\n' }) {
			if bytes.Count(line, []byte{byte(candidate)}) >= maxColumns {
				return nil, fmt.Errorf("want at most %d columns", maxColumns)
			}
		}
		rows := readPreview(newCSVReader(lines(bytes.NewReader(head)), candidate))
		width, n := usualWidth(rows)
		if width == 1 {
			n = 0
		}
		if n > best && (candidate != ' ' || best == 0) || best == 0 && candidate == ',' {
			delimiter, best, s.preview, s.width = candidate, n, rows, width
		}
	}
	if err := s.findHeader(isLabel); err != nil {
		return nil, err
	}
	s.reader = newCSVReader(lines(whole), delimiter)
	s.reader.ReuseRecord = true
	return s, nil
}

// returnsAsNewlines reads a file whose lines end in a bare carriage return.
func returnsAsNewlines(r io.Reader) io.Reader {
	return transform.NewReader(r, runes.Map(func(c rune) rune {
		if c == '\r' {
			return '\n'
		}
		return c
	}))
}

func newCSVReader(r io.Reader, delimiter rune) *csv.Reader {
	reader := csv.NewReader(r)
	reader.Comma = delimiter
	reader.FieldsPerRecord = -1
	reader.TrimLeadingSpace = delimiter != '\t'
	return reader
}

// readRecord returns the next row that is not empty.
func readRecord(reader *csv.Reader) (record, error) {
	for {
		cells, err := reader.Read()
		if err != nil {
			return record{}, err
		}
		for i, cell := range cells {
			cells[i] = strings.TrimSpace(cell)
		}
		if slices.ContainsFunc(cells, filled) {
			line, _ := reader.FieldPos(0)
			return record{line, cells}, nil
		}
	}
}

// readPreview returns the well-formed rows among the first.
func readPreview(reader *csv.Reader) (rows []record) {
	for cells, i := 0, 0; i < previewRows && cells < 2*maxColumns; i++ {
		row, err := readRecord(reader)
		if errors.Is(err, io.EOF) {
			break
		} else if err == nil {
			rows = append(rows, row)
			cells += len(row.cells)
		}
	}
	return rows
}

// usualWidth returns the commonest number of cells, and how many rows have it.
func usualWidth(rows []record) (width, n int) {
	counts := map[int]int{}
	for _, row := range rows {
		counts[len(row.cells)]++
		if counts[len(row.cells)] >= n {
			width, n = len(row.cells), counts[len(row.cells)]
		}
	}
	return width, n
}

// findHeader moves the header, and any titles above it, out of the preview.
func (s *sheet) findHeader(isLabel func(string) bool) error {
	rows := s.preview
	most := 0
	for _, row := range rows {
		most = max(most, row.count(isNumeric))
	}
	if most == 0 {
		return errors.New("want rows of numbers, got none")
	}
	whole := func(row record) bool { return 2*row.count(filled) > s.width || row.count(filled) >= most }
	isValue := func(cell string) bool { return isNumeric(cell) || filled(cell) && missingPattern.MatchString(cell) }
	first := slices.IndexFunc(rows, func(row record) bool { return whole(row) && 2*row.count(isValue) > most })

	// Names may be numbers, so a row that names the label is the header whatever else it holds.
	at := slices.IndexFunc(rows[:first+1], func(row record) bool {
		return whole(row) && row.count(filled) >= most && slices.ContainsFunc(row.cells, isLabel)
	})
	if at < 0 {
		for i, row := range rows[:first] {
			if whole(row) && (at < 0 || row.count(filled) > rows[at].count(filled) || s.width == 1) {
				at = i
			}
		}
	}
	if at >= 0 {
		s.header, first = rows[at], at+1
		s.width = max(s.width, len(s.header.cells))
	} else if s.width > 2 && countsFromZero(rows[first].cells) {
		return fmt.Errorf("line %d counts from 0, so it may be a header or data; "+
			"give the columns names that are not numbers", rows[first].line)
	}
	s.preview = rows[first:]
	if len(s.preview) == 0 {
		return errors.New("want rows below the header, got none")
	}
	return nil
}

// countsFromZero reports whether cells are the names that pandas gives to unnamed columns.
func countsFromZero(cells []string) bool {
	if cells[0] == "" {
		cells = cells[1:]
	}
	for i, cell := range cells {
		if cell != fmt.Sprint(i) && (i < len(cells)-1 || isNumeric(cell)) {
			return false
		}
	}
	return true
}

// next returns the next row of data, valid until the next call, or io.EOF.
func (s *sheet) next() (record, error) {
	start := s.header.line + 1
	if s.header.cells == nil {
		start = s.preview[0].line
	}
	for {
		row, err := readRecord(s.reader)
		if bad, ok := errors.AsType[*csv.ParseError](err); ok && bad.Line < start && s.header.cells != nil {
			continue // a title need not be valid CSV
		}
		switch {
		case err != nil:
			return row, err
		case row.line < start || slices.Equal(row.cells, s.header.cells): // joined files repeat it
		case len(row.cells) > s.width && slices.ContainsFunc(row.cells[s.width:], filled):
			return row, fmt.Errorf("line %d: want %d cells, got %d", row.line, s.width, len(row.cells))
		default:
			return row, nil
		}
	}
}
