package data

import (
	"fmt"
	"slices"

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
	for _, a := range arrays {
		bySplit[a.split] = append(bySplit[a.split], a)
	}
	isInput := func(a array) bool { return roleOf(a.field).isInput() }
	if len(bySplit[unsplit]) < len(arrays) && !slices.ContainsFunc(bySplit[unsplit], isInput) {
		// Arrays without a split, such as a mean, only describe the data. The exception is sample weights.
		if bySplit[training] != nil {
			bySplit[training] = append(bySplit[training], withRole(bySplit[unsplit], sampleWeights, someWeights)...)
		}
		bySplit[unsplit] = nil
	}
	isTested := func(a array) bool { return indexOf(arrayFields(bySplit[testSplit]), "", a.field) >= 0 }
	if bySplit[testSplit] != nil && !slices.ContainsFunc(bySplit[validation], isTested) {
		bySplit[validation] = nil // such as val_loss
	}
	return openSplits(func(s split) (Source, error) {
		if len(bySplit[s]) == 0 {
			return nil, nil
		}
		numbers := withRole(bySplit[s], recordingNumbers)
		c, err := o.chooseArrays(slices.DeleteFunc(slices.Clone(bySplit[s]), func(a array) bool {
			return roleOf(a.field) == recordingNumbers
		}))
		if err == nil && len(c.inputs) == 0 {
			err = fmt.Errorf("want inputs named x, or x_train and x_test, got only %s", arrayNames(arrays))
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		source, err := o.arrayTable(c)
		if err != nil || len(numbers) == 0 {
			return source, err
		}
		if numbers[0].Err != nil || numbers[0].rows() == 0 || len(numbers) > 1 {
			return nil, fmt.Errorf("%s: want one array with the number of each sample's recording", numbers[0].origin)
		}
		return groupedBy(source, o.arrayColumn(numbers[0]))
	})
}

func arrayFields(arrays []array) (fields []string) {
	for _, a := range arrays {
		fields = append(fields, a.field)
	}
	return fields
}

// arrayNames lists arrays for a message.
func arrayNames(arrays []array) string {
	var names []string
	for _, a := range arrays {
		names = append(names, a.Name)
	}
	return someOf(names)
}

func (o *opener) arrayTable(c choice) (Source, error) {
	var columns []column
	for _, a := range slices.Concat(c.inputs, c.targets, c.weights) {
		if a.Err != nil {
			return nil, fmt.Errorf("%s: %w", a.origin, a.Err)
		}
		if len(a.Shape) == 0 {
			return nil, fmt.Errorf("%s: want a row for each sample, got a single number", a.origin)
		}
		columns = append(columns, o.arrayColumn(a))
	}
	inputs, rest := columns[:len(c.inputs)], columns[len(c.inputs):]
	t, err := newTable(inputs, rest[:len(c.targets)])
	if err != nil {
		return nil, err
	}
	t.unordered = c.unordered
	if len(c.weights) == 0 {
		return t, nil
	}
	return weightedBy(t, rest[len(c.targets)])
}
