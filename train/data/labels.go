package data

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// A labelList collects the cells of a label column. Whether they are numbers or
// names is known only when all are in.
type labelList struct {
	distinct []string
	lines    []int // where each distinct cell first stands
	places   map[string]int32
	rows     []int32 // each row's place in distinct
}

func (l *labelList) add(cell string, line int) {
	cell = norm.NFC.String(cell)
	place, ok := l.places[cell]
	if !ok {
		place, cell = int32(len(l.distinct)), strings.Clone(cell)
		l.places[cell] = place
		l.distinct = append(l.distinct, cell)
		l.lines = append(l.lines, line)
	}
	l.rows = append(l.rows, place)
}

// namePattern matches the names that would pass for a number with a unit, such as "2nd".
var namePattern = regexp.MustCompile(`^\d+\pL+$`)

func isClassName(cell string) bool {
	return namePattern.MatchString(cell) || !isNumeric(cell) && !missingPattern.MatchString(cell)
}

// labelValues returns the number, or the class number, of each row.
func (o *opener) labelValues(l *labelList, path string, parser *numberParser) (values []float32, err error) {
	counts, named := make([]int, len(l.distinct)), 0
	for _, place := range l.rows {
		counts[place]++
	}
	for i, cell := range l.distinct {
		if isClassName(cell) {
			named += counts[i]
		}
	}
	numbers := make([]float32, len(l.distinct))
	// Given classes may be numbers, or may only name the numbers in the file.
	listed := o.classes != nil && (named > 0 || o.Classes == nil || slices.Contains(o.classes, l.distinct[0]))
	// One word in a column of numbers is a slip, and is reported as such.
	if listed || named > 1 || named == len(l.rows) {
		if err := l.checkNames(counts); err != nil {
			return nil, err
		}
		if i := slices.Index(counts, 1); i >= 0 && o.classes == nil {
			o.notes = append(o.notes, fmt.Sprintf("%s: only line %d has the label %.40q, which counts as a class", path, l.lines[i], l.distinct[i]))
		}
		if numbers, err = o.classNumbers(l.distinct); err != nil {
			return nil, err
		}
	} else {
		for i, cell := range l.distinct {
			if numbers[i], err = parser.parse(cell, l.lines[i]); err != nil {
				return nil, fmt.Errorf("line %d, label: %w", l.lines[i], err)
			}
		}
	}
	values = make([]float32, len(l.rows))
	for row, place := range l.rows {
		values[row] = numbers[place]
	}
	return values, nil
}

// checkNames refuses cells that would become a class of their own by accident,
// and so renumber the others.
func (l *labelList) checkNames(counts []int) error {
	spellings := map[string]string{}
	for i, name := range l.distinct {
		words := strings.FieldsFunc(norm.NFKC.String(name), func(c rune) bool { return unicode.IsSpace(c) || unicode.Is(unicode.C, c) })
		key := strings.ToLower(strings.TrimRight(strings.Join(words, " "), ".,;"))
		switch other, ok := spellings[key]; {
		case slices.Contains([]string{"", "NA", "N/A", "n/a", "#N/A", "NaN", "NULL"}, name):
			return fmt.Errorf("line %d: want a label, got %q; fill in or remove missing values", l.lines[i], name)
		case key == "total" && counts[i] == 1 && l.rows[len(l.rows)-1] == int32(i):
			return fmt.Errorf("line %d: want a sample, got a row of totals", l.lines[i])
		case ok && utf8.ValidString(name) && utf8.RuneCountInString(name) > 1: // "a" and "A" may well be two classes
			return fmt.Errorf("line %d: labels %.40q and %.40q are nearly the same; spell each class one way", l.lines[i], other, name)
		}
		spellings[key] = name
	}
	return nil
}
