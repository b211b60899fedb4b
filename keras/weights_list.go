package keras

import (
	"fmt"
	"slices"
	"strings"

	"github.com/go-qat/qat/internal/hdf5"
	"github.com/go-qat/qat/internal/kerasfile"
	"github.com/go-qat/qat/layers"
)

// listOrder returns a layer's weights in the order of an .h5 file: the trainable
// ones first.
func (f layout) listOrder(l layers.Layer) []*layers.Variable {
	var trainable, rest []*layers.Variable
	frozen := map[*layers.Variable]bool{}
	layers.Walk(l, func(l layers.Layer) {
		if l.Common().Frozen {
			for _, v := range layers.Variables(l) {
				frozen[v] = true
			}
		}
	})
	for _, v := range f.variables(l) {
		if v.Statistic || frozen[v] {
			rest = append(rest, v)
		} else {
			trainable = append(trainable, v)
		}
	}
	return append(trainable, rest...)
}

// A storedLayer is the weights of one layer in an .h5 file.
type storedLayer struct {
	names []string
	group *hdf5.Group
}

// matchList matches the layers with weights, by name if all are there and
// otherwise in order.
func (a *assignment) matchList(n *layers.Network, root *hdf5.Group) error {
	layerNames, err := kerasfile.Names(root, "layer_names")
	if err != nil {
		return fmt.Errorf("layer_names: %w", err)
	}
	var all []storedLayer
	byName := map[string]storedLayer{}
	for _, name := range layerNames {
		s := storedLayer{group: root.Group(name)}
		_, twice := byName[name]
		if twice {
			return fmt.Errorf("the weights of layer %q are listed twice", name)
		}
		if s.names, err = kerasfile.Names(s.group, "weight_names"); err != nil {
			return fmt.Errorf("weight_names of layer %q: %w", name, err)
		}
		byName[name] = s
		if len(s.names) > 0 {
			all = append(all, s)
		}
	}
	weightless := func(l layers.Layer) bool { return len(layers.Variables(l)) == 0 }
	weighted := slices.DeleteFunc(slices.Clone(a.layers(n)), weightless)
	absent := func(l layers.Layer) bool { return len(byName[l.Common().Name].names) == 0 }
	named := a.named && !slices.ContainsFunc(weighted, absent)
	if len(all) != len(weighted) {
		return fmt.Errorf("want weights for %d layers, got them for %d", len(weighted), len(all))
	}
	for i, l := range weighted {
		s := all[i]
		if named {
			s = byName[l.Common().Name]
		}
		variables := a.listOrder(l)
		if len(variables) != len(s.names) {
			return fmt.Errorf("layer %q: want %d weights, got %d", l.Common().Name, len(variables), len(s.names))
		}
		byOwner := orderByOwner(l, s.names)
		if byOwner != nil {
			variables = byOwner
		}
		if root.Attr(writerKey) == nil { // or else they are in the order of the Go layers
			if err := orderRegistered(l, variables, s); err != nil {
				return fmt.Errorf("layer %q: %w", l.Common().Name, err)
			}
		}
		for j, v := range variables {
			if err := a.add(l, v, s.group.Dataset(s.names[j])); err != nil {
				return err
			}
		}
	}
	return nil
}

// orderByOwner returns the variables of a nested model for names such as
// "conv/kernel:0", or nil if those do not tell. The order alone depends on
// what was trainable, which old files do not record for a model.
func orderByOwner(l layers.Layer, names []string) []*layers.Variable {
	_, nested := l.(*layers.Network)
	if !nested {
		return nil
	}
	waiting := map[string][]*layers.Variable{}
	layers.Walk(l, func(l layers.Layer) {
		for _, v := range l.Common().Variables() {
			key := l.Common().Name + "/" + v.Name
			waiting[key] = append(waiting[key], v)
		}
	})
	var order []*layers.Variable
	for _, name := range names {
		name = strings.Replace(strings.TrimSuffix(name, ":0"), "depthwise_kernel", "kernel", 1)
		found := false
		for more := true; more && !found; _, name, more = strings.Cut(name, "/") {
			for _, key := range []string{name, strings.Replace(name, "/kernel", "/depthwise_kernel", 1)} {
				if !found && len(waiting[key]) == 1 {
					order, found = append(order, waiting[key][0]), true
					delete(waiting, key)
				}
			}
		}
		if !found {
			return nil
		}
	}
	return order
}
