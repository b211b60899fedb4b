package csource

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/shapes"
)

// A view says where in a C array each position of a shape lies.
type view struct {
	array   string
	offset  int
	strides []int
	lookup  map[int]*table // by axis, an array through which its positions pass
	flash   *cType         // of the elements, if the array is a flash_t
}

// A table is a constant array of positions.
type table struct {
	id string
	cType
	positions []int
}

func whole(array string, t *integer.Tensor) view {
	v := view{array: array}
	if t.Constant != nil {
		v.flash = new(codeType(t.Type))
	}
	for axis := range t.Shape {
		v.strides = append(v.strides, shapes.Size(t.Shape[axis+1:]))
	}
	return v
}

// A loop counts through one axis, or through several that end with it.
type loop struct{ axis, count int }

// loopsOver returns the fewest loops that visit each position of shape in all the views.
func loopsOver(shape []int, views []view) (loops []loop) {
	for axis, n := range shape {
		last := len(loops) - 1
		jumps := func(v view) bool { return !v.runsOn(loops[last].axis, axis, n) }
		switch {
		case n == 1:
		case last >= 0 && !slices.ContainsFunc(views, jumps):
			loops[last] = loop{axis, loops[last].count * n}
		default:
			loops = append(loops, loop{axis, n})
		}
	}
	return loops
}

// nest returns the lines of loops that visit each position of shape and store a
// value in the first view. Given the elements of the other views, body returns
// any declarations and then that value.
func nest(shape []int, views []view, body func(elements []string) []string) []string {
	var elements []string
	loops := loopsOver(shape, views)
	for _, v := range views {
		elements = append(elements, v.element(loops))
	}
	statements := body(elements[1:])
	last := len(statements) - 1
	statements[last] = fmt.Sprintf("%s = %s;", elements[0], statements[last])
	return within(loops, statements...)
}

// within returns the lines of loops around some statements.
func within(loops []loop, statements ...string) (lines []string) {
	indent := func(depth int) string { return strings.Repeat("    ", depth) }
	for depth, l := range loops {
		lines = append(lines, fmt.Sprintf("%sfor (int32_t i%d = 0; i%[2]d < %d; i%[2]d++) {",
			indent(depth), depth, l.count))
	}
	for _, s := range statements {
		lines = append(lines, indent(len(loops))+s)
	}
	for depth := range slices.Backward(loops) {
		lines = append(lines, indent(depth)+"}")
	}
	return lines
}

// runsOn reports whether two axes are contiguous: a step on the outer one equals n steps on the inner.
func (v view) runsOn(outer, inner, n int) bool {
	return v.strides[outer] == n*v.strides[inner] && v.lookup[outer] == nil && v.lookup[inner] == nil
}

func (v view) element(loops []loop) string {
	var terms []string
	if v.offset != 0 {
		terms = append(terms, fmt.Sprint(v.offset))
	}
	for depth, l := range loops {
		term := fmt.Sprint("i", depth)
		table := v.lookup[l.axis]
		if table != nil {
			term = "(int32_t)" + read(table.cType, at(table.id), term)
		}
		switch stride := v.strides[l.axis]; stride {
		case 0:
		case 1:
			terms = append(terms, term)
		default:
			terms = append(terms, fmt.Sprint(stride, " * ", term))
		}
	}
	index := cmp.Or(strings.ReplaceAll(strings.Join(terms, " + "), "+ -", "- "), "0")
	if v.flash != nil {
		return read(*v.flash, v.array, index)
	}
	return fmt.Sprintf("%s[%s]", v.array, index)
}
