package importer

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/go-qat/qat/internal/shapes"
)

// Options say how to read a float file.
type Options struct {
	// InputShapes has the shape of one sample for each input. It fixes the sizes that the file leaves open.
	InputShapes [][]int
	// Outputs, if not empty, names the tensors at which the model ends. What follows them is not read.
	Outputs []string
	// Constants fixes all elements of some inputs, by name. They are then no inputs, and have no InputShapes.
	Constants map[string]float64
}

// A ShapeError says that a model's inputs have sizes that only [Options.InputShapes] can give.
type ShapeError struct {
	// Names and Shapes describe the samples of every input. An open size is 0.
	Names  []string
	Shapes [][]int
}

func (e *ShapeError) Error() string {
	i := slices.IndexFunc(e.Shapes, isOpen)
	return fmt.Sprintf("input %q has samples of shape %v, in which 0 is open: give the input shape",
		e.Names[i], e.Shapes[i])
}

func isOpen(shape []int) bool { return slices.Contains(shape, 0) }

// Fix returns the shapes of the samples of a file's inputs, with the open sizes,
// which are 0, filled in.
func (o Options) Fix(names []string, stated [][]int) ([][]int, error) {
	switch {
	case len(o.InputShapes) == 0 && slices.ContainsFunc(stated, isOpen):
		return nil, &ShapeError{names, stated}
	case len(o.InputShapes) == 0:
		return stated, nil
	case len(o.InputShapes) != len(names):
		return nil, fmt.Errorf("want a shape for each of the inputs %q, got %d", names, len(o.InputShapes))
	}
	for i, given := range o.InputShapes {
		fits := func(stated, given int) bool { return given > 0 && (stated == 0 || stated == given) }
		if !slices.EqualFunc(stated[i], given, fits) {
			return nil, fmt.Errorf("input %q: want samples of shape %v, in which 0 is open, got %v",
				names[i], stated[i], given)
		}
	}
	return o.InputShapes, nil
}

// CheckConstants returns an error unless the Constants are among a file's inputs, and leave it one.
func (o Options) CheckConstants(inputs []string) error {
	for _, name := range slices.Sorted(maps.Keys(o.Constants)) {
		if !slices.Contains(inputs, name) {
			return fmt.Errorf("want to fix one of the inputs %q, got %q", inputs, name)
		}
	}
	if len(o.Constants) > 0 && len(o.Constants) == len(inputs) {
		return errors.New("want an input that is not fixed")
	}
	return nil
}

// Filled returns the constant for an input that is fixed at a number.
func Filled(shape []int, number float64, whole bool) (*Constant, error) {
	v := float32(number)
	switch {
	case shapes.Check(shape) != nil || shapes.Size(shape) > freeElements:
		return nil, fmt.Errorf("want at most %d elements to fix, got shape %s", freeElements, Text(shape))
	case !(math.Abs(number) <= math.MaxFloat32):
		return nil, fmt.Errorf("want a finite number, got %v", number)
	case whole && (number != math.Trunc(number) || float64(v) != number):
		return nil, fmt.Errorf("want a whole number that a float32 holds, got %v", number)
	}
	return &Constant{Shape: shape, Values: slices.Repeat([]float32{v}, shapes.Size(shape)), Whole: whole}, nil
}

// ScalarInput returns the error for an input that has no batch, and so is as a rule a setting.
func ScalarInput(name string) error {
	return fmt.Errorf("input %q is one number, and no batch of samples: give its value with --fix-input %s=NUMBER",
		name, name)
}

// A Link is what [Advise] needs of a node: the names of its tensors, and whether it is refused.
type Link struct {
	Inputs, Outputs []string
	Refused         bool
	// Measures says that it reads only the shape of its input.
	Measures bool
}

// Advise adds to a refusal the outputs that would end the model just before the
// refused nodes, if there are such. The links are in the order that they run.
func Advise(refusal error, links []Link, inputs, outputs []string) error {
	const (
		constant = iota
		input
		computed
		lost
	)
	const mostNames = 32
	kinds := map[string]int{}
	for _, name := range inputs {
		kinds[name] = input
	}
	var ends []string
	keep := func(names []string) {
		for _, name := range names {
			if kinds[name] == computed && len(ends) <= mostNames && !slices.Contains(ends, name) {
				ends = append(ends, name)
			}
		}
	}
	for _, link := range links {
		kind := constant
		for _, name := range link.Inputs {
			kind = max(kind, kinds[name])
		}
		switch {
		case link.Refused || kind == lost:
			keep(link.Inputs)
			kind = lost
		case link.Measures:
			kind = constant
		case kind == input:
			kind = computed
		}
		for _, name := range link.Outputs {
			if name != "" {
				kinds[name] = kind
			}
		}
	}
	keep(outputs)
	if len(ends) == 0 || len(ends) > mostNames {
		return refusal
	}
	return fmt.Errorf("%w; to end the model before that, give --outputs %q", refusal, strings.Join(ends, ","))
}
