package data

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/go-qat/qat/internal/npy"
)

// An array is a stored array with what its name says.
type array struct {
	*npy.Stored
	origin string
	field  string // the name without its split
	split  split
}

func newArray(stored *npy.Stored, origin string) array {
	field, split := cutSplit(stored.Name)
	return array{stored, origin, field, split}
}

func (a array) rows() int {
	if len(a.Shape) == 0 {
		return 0
	}
	return a.Shape[0]
}

// fromArrays sorts arrays into splits, inputs and targets by their names.
func (o *opener) fromArrays(path string, arrays []array) (parts, error) {
	if len(arrays) == 0 {
		return parts{}, fmt.Errorf("%s holds no arrays", path)
	}
	var bySplit [splitCount][]array
	var names []string
	for _, a := range arrays {
		bySplit[a.split] = append(bySplit[a.split], a)
		names = append(names, a.Name)
	}
	isInput := func(a array) bool { return roleOf(a.field).isInput() }
	if len(bySplit[unsplit]) < len(arrays) && !slices.ContainsFunc(bySplit[unsplit], isInput) {
		bySplit[unsplit] = nil // notes on the splits, such as a mean
	}
	isTested := func(a array) bool {
		return slices.ContainsFunc(bySplit[testSplit], func(b array) bool { return strings.EqualFold(a.field, b.field) })
	}
	if bySplit[testSplit] != nil && !slices.ContainsFunc(bySplit[validation], isTested) {
		bySplit[validation] = nil // such as val_loss
	}
	return openSplits(func(s split) (Source, error) {
		if len(bySplit[s]) == 0 {
			return nil, nil
		}
		inputs, targets := o.chooseArrays(bySplit[s])
		if len(inputs) == 0 {
			return nil, fmt.Errorf("%s: want inputs named x, or x_train and x_test, got only %s", path, someOf(names))
		}
		return o.arrayTable(inputs, targets)
	})
}

// chooseArrays picks the inputs and targets among the arrays of one split.
func (o *opener) chooseArrays(arrays []array) (inputs, targets []array) {
	// Shorter names first, so that x2 comes before x10.
	slices.SortFunc(arrays, func(a, b array) int {
		return cmp.Or(cmp.Compare(len(a.field), len(b.field)), strings.Compare(a.field, b.field))
	})
	withRole := func(r role) []array {
		return slices.DeleteFunc(slices.Clone(arrays), func(a array) bool { return roleOf(a.field) != r })
	}
	outputs := o.Outputs
	if o.Label != "" {
		outputs = []string{o.Label}
	}
	for _, name := range outputs {
		if i := slices.IndexFunc(arrays, func(a array) bool { return sameName(a.field, name) }); i >= 0 {
			targets = append(targets, arrays[i])
		}
	}
	if len(targets) == 0 || len(targets) < len(outputs) {
		if targets = withRole(numberedTarget); len(targets) == 0 {
			targets = withRole(namedTarget)
		}
	}
	if inputs = withRole(numberedInput); len(inputs) > 0 {
		return inputs, targets
	}
	// Any other array with a row for each sample may be named after an input.
	inputs = withRole(namedInput)
	others := withRole(unknownRole)
	rows := 0
	if known := slices.Concat(inputs, targets); len(known) > 0 {
		rows = known[0].rows()
	} else {
		for _, a := range others {
			rows = max(rows, a.rows())
		}
	}
	for _, a := range others {
		if a.Err == nil && a.rows() == rows && !slices.Contains(targets, a) {
			inputs = append(inputs, a)
		}
	}
	return inputs, targets
}

func (o *opener) arrayTable(inputs, targets []array) (Source, error) {
	var columns []column
	for _, a := range slices.Concat(inputs, targets) {
		if a.Err != nil {
			return nil, fmt.Errorf("%s: %w", a.origin, a.Err)
		}
		if len(a.Shape) == 0 {
			return nil, fmt.Errorf("%s: want a row for each sample, got a single number", a.origin)
		}
		columns = append(columns, o.arrayColumn(a))
	}
	t, err := newTable(columns[:len(inputs)], columns[len(inputs):])
	if err != nil {
		return nil, err
	}
	t.(*table).unordered = slices.ContainsFunc(targets, func(a array) bool { return roleOf(a.field) != numberedTarget })
	return t, nil
}
