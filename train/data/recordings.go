package data

import (
	"fmt"
	"slices"
	"sort"

	"github.com/go-qat/qat/internal/shapes"
)

// Recordings is [Match] for a model that keeps state. Each sample of the result is one
// step, and the model starts afresh at the first step of each recording.
//
//   - If the samples of s fit the inputs, they are the steps of one recording, in order,
//     or of those that [Grouped] has marked.
//   - If they have one more axis in front, each is a recording, with its steps on that axis.
//     The targets then have that axis too, or are for the last step.
//   - So it is if their first axis is a multiple of the inputs'. That axis is cut into the steps.
//
// The source may also have data for the states, which is not read.
func Recordings(s Source, inputs []Field) (Source, error) {
	s = withoutStates(s, inputs)
	steps, err := Match(s, inputs)
	if err == nil && InRecordings(steps) {
		return steps, nil
	}
	if err == nil {
		return grouped{Source: steps, starts: []int{0}}, nil
	}
	found, _ := s.Fields()
	for _, f := range found {
		if len(f.Shape) == 0 || InRecordings(s) {
			continue
		}
		for _, rows := range slices.Concat([]int{1}, inputs[0].Shape[:min(len(inputs[0].Shape), 1)]) {
			whole := recordingFields(inputs, f.Shape[0], rows)
			if !slices.ContainsFunc(whole, func(in Field) bool { return shapes.Alike(in.Shape, f.Shape) }) {
				continue
			}
			stacked, unfit := Match(s, whole)
			if unfit == nil {
				return unstack(stacked, inputs, f.Shape[0]/rows, rows)
			}
		}
	}
	return nil, fmt.Errorf("%w; a sample is one step, or a recording with a whole number of steps on its first axis", err)
}

// recordingFields returns the inputs for a recording of a length, of which each step takes so many rows.
// It returns nil if they have no such form.
func recordingFields(inputs []Field, length, rows int) (whole []Field) {
	for _, in := range inputs {
		row := in.Shape
		if rows != 1 {
			if len(row) == 0 || row[0] != rows || rows == 0 || length%rows != 0 {
				return nil
			}
			row = row[1:]
		}
		whole = append(whole, Field{Name: in.Name, Shape: append([]int{length}, row...)})
	}
	return whole
}

// withoutStates leaves out the inputs of s that are numbered beyond the wanted ones, if the
// shapes alone tell which those are.
func withoutStates(s Source, wanted []Field) Source {
	found, _ := s.Fields()
	if len(found) <= len(wanted) || pair(wanted, found) != nil {
		return s
	}
	m := matched{Source: s}
	for i, f := range found {
		if slices.ContainsFunc(wanted, func(want Field) bool { return shapes.Alike(want.Shape, f.Shape) }) {
			m.inputs, m.order = append(m.inputs, f), append(m.order, i)
		}
	}
	if len(m.inputs) != len(wanted) {
		return s
	}
	return m
}

// Grouped returns s as the steps of several recordings. A new one starts wherever
// a sample's number differs from that of the one before.
func Grouped(s Source, numbers []int) (Source, error) {
	if len(numbers) != s.Len() {
		return nil, fmt.Errorf("want a recording's number for each of %d samples, got %d", s.Len(), len(numbers))
	}
	g, seen := grouped{Source: s}, map[int]bool{}
	for i, number := range numbers {
		if i > 0 && number == numbers[i-1] {
			continue
		}
		if seen[number] {
			return nil, fmt.Errorf("want the steps of recording %d together, got more from sample %d on", number, i)
		}
		g.starts, seen[number] = append(g.starts, i), true
	}
	return g, nil
}

// groupedBy is Grouped for the numbers in a column of a file.
func groupedBy(s Source, c column) (Source, error) {
	values := make([]float32, c.rows*c.Size())
	err := c.read(shapes.Ramp(c.rows, 1), values)
	numbers := make([]int, len(values))
	for i, v := range values {
		numbers[i] = int(v)
		if err == nil && (isFraction(v) || max(v, -v) >= 1<<24) {
			err = fmt.Errorf("want whole numbers below %d for the recordings, got %v", 1<<24, v)
		}
	}
	if err == nil {
		s, err = Grouped(s, numbers)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", c.origin, err)
	}
	return s, nil
}

// A grouped source has the steps of recordings, one recording after another.
type grouped struct {
	Source
	starts []int
	// atEnds says that the targets hold only for the last step of each recording.
	atEnds bool
}

func (g grouped) base() Source { return g.Source }

func (g grouped) over(base Source) Source { return grouped{base, g.starts, g.atEnds} }

// A Timeline says where the samples of a source lie in their recordings.
type Timeline struct {
	// Steps has all the steps of the recordings, even those that a [Subset] has left out.
	Steps Source
	// Starts has the first step of each recording, and Places the step that each sample is.
	Starts, Places []int

	atEnds bool
}

// TimelineOf returns that of a source. One that is not marked as [Recordings] is a single recording.
func TimelineOf(s Source) Timeline {
	switch s := s.(type) {
	case grouped:
		return Timeline{s, s.starts, shapes.Ramp(s.Len(), 1), s.atEnds}
	case subset:
		t := TimelineOf(s.Source)
		if checkIndices(s.indices, len(t.Places)) == nil { // or else Read reports it
			all := t.Places
			t.Places = nil
			for _, index := range s.indices {
				t.Places = append(t.Places, all[index])
			}
			return t
		}
	case view:
		t := TimelineOf(s.base())
		t.Steps = s.over(t.Steps)
		return t
	}
	return Timeline{Steps: s, Starts: []int{0}, Places: shapes.Ramp(s.Len(), 1)}
}

// Recording returns the number of the recording that a step is in.
func (t Timeline) Recording(step int) int { return sort.SearchInts(t.Starts, step+1) - 1 }

// InRecordings reports whether the samples of s have been marked as steps, by [Recordings] or [Grouped].
func InRecordings(s Source) bool {
	for {
		_, marked := s.(grouped)
		v, ok := s.(view)
		if marked || !ok {
			return marked
		}
		s = v.base()
	}
}

// Labelled returns the samples of s that its targets hold for. Those are all, unless
// each recording has one target, which is for its last step.
func Labelled(s Source) Source {
	if !InRecordings(s) {
		return s
	}
	t := TimelineOf(s)
	if !t.atEnds {
		return s
	}
	var ends []int
	for i, step := range t.Places {
		if step+1 == t.Steps.Len() || t.Recording(step+1) != t.Recording(step) {
			ends = append(ends, i)
		}
	}
	return Subset(s, ends)
}

// Unlabelled returns s without its targets.
func Unlabelled(s Source) Source { return unlabelled{s} }

type unlabelled struct{ Source }

func (u unlabelled) Fields() (inputs, targets []Field) {
	inputs, _ = u.Source.Fields()
	return inputs, nil
}

func (u unlabelled) Read(indices []int, x, _ [][]float32) error {
	return u.Source.Read(indices, x, nil)
}

func (u unlabelled) base() Source { return u.Source }

func (u unlabelled) over(base Source) Source { return unlabelled{base} }
