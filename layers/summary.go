package layers

import (
	"fmt"
	"strconv"
	"strings"
	"text/tabwriter"
)

// Summary returns a table of the layers, their output shapes and their numbers
// of weights.
func (m *Model) Summary() string {
	var text strings.Builder
	fmt.Fprintf(&text, "Model %q\n", m.Name)
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	rows := "Layer\tClass\tOutput shape\tWeights\n"
	for _, l := range m.Layers() {
		var shapes []string
		for _, shape := range m.LayerShapes(l) {
			shapes = append(shapes, shapeText(shape))
		}
		total, _ := countWeights(l)
		quoted := strconv.Quote(l.Common().Name)
		rows += fmt.Sprintf("%s\t%s\t%s\t%d\n", quoted[1:len(quoted)-1], Class(l), strings.Join(shapes, " "), total)
	}
	_, _ = table.Write([]byte(rows)) // a strings.Builder does not fail
	_ = table.Flush()
	total, trainable := countWeights(m)
	fmt.Fprintf(&text, "%d weights, of which %d are trainable\n", total, trainable)
	return text.String()
}

// LayerShapes returns the shapes of the results of a layer's first call.
func (m *Model) LayerShapes(l Layer) [][]int {
	for base, wrapper := range m.wrappers {
		if wrapper == l {
			return m.built.shapes[base]
		}
	}
	return m.built.shapes[l.Common()]
}

func countWeights(l Layer) (total, trainable int) {
	for _, v := range Variables(l) {
		if total += len(v.whole.Data); v.Trainable() {
			trainable += len(v.whole.Data)
		}
	}
	return total, trainable
}

// Trainable reports whether gradients change the variable.
func (v *Variable) Trainable() bool { return !v.Statistic && !v.whole.Frozen }

// shapeText prints a shape as "(28, ?, 1)".
func shapeText(shape []int) string {
	if shape == nil {
		return "(?)"
	}
	sizes := make([]string, len(shape))
	for i, n := range shape {
		if sizes[i] = strconv.Itoa(n); n == 0 {
			sizes[i] = "?"
		}
	}
	return "(" + strings.Join(sizes, ", ") + ")"
}
