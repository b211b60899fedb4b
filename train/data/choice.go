package data

import (
	"cmp"
	"fmt"
	"slices"
)

// A choice is the arrays of one split that make its samples.
type choice struct {
	inputs, targets []array
	weights         []array // at most one
	unordered       bool    // the targets' order means nothing
}

func withRole(arrays []array, roles ...role) []array {
	return slices.DeleteFunc(slices.Clone(arrays), func(a array) bool {
		return !slices.Contains(roles, roleOf(a.field))
	})
}

func without(arrays, others []array) []array {
	return slices.DeleteFunc(slices.Clone(arrays), func(a array) bool { return slices.Contains(others, a) })
}

// chooseArrays picks the inputs, targets and weights among the arrays of one split.
func (o *opener) chooseArrays(arrays []array) (c choice, err error) {
	slices.SortFunc(arrays, func(a, b array) int {
		return cmp.Or(cmp.Compare(numberOf(a.field), numberOf(b.field)), cmp.Compare(a.field, b.field))
	})
	if c.targets, c.unordered, err = o.chooseTargets(arrays); err != nil {
		return c, err
	}
	rest := without(arrays, c.targets)
	c.inputs = chooseInputs(rest, c.targets)
	if len(c.inputs) == 0 {
		c.inputs = withRole(c.targets, numberedInput, namedInput) // an autoencoder's
	}
	if len(c.inputs) > 0 {
		c.weights, err = o.chooseWeights(rest, c.inputs[0].rows())
	}
	return c, cmp.Or(err, checkNumbers(withRole(c.inputs, numberedInput)))
}

// chooseTargets returns the arrays that Label names, or else those that are named
// after the outputs, or else those that have the usual names of targets.
func (o *opener) chooseTargets(arrays []array) (targets []array, unordered bool, err error) {
	numbered, named := withRole(arrays, numberedTarget), withRole(arrays, namedTarget)
	if o.Label != "" {
		targets, missing := labelArrays(arrays, o.Label)
		// A later split may have no labels at all.
		unlabelled := o.labelFound && len(targets)+len(numbered)+len(named) == 0
		if missing != nil && !unlabelled {
			return nil, false, fmt.Errorf("no array %q for the labels among %s", missing[0], arrayNames(arrays))
		}
		o.labelFound = true
		return targets, false, nil
	}
	candidates := withRole(arrays, numberedTarget, namedTarget, unknownRole, someWeights)
	if len(withRole(arrays, numberedInput, namedInput)) > 1 { // such as noisy_images and clean_images
		candidates = append(candidates, withRole(arrays, namedInput)...)
	}
	for _, name := range o.Outputs {
		// Of "image" and "y_image", the second is the target.
		for _, among := range [][]array{named, candidates} {
			i := indexOf(arrayFields(among), "y_", name)
			if i >= 0 {
				targets = append(targets, among[i])
				break
			}
		}
	}
	switch {
	case len(targets) > 0 && len(targets) == len(o.Outputs):
		return targets, false, nil
	case len(numbered) > 0:
		return numbered, false, checkNumbers(numbered)
	}
	return named, true, nil
}

// labelArrays returns the arrays that a list names, with or without their split, and the names that none has.
func labelArrays(arrays []array, list string) (found []array, missing []string) {
	fields := arrayFields(arrays)
	for _, name := range cutList(list) {
		i := indexOf(fields, "y_", name)
		field, _ := cutSplit(arraySuffix.ReplaceAllString(name, ""))
		if i < 0 && field != "" {
			i = indexOf(fields, "y_", field)
		}
		if i < 0 || name == "" {
			missing = append(missing, name)
		} else {
			found = append(found, arrays[i])
		}
	}
	return found, missing
}

// checkNumbers refuses sorted arrays that have the same place, as y1 and y_1 do.
func checkNumbers(arrays []array) error {
	for i := 1; i < len(arrays); i++ {
		if numberOf(arrays[i].field) == numberOf(arrays[i-1].field) {
			return fmt.Errorf("cannot tell the order of %s; number them x0, x1 and y0, y1", arrayNames(arrays[i-1:i+1]))
		}
	}
	return nil
}

// chooseInputs returns the numbered inputs, or else all the arrays that may be named after an input.
func chooseInputs(arrays, targets []array) []array {
	numbered := withRole(arrays, numberedInput)
	if len(numbered) > 0 {
		return numbered
	}
	inputs, others := withRole(arrays, namedInput), withRole(arrays, unknownRole)
	rows := 0
	known := slices.Concat(inputs, targets)
	if len(known) > 0 {
		rows = known[0].rows()
	} else {
		for _, a := range others {
			rows = max(rows, a.rows())
		}
	}
	return append(inputs, withRows(others, rows)...)
}

// withRows returns the readable arrays that have that many rows.
func withRows(arrays []array, rows int) []array {
	return slices.DeleteFunc(slices.Clone(arrays), func(a array) bool { return a.Err != nil || a.rows() != rows })
}

// chooseWeights returns a list of the array, if any, that weighs that many samples.
func (o *opener) chooseWeights(arrays []array, samples int) ([]array, error) {
	weights := withRole(arrays, sampleWeights)
	if len(weights) == 0 {
		weights = withRows(withRole(arrays, someWeights), samples)
		if len(weights) == 1 {
			o.notef("%s is taken for the weights of the samples", weights[0].origin)
		}
	}
	if len(weights) > 1 {
		return nil, fmt.Errorf("want one weight for each sample, got the arrays %s", arrayNames(weights))
	}
	return weights, nil
}
