package layers

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/go-qat/qat/internal/display"
)

// Summary returns a table of the layers, their output shapes and their numbers
// of weights.
func (m *Model) Summary() string {
	table, weights := m.summary()
	return fmt.Sprintf("Model %q\n%v%s\n", m.Name, table, weights)
}

// HTML returns the summary as a table, which is how a notebook shows a model.
func (m *Model) HTML() string {
	table, weights := m.summary()
	return table.HTML(fmt.Sprintf("Model %q: %s", m.Name, weights))
}

func (m *Model) summary() (table display.Table, weights string) {
	table = display.Table{{"Layer", "Class", "Output shape", "Weights"}}
	floats := m.network.Layers
	for i, l := range m.Layers() {
		var shapes []string
		for _, shape := range m.LayerShapes(floats[i]) {
			shapes = append(shapes, shapeText(shape))
		}
		total, _ := countWeights(l)
		table = append(table, []string{l.Common().Name, Class(l), strings.Join(shapes, " "), strconv.Itoa(total)})
	}
	total, trainable := countWeights(m)
	return table, fmt.Sprintf("%d weights, of which %d are trainable", total, trainable)
}

// LayerShapes returns the shapes of the results of a layer's first call.
func (m *Model) LayerShapes(l Layer) [][]int {
	if shapes, ok := m.built.shapes[l.Common()]; ok {
		return shapes
	}
	for base, wrapper := range m.wrappers {
		if wrapper == l {
			return m.built.shapes[base]
		}
	}
	return nil
}

func countWeights(l Layer) (total, trainable int) {
	for _, v := range Variables(l) {
		total += len(v.whole.Data)
		if v.Trainable() {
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
		sizes[i] = strconv.Itoa(n)
		if n == 0 {
			sizes[i] = "?"
		}
	}
	return "(" + strings.Join(sizes, ", ") + ")"
}
