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
// Masks from a folder are brought to the height and width of their output. Other
// targets keep their shapes, which are not checked.
func MatchTargets(s Source, outputs []Field) (Source, error) {
	_, found := s.Fields()
	if len(found) == 0 {
		return s, nil
	}
	order := pairByName(outputs, found)
	if slices.Contains(order, -1) {
		if len(found) != len(outputs) {
			return nil, fmt.Errorf("want labels for %d outputs, %s, got %d: %s", len(outputs), namesOf(outputs), len(found), namesOf(found))
		}
		if len(found) > 1 && unordered(s) {
			return nil, fmt.Errorf("cannot tell which of the labels %s is for which of the outputs %s; "+
				"list them in the outputs' order as the label, or name them after the outputs, or y0, y1 and so on", namesOf(found), namesOf(outputs))
		}
		for i := range order {
			order[i] = i
		}
	}
	return matchedTargets{s, slices.Clone(outputs), order}, nil
}

func namesOf(fields []Field) string {
	names := make([]string, len(fields))
	for i, f := range fields {
		names[i] = f.Name
	}
	return someOf(names)
}

// unordered reports whether the order of the targets of s means nothing.
func unordered(s Source) bool {
	switch s := s.(type) {
	case *table:
		return s.unordered
	case matchedTargets:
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
		targets[i] = Field{Name: out.Name, Shape: shape, ChannelsFirst: out.ChannelsFirst && len(shape) == len(out.Shape)}
	}
	return inputs, targets
}

func (m matchedTargets) Read(indices []int, x, y [][]float32) error {
	if y == nil {
		return m.Source.Read(indices, x, nil)
	}
	if len(y) != len(m.outputs) {
		return fmt.Errorf("want a buffer for each of %d targets, got %d", len(m.outputs), len(y))
	}
	_, found := m.Source.Fields()
	return m.Source.Read(indices, x, rearrange(y, m.order, found, len(indices)))
}

func (m matchedTargets) base() Source { return m.Source }

func (m matchedTargets) over(base Source) Source { return matchedTargets{base, m.outputs, m.order} }
