package data

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/unicode/norm"
)

var (
	labelPattern  = regexp.MustCompile(`(?i)^(labels?|class|target)$`)
	weightPattern = regexp.MustCompile(`(?i)^sample[-_ ]?weights?$`)
	// bookkeepingPattern matches the names of columns that place a row and do not describe it.
	bookkeepingPattern = regexp.MustCompile(
		`(?i)^(id|index|unnamed: \d+|date|datetime|(time|time_?stamp)(_[mun]?s| ?[(\[].*)?)$`)
)

func sameHeading(a, b string) bool {
	return strings.EqualFold(norm.NFC.String(a), norm.NFC.String(strings.TrimSpace(b)))
}

// isLabel reports whether a cell is the name of a label column.
func (o *opener) isLabel(cell string) bool {
	if o.Label == "" {
		return labelPattern.MatchString(cell)
	}
	return slices.ContainsFunc(append(cutList(o.Label), o.Label), func(name string) bool {
		_, err := strconv.Atoi(name)
		return err != nil && filled(name) && sameHeading(cell, name)
	})
}

// name returns the heading of column i, or else its number.
func (s *sheet) name(i int) string {
	heading := s.header.cell(i)
	if heading != "" {
		return heading
	}
	return strconv.Itoa(i + 1)
}

// column returns the place of the column that has the given heading or number.
func (s *sheet) column(name string) (int, error) {
	for _, same := range []func(string) bool{
		func(cell string) bool { return cell == name },
		func(cell string) bool { return sameHeading(cell, name) },
	} {
		n := s.header.count(same)
		if n == 1 {
			return slices.IndexFunc(s.header.cells, same), nil
		} else if n > 1 {
			return 0, fmt.Errorf("%d columns are called %q; give the number of one", n, name)
		}
	}
	if n, err := strconv.Atoi(name); err == nil && 1 <= n && n <= s.width {
		return n - 1, nil
	}
	if s.header.cells == nil {
		return 0, fmt.Errorf("no column %q: the file has no header, so want a number from 1 to %d", name, s.width)
	}
	return 0, fmt.Errorf("no column %q among %s", name, someOf(s.header.cells))
}

// columns returns the places of the columns that have the given headings or numbers.
func (s *sheet) columns(names []string) (places []int, err error) {
	for _, name := range names {
		i, err := s.column(name)
		if err != nil {
			return nil, err
		}
		places = append(places, i)
	}
	return places, nil
}

// findLabels returns the places of the label columns that are asked for, or of one that is evident.
func (o *opener) findLabels(s *sheet) ([]int, error) {
	if o.Label != "" {
		o.labelFound = true
		if s.header.count(func(cell string) bool {
			return sameHeading(cell, o.Label)
		}) > 0 { // a heading may hold a comma
			return s.columns([]string{o.Label})
		}
		return s.columns(cutList(o.Label))
	}
	switch s.header.count(o.isLabel) {
	case 0:
		return nil, nil
	case 1:
		return []int{slices.IndexFunc(s.header.cells, o.isLabel)}, nil
	}
	return nil, fmt.Errorf("several columns may hold the labels; name one of %s", someOf(s.header.cells))
}

// findWeights returns the place of the column of sample weights, or -1. It is none of those taken.
func findWeights(s *sheet, taken []int) (int, error) {
	place := -1
	for i, heading := range s.header.cells {
		if !weightPattern.MatchString(heading) || slices.Contains(taken, i) {
			continue
		}
		if place >= 0 {
			return 0, fmt.Errorf("want one weight for each sample, got the columns %q and %q", s.name(place), heading)
		}
		place = i
	}
	return place, nil
}

// findFeatures returns the places of the columns that make a sample, and of that of its weight or -1.
func (o *opener) findFeatures(s *sheet, path string, labels []int) (places []int, weight int, err error) {
	if places, err = s.columns(o.Columns); err != nil {
		return nil, 0, err
	}
	if weight, err = findWeights(s, slices.Concat(labels, places)); err != nil {
		return nil, 0, err
	}
	var skipped []string
	for i := 0; i < s.width && len(o.Columns) == 0; i++ {
		has := func(f func(string) bool) bool {
			return slices.ContainsFunc(s.preview, func(row record) bool { return f(row.cell(i)) })
		}
		heading := s.header.cell(i)
		rowNumbers := i == 0 && heading == "" && s.header.cells != nil // as pandas and R write them
		isText := func(cell string) bool { return !missingPattern.MatchString(cell) }
		switch {
		case slices.Contains(labels, i), i == weight, heading == "" && !has(filled):
		case rowNumbers, bookkeepingPattern.MatchString(heading), !has(isNumeric) && has(isText):
			skipped = append(skipped, s.name(i))
		default:
			places = append(places, i)
		}
	}
	if len(places) == 0 {
		return nil, 0, fmt.Errorf("want columns of numbers beside the label, got only %s", someOf(skipped))
	}
	if len(skipped) > 0 {
		o.notef("%s: left out the columns %s, which hold text, times or row numbers", path, someOf(skipped))
	}
	places, err = o.inTrainingOrder(s, places)
	return places, weight, err
}

// inTrainingOrder puts the columns of a test file in the order of the first file.
func (o *opener) inTrainingOrder(s *sheet, places []int) ([]int, error) {
	names := make([]string, len(places))
	byName := map[string]int{}
	for i, place := range places {
		names[i] = strings.ToLower(s.header.cell(place))
		byName[names[i]] = place
	}
	if o.csvColumns == nil {
		o.csvColumns = names
		for i := 0; i < len(places) && s.header.cells != nil; i++ {
			o.headings = append(o.headings, s.name(places[i]))
		}
	}
	unnamed := !slices.ContainsFunc(names, filled) || !slices.ContainsFunc(o.csvColumns, filled)
	if slices.Equal(names, o.csvColumns) || unnamed && len(names) == len(o.csvColumns) {
		return places, nil
	}
	var ordered []int
	for _, name := range o.csvColumns {
		place, ok := byName[name]
		if !ok {
			return nil, fmt.Errorf("want the columns of the training data, %s, got %s",
				someOf(o.csvColumns), someOf(names))
		}
		delete(byName, name)
		ordered = append(ordered, place)
	}
	return ordered, nil
}
