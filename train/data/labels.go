package data

import (
	"fmt"
	"math"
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
	name     string // of the column
	distinct []string
	lines    []int // where each distinct cell first stands
	places   map[string]int32
	rows     []int32 // each row's place in distinct
}

// newLabelLists returns an empty list for each of the columns at places.
func newLabelLists(s *sheet, places []int) (lists []*labelList) {
	for i, place := range places {
		name := s.header.cell(place)
		if name == "" || len(places) == 1 {
			name = fieldName("y", i, len(places))
		}
		lists = append(lists, &labelList{name: name, places: map[string]int32{}})
	}
	return lists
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

// A rowLabels is a label column as numbers.
type rowLabels struct {
	name   string
	values []float32
	named  bool // the values are the numbers of classes that have names
}

// labelValues returns the number, or the class number, of each row of each list.
// The first list of names has the set's classes, and any other has its own.
func (o *opener) labelValues(lists []*labelList, path string, parser *numberParser) (all []rowLabels, err error) {
	for i, l := range lists {
		counts := make([]int, len(l.distinct))
		for _, place := range l.rows {
			counts[place]++
		}
		named := l.namedRows(counts)
		// Given classes may be numbers, or may only name the numbers in the file.
		lone := len(lists) == 1
		listed := lone && o.classes != nil && (o.Classes == nil || named > 0 || slices.Contains(o.classes, l.distinct[0]))
		// One word in a column of numbers is a slip, and is reported as such.
		isText := listed || named > 1 || named == len(l.rows)
		var numbers []float32
		switch {
		case !isText:
			numbers, err = l.numbers(parser)
			if err == nil && lone && o.classes != nil {
				err = l.checkClassNumbers(numbers, o.classes)
			}
		case slices.ContainsFunc(all, func(r rowLabels) bool { return r.named }):
			o.moreClasses[i], numbers, err = o.numberNames(l, counts, o.moreClasses[i], path)
			o.notef("the classes of the column %q are, from 0: %s", l.name, someOf(o.moreClasses[i]))
		default:
			o.classes, numbers, err = o.numberNames(l, counts, o.classes, path)
		}
		if err != nil {
			return nil, err
		}
		values := make([]float32, len(l.rows))
		for row, place := range l.rows {
			values[row] = numbers[place]
		}
		all = append(all, rowLabels{l.name, values, isText || lone && o.classes != nil})
	}
	return all, nil
}

// namedRows returns how many rows hold a name, given how many hold each distinct cell.
func (l *labelList) namedRows(counts []int) (n int) {
	for i, cell := range l.distinct {
		if isClassName(cell) {
			n += counts[i]
		}
	}
	return n
}

// numbers returns the value of each distinct cell.
func (l *labelList) numbers(parser *numberParser) (numbers []float32, err error) {
	numbers = make([]float32, len(l.distinct))
	for i, cell := range l.distinct {
		if numbers[i], err = parser.parse(cell, l.lines[i]); err != nil {
			return nil, fmt.Errorf("line %d, label: %w", l.lines[i], err)
		}
	}
	return numbers, nil
}

// checkClassNumbers refuses the number of a distinct cell that none of the classes has.
// A negative whole number may stand for no class.
func (l *labelList) checkClassNumbers(numbers []float32, classes []string) error {
	i := slices.IndexFunc(numbers, func(v float32) bool { return isFraction(v) || v >= float32(len(classes)) })
	if i < 0 {
		return nil
	}
	return fmt.Errorf("line %d: want one of the classes %s, or its number from 0, got %.40q",
		l.lines[i], someOf(classes), l.distinct[i])
}

func isFraction(v float32) bool { return float64(v) != math.Trunc(float64(v)) }

// numberNames returns the class number of each distinct cell. If there are no
// classes yet, it returns the cells in sorted order as the classes.
func (o *opener) numberNames(l *labelList, counts []int, classes []string, path string) ([]string, []float32, error) {
	if err := l.checkNames(counts); err != nil {
		return nil, nil, err
	}
	if classes == nil {
		classes = slices.Sorted(slices.Values(l.distinct))
		i := slices.Index(counts, 1)
		if i >= 0 {
			o.notef("%s: only line %d has the label %.40q, which counts as a class", path, l.lines[i], l.distinct[i])
		}
	}
	numbers, err := classNumbers(classes, l.distinct)
	return classes, numbers, err
}

// classNumbers returns the place in classes of each name.
func classNumbers(classes, names []string) ([]float32, error) {
	known, numbers := map[string]int{}, make([]float32, len(names))
	for number, name := range classes {
		known[norm.NFC.String(name)] = number // macOS decomposes the names of folders
	}
	for i, name := range names {
		number, ok := known[norm.NFC.String(name)]
		if !ok {
			return nil, fmt.Errorf("class %q is not among those of the training data, %s", name, someOf(classes))
		}
		numbers[i] = float32(number)
	}
	return numbers, nil
}

// checkNames refuses cells that would become a class of their own by accident,
// and so renumber the others.
func (l *labelList) checkNames(counts []int) error {
	spellings := map[string]string{}
	for i, name := range l.distinct {
		words := strings.FieldsFunc(norm.NFKC.String(name), func(c rune) bool {
			return unicode.IsSpace(c) || unicode.Is(unicode.C, c)
		})
		key := strings.ToLower(strings.TrimRight(strings.Join(words, " "), ".,;"))
		switch other, ok := spellings[key]; {
		case slices.Contains([]string{"", "NA", "N/A", "n/a", "#N/A", "NaN", "NULL"}, name):
			return fmt.Errorf("line %d: want a label, got %q; fill in or remove missing values", l.lines[i], name)
		case key == "total" && counts[i] == 1 && l.rows[len(l.rows)-1] == int32(i):
			return fmt.Errorf("line %d: want a sample, got a row of totals", l.lines[i])
		case ok && utf8.ValidString(name) && utf8.RuneCountInString(name) > 1: // "a" and "A" may well be two classes
			return fmt.Errorf("line %d: labels %.40q and %.40q are nearly the same; spell each class one way",
				l.lines[i], other, name)
		}
		spellings[key] = name
	}
	return nil
}
