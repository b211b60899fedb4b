package main

import (
	"fmt"
	"slices"

	"github.com/go-qat/qat/train/data"
)

// savedClasses returns the names of the classes that the model was saved with, or nil.
func (m *model) savedClasses() []string {
	if m.layers == nil || len(m.layers.Classes) != m.classes() {
		return nil
	}
	return m.layers.Classes
}

// open opens the data. If its classes are all among the saved ones, they keep their numbers there.
func (f *dataFlags) open(saved []string) (*data.Set, error) {
	set, err := data.Open(f.path, f.options)
	if err != nil || f.options.Classes != nil || set.Classes == nil || slices.Equal(set.Classes, saved) {
		return set, err
	}
	if slices.ContainsFunc(set.Classes, func(name string) bool { return !slices.Contains(saved, name) }) {
		return set, nil
	}
	if err := set.Close(); err != nil {
		return nil, err
	}
	renumbered := f.options
	renumbered.Classes = saved
	return data.Open(f.path, renumbered)
}

// nameClasses gives the outputs the names of --classes, or else the data's, or else the model's own.
func (j *job) nameClasses() error {
	m, names := j.model, j.data.options.Classes
	switch {
	case names != nil && len(names) != m.classes():
		return fmt.Errorf("--classes: the model has %d classes, and %d are named", m.classes(), len(names))
	case names != nil:
	case len(j.data.raw.Classes) == m.classes():
		names = j.data.raw.Classes
	case !j.unrelated: // so the labels are not those of a new task
		names = m.savedClasses()
	}
	j.outputs.classes = names
	if m.layers != nil {
		m.layers.Classes = names
	}
	return nil
}
