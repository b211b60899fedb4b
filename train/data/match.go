package data

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/go-qat/qat/internal/npy"
)

// Match returns s with exactly the given inputs, in their order. A wanted size
// of 0 is free, and takes the size in the data.
//
// Inputs are paired by name or, when the data calls them x0, x1 and so on, by
// position. The data may lack or add axes of size 1, and either side may be one
// flat row of the right size. Images from a folder are resized, and sound from
// WAV files is resampled, and padded or cut to its loudest part.
func Match(s Source, inputs []Field) (Source, error) {
	if len(inputs) == 1 {
		s = resize(s, inputs[0])
	}
	found, _ := s.Fields()
	m := matched{Source: s, order: pair(inputs, found)}
	if m.order == nil {
		return nil, fmt.Errorf("the model takes inputs %v, but the data has %v; "+
			"name the arrays after the inputs, or x0, x1 and so on", inputs, found)
	}
	for i, want := range inputs {
		got := found[m.order[i]]
		shape, ok := align(want.Shape, got.Shape)
		flat := len(got.Shape) == 1 || len(want.Shape) == 1
		if !ok && flat && got.Size() == want.Size() {
			shape, ok = want.Shape, true
		}
		if !ok {
			return nil, fmt.Errorf("input %q wants samples of shape %s, but %q in the data has %s%s",
				want.Name, npy.FormatShape(want.Shape), got.Name, npy.FormatShape(got.Shape), shapeHint(want, got.Shape))
		}
		want.Shape, want.SampleRate, want.FullScale = shape, cmp.Or(got.SampleRate, want.SampleRate), got.FullScale
		m.inputs = append(m.inputs, want)
	}
	return m, nil
}

// resize asks s for samples of the shape of want. Only files of images and sound can be resized.
func resize(s Source, want Field) Source {
	switch s := s.(type) {
	case images:
		return s.resized(want)
	case sounds:
		return s.resized(want)
	case matched:
		return s
	case scaled:
		// A source with a scale for each channel must keep its number of channels.
		n := len(s.scales)
		if n > 1 && (len(want.Shape) != 3 || want.channels() != n) {
			return s
		}
	}
	if v, ok := s.(view); ok {
		return v.over(resize(v.base(), want))
	}
	return s
}

// pairByName returns the place in found of each wanted field, or -1 where none
// has its name, alone or behind prefix.
func pairByName(wanted, found []Field, prefix string) (order []int) {
	for _, want := range wanted {
		i := indexOf(fieldNames(found), prefix, want.Name)
		if slices.Contains(order, i) {
			i = -1
		}
		order = append(order, i)
	}
	return order
}

// pair returns the place in found of each wanted input, or nil.
func pair(wanted, found []Field) []int {
	order := pairByName(wanted, found, "x_")
	if !slices.Contains(order, -1) {
		return order
	}
	if len(wanted) == 1 && len(found) == 1 {
		return []int{0}
	}
	order = nil
	for i, f := range found {
		if roleOf(f.Name) == numberedInput || len(wanted) == 1 && roleOf(f.Name) == namedInput {
			order = append(order, i)
		}
	}
	if len(order) != len(wanted) {
		return nil
	}
	return order
}

func fieldNames(fields []Field) []string {
	names := make([]string, len(fields))
	for i, f := range fields {
		names[i] = f.Name
	}
	return names
}

// align returns want with its free sizes filled in, if got is the same but for axes of size 1.
func align(want, got []int) ([]int, bool) {
	if len(want) == 0 {
		return nil, Field{Shape: got}.Size() == 1
	}
	size := want[0]
	switch {
	case len(got) > len(want) && got[0] == 1 && (size != 0 || got[len(got)-1] != 1):
		return align(want, got[1:])
	case len(got) > 0 && (size == got[0] || size == 0):
		size, got = got[0], got[1:]
	case size == 1:
	case len(got) > 0 && got[0] == 1:
		return align(want, got[1:])
	default:
		return nil, false
	}
	rest, ok := align(want[1:], got)
	return append([]int{size}, rest...), ok
}

func shapeHint(f Field, got []int) string {
	want := f.Shape
	fits := func(shape []int) bool {
		_, ok := align(want, shape)
		return ok
	}
	last := len(got) - 1
	switch {
	case last > 0 && !f.ChannelsFirst && fits(slices.Concat(got[1:], got[:1])):
		return "; channels must come last"
	case last > 0 && fits(slices.Concat(got[last:], got[:last])):
		return "; the model takes its channels first"
	case len(got) == 1 && len(want) > 1 && want[0] > 0 && got[0] == (Field{Shape: want[1:]}).Size():
		return fmt.Sprintf("; if each row of a CSV file is one time step, use a window of %d", want[0])
	}
	return ""
}

type matched struct {
	Source
	inputs []Field
	order  []int // the place of each input in Source
}

func (m matched) Fields() (inputs, targets []Field) {
	_, targets = m.Source.Fields()
	return m.inputs, targets
}

func (m matched) Read(indices []int, x, y [][]float32) error {
	if err := checkBuffers(m.inputs, len(indices), x); err != nil {
		return err
	}
	found, _ := m.Source.Fields()
	if len(found) == 1 {
		return m.Source.Read(indices, x, y)
	}
	return m.Source.Read(indices, rearrange(x, m.order, found, len(indices)), y)
}

func (m matched) base() Source { return m.Source }

func (m matched) over(base Source) Source { return matched{base, m.inputs, m.order} }

// rearrange returns room for n samples of each field, with buffers[i] at order[i].
func rearrange(buffers [][]float32, order []int, fields []Field, n int) [][]float32 {
	all := make([][]float32, len(fields))
	for place, f := range fields {
		i := slices.Index(order, place)
		if i >= 0 {
			all[place] = buffers[i]
		} else {
			all[place] = make([]float32, n*f.Size())
		}
	}
	return all
}
