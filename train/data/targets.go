package data

import (
	"fmt"
	"slices"
)

// MatchTargets returns s with one target for each of a model's outputs, in their
// order and under their names. A source with no targets comes back as it is.
//
// Targets are paired with outputs by name, or else by position. Arrays have a
// position only if they are called y0, y1 and so on, or listed in [Options.Label].
// Targets of one number each are joined, in order, for an output that has several.
// Masks from a folder are brought to the height and width of their output. Other
// targets keep their shapes, which are not checked.
func MatchTargets(s Source, outputs []Field) (Source, error) {
	_, found := s.Fields()
	if len(found) == 0 {
		return s, nil
	}
	if len(outputs) == 1 {
		s = resizeMasks(s, outputs[0])
	}
	order := pairByName(outputs, found, "y_")
	if !slices.Contains(order, -1) {
		return matchedTargets{s, slices.Clone(outputs), order}, nil
	}
	wanted, got := someOf(fieldNames(outputs)), someOf(fieldNames(found))
	const fix = "list them as the label in the outputs' order, or name them after the outputs, or y0, y1 and so on"
	switch {
	case len(found) > 1 && len(outputs) == 1 && unordered(s):
		return nil, fmt.Errorf("want labels for the one output, got %s; "+
			"name the right array as the label, or list its parts in order", got)
	case len(found) > 1 && unordered(s):
		return nil, fmt.Errorf("cannot tell which of the labels %s is for which of the outputs %s; %s",
			got, wanted, fix)
	case canJoin(found, outputs):
		return joinedTargets{s, slices.Clone(outputs)}, nil
	case len(found) != len(outputs):
		return nil, fmt.Errorf("want labels for %d outputs, %v, got %d: %v", len(outputs), outputs, len(found), found)
	}
	for i, place := range order {
		if place >= 0 && place != i && roleOf(found[place].Name) != numberedTarget {
			return nil, fmt.Errorf("the labels %s are not in the order of the outputs %s; %s", got, wanted, fix)
		}
		order[i] = i
	}
	return matchedTargets{s, slices.Clone(outputs), order}, nil
}

// resizeMasks asks s for masks that fit an output. Only folders of images can resize theirs.
func resizeMasks(s Source, output Field) Source {
	switch s := s.(type) {
	case images:
		s.output = output
		return s.withInput(s.inputs[0])
	case view:
		return s.over(resizeMasks(s.base(), output))
	}
	return s
}

// unordered reports whether the order of the targets of s means nothing.
func unordered(s Source) bool {
	switch s := s.(type) {
	case *table:
		return s.unordered
	case matchedTargets, joinedTargets:
		return false
	case view:
		return unordered(s.base())
	}
	return false
}

type matchedTargets struct {
	Source
	outputs []Field
	order   []int // the place in Source of each output's target
}

func (m matchedTargets) Fields() (inputs, targets []Field) {
	inputs, found := m.Source.Fields()
	targets = make([]Field, len(m.outputs))
	for i, out := range m.outputs {
		shape := found[m.order[i]].Shape
		// Class numbers lack the output's axis of channels.
		targets[i] = Field{
			Name:          out.Name,
			Shape:         shape,
			ChannelsFirst: out.ChannelsFirst && len(shape) == len(out.Shape),
		}
	}
	return inputs, targets
}

func (m matchedTargets) Read(indices []int, x, y [][]float32) error {
	if y == nil {
		return m.Source.Read(indices, x, nil)
	}
	_, targets := m.Fields()
	if err := checkBuffers(targets, len(indices), y); err != nil {
		return err
	}
	_, found := m.Source.Fields()
	return m.Source.Read(indices, x, rearrange(y, m.order, found, len(indices)))
}

func (m matchedTargets) base() Source { return m.Source }

func (m matchedTargets) over(base Source) Source { return matchedTargets{base, m.outputs, m.order} }

// canJoin reports whether targets of one number each make up fewer outputs.
func canJoin(targets, outputs []Field) bool {
	size := 0
	for _, out := range outputs {
		size += out.Size()
	}
	return len(targets) > len(outputs) && len(targets) == size && !slices.ContainsFunc(targets, func(f Field) bool {
		return f.Size() != 1
	})
}

// joinedTargets has a target of Source for each number of each output.
type joinedTargets struct {
	Source
	outputs []Field
}

func (j joinedTargets) Fields() (inputs, targets []Field) {
	inputs, _ = j.Source.Fields()
	return inputs, j.outputs
}

func (j joinedTargets) Read(indices []int, x, y [][]float32) error {
	if y == nil {
		return j.Source.Read(indices, x, nil)
	}
	if err := checkBuffers(j.outputs, len(indices), y); err != nil {
		return err
	}
	_, found := j.Source.Fields()
	columns := Buffers(found, len(indices))
	if err := j.Source.Read(indices, x, columns); err != nil {
		return err
	}
	for i, out := range j.outputs {
		size := out.Size()
		for c, values := range columns[:size] {
			for row, v := range values {
				y[i][row*size+c] = v
			}
		}
		columns = columns[size:]
	}
	return nil
}

func (j joinedTargets) base() Source { return j.Source }

func (j joinedTargets) over(base Source) Source { return joinedTargets{base, j.outputs} }
