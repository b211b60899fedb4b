package keras

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/go-qat/qat/internal/hdf5"
	"github.com/go-qat/qat/layers"
)

// An assignment collects the values of variables, to set all or none.
type assignment struct {
	values map[*layers.Variable][]float32
	layout
	named bool // the layers have the names that the file has
}

// isList reports whether weights are kept by the layers' names, as in an .h5 file,
// and not by their classes.
func isList(root *hdf5.Group) bool {
	return root.Attr("layer_names") != nil || root.Attr("layer_names0") != nil
}

func setWeights(n *layers.Network, root *hdf5.Group, f layout, named bool) error {
	a := &assignment{map[*layers.Variable][]float32{}, f, named}
	match := a.matchTree
	if isList(root) {
		match = a.matchList
	}
	if err := match(n, root); err != nil {
		return err
	}
	for v, values := range a.values {
		if err := v.SetValues(values); err != nil {
			return err
		}
	}
	return nil
}

func (a *assignment) add(l layers.Layer, v *layers.Variable, array *hdf5.Array) error {
	values, err := read(array, v.Shape)
	if err != nil {
		return fmt.Errorf("layer %q: weight %q: %w", l.Common().Name, v.Name, err)
	}
	a.values[v] = values
	return nil
}

func read(array *hdf5.Array, shape []int) ([]float32, error) {
	if array == nil {
		return nil, errors.New("it is missing from the file")
	}
	if !fits(array.Shape, shape) {
		return nil, fmt.Errorf("want shape %v, got %v", shape, array.Shape)
	}
	values, err := array.Float32s()
	i := slices.IndexFunc(values, func(x float32) bool { return !(math.Abs(float64(x)) <= math.MaxFloat32) })
	if i >= 0 {
		return nil, fmt.Errorf("want finite numbers, got %v", values[i])
	}
	return values, err
}

// fits reports whether a stored shape is the wanted one. Keras has moved axes of
// length 1 between versions, as in Conv1D's kernel.
func fits(stored, wanted []int) bool {
	squeeze := func(shape []int) []int {
		return slices.DeleteFunc(slices.Clone(shape), func(n int) bool { return n == 1 })
	}
	return slices.Equal(stored, wanted) || len(stored) != len(wanted) && slices.Equal(squeeze(stored), squeeze(wanted))
}

// groups calls visit for g and each group below it, with a slash after each step of its path.
func groups(g *hdf5.Group, visit func(prefix string, g *hdf5.Group)) {
	seen := map[*hdf5.Group]bool{}
	var walk func(prefix string, g *hdf5.Group)
	walk = func(prefix string, g *hdf5.Group) {
		if seen[g] {
			return
		}
		seen[g] = true
		visit(prefix, g)
		for name, child := range g.Groups {
			walk(prefix+strings.ReplaceAll(name, `\`, "/")+"/", child) // as Keras 2 joins paths on Windows
		}
	}
	walk("", g)
}

func datasets(root *hdf5.Group, visit func(path string, a *hdf5.Array)) {
	groups(root, func(prefix string, g *hdf5.Group) {
		for name, a := range g.Datasets {
			visit(prefix+name, a)
		}
	})
}

func countElements(g *hdf5.Group) (n int) {
	datasets(g, func(_ string, a *hdf5.Array) { n += a.Len() })
	return n
}
