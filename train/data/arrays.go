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

func newArray(stored *npy.Stored, name, origin string) array {
	field, split := cutSplit(name)
	return array{stored, origin, field, split}
}

func (a array) rows() int {
	if len(a.Shape) == 0 {
		return 0
	}
	return a.Shape[0]
}

// openNumPy lists the arrays of an .npz or .npy file.
func (o *opener) openNumPy(path string) ([]array, error) {
	f, size, err := o.openFile(path)
	if err != nil {
		return nil, err
	}
	stored, err := npy.Open(f, size)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	arrays := make([]array, len(stored))
	for i, s := range stored {
		if s.Name == "arr_2" {
			return nil, fmt.Errorf("%s: the arrays have no names; save them as in numpy.savez(file, x_train=..., y_train=...)", path)
		}
		arrays[i] = newArray(s, s.Name, path)
		if s.Name != "" {
			arrays[i].origin = fmt.Sprintf("%s: array %q", path, s.Name)
		}
	}
	return arrays, nil
}

// fromArrays sorts arrays into splits, inputs and targets by their names.
func (o *opener) fromArrays(path string, arrays []array) (train, test Source, err error) {
	var bySplit [splitCount][]array
	var names []string
	for _, a := range arrays {
		bySplit[a.split] = append(bySplit[a.split], a)
		names = append(names, a.Name)
	}
	isInput := func(a array) bool { return roleOf(a.field) == numberedInput || roleOf(a.field) == namedInput }
	if len(bySplit[unsplit]) < len(arrays) && !slices.ContainsFunc(bySplit[unsplit], isInput) {
		bySplit[unsplit] = nil // notes on the splits, such as a mean
	}
	trainSplit, testSplit := chooseSplits(func(s split) bool { return len(bySplit[s]) > 0 })
	var sources [2]Source
	for i, s := range []split{trainSplit, testSplit} {
		if s < 0 {
			continue
		}
		inputs, targets := o.chooseArrays(bySplit[s])
		if len(inputs) == 0 {
			return nil, nil, fmt.Errorf("%s: want inputs named x, or x_train and x_test, got only %q", path, names)
		}
		if sources[i], err = o.arrayTable(inputs, targets); err != nil {
			return nil, nil, err
		}
	}
	if sources[0] == nil && sources[1] == nil {
		return nil, nil, fmt.Errorf("%s holds no arrays", path)
	}
	return sources[0], sources[1], nil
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
	for _, name := range o.Outputs {
		if i := slices.IndexFunc(arrays, func(a array) bool { return sameName(a.field, name) }); i >= 0 {
			targets = append(targets, arrays[i])
		}
	}
	if len(targets) == 0 || len(targets) < len(o.Outputs) {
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
		columns = append(columns, o.storedColumn(a))
	}
	return newTable(columns[:len(inputs)], columns[len(inputs):])
}
