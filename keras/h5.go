package keras

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/go-qat/qat/convert/quantizeml"
	"github.com/go-qat/qat/internal/hdf5"
	"github.com/go-qat/qat/internal/kerasfile"
	"github.com/go-qat/qat/layers"
)

func parseH5(data []byte) (*contents, error) {
	f, err := kerasfile.ParseH5(data)
	if err != nil {
		return nil, err
	}
	texts := map[string][]byte{}
	for _, name := range []string{"quantization", "history", "keras_version", writerKey} {
		if texts[name], err = f.Text(name); err != nil {
			return nil, err
		}
	}
	c := &contents{
		config: f.Config, training: f.Training, weights: f.Weights, iterations: iterations(f.Root),
		quantization: texts["quantization"], history: texts["history"],
		version: string(texts["keras_version"]), ours: string(texts[writerKey]) == writer,
	}
	if !quantizeml.Recognize(f.Config) {
		return c, nil
	}
	float, widths, err := quantizeml.Float(data)
	if err != nil {
		return nil, err
	}
	if f, err = kerasfile.ParseH5(float); err != nil {
		return nil, err
	}
	c.config, c.weights, c.origin, c.widths = f.Config, f.Weights, data, &widths
	return c, nil
}

// listed returns a layer's weights in the order of an .h5 file: the trainable
// ones first.
func (f layout) listed(l layers.Layer) []*layers.Variable {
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

// A stored is the weights of one layer in an .h5 file.
type stored struct {
	layer string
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
	var all []stored
	byName := map[string]stored{}
	for _, name := range layerNames {
		s := stored{layer: name, group: root.Group(name)}
		if _, twice := byName[name]; twice {
			return fmt.Errorf("the weights of layer %q are listed twice", name)
		}
		if s.names, err = kerasfile.Names(s.group, "weight_names"); err != nil {
			return fmt.Errorf("weight_names of layer %q: %w", name, err)
		}
		if byName[name] = s; len(s.names) > 0 {
			all = append(all, s)
		}
	}
	weighted := slices.DeleteFunc(slices.Clone(a.layers(n)), func(l layers.Layer) bool { return len(layers.Variables(l)) == 0 })
	named := a.named && !slices.ContainsFunc(weighted, func(l layers.Layer) bool { return len(byName[l.Common().Name].names) == 0 })
	if len(all) != len(weighted) {
		return fmt.Errorf("want weights for %d layers, got them for %d", len(weighted), len(all))
	}
	for i, l := range weighted {
		s := all[i]
		if named {
			s = byName[l.Common().Name]
		}
		variables := a.listed(l)
		if len(variables) != len(s.names) {
			return fmt.Errorf("layer %q: want %d weights, got %d", l.Common().Name, len(variables), len(s.names))
		}
		if byOwner := orderByOwner(l, s.names); byOwner != nil {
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
	if _, nested := l.(*layers.Network); !nested {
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

func writeH5(w io.Writer, m *layers.Model, s standIns) error {
	config, err := encodeModel(m, s, true)
	if err != nil {
		return err
	}
	documents := map[string]any{"model_config": config}
	if compiled := encodeCompiled(m.Compiled); compiled != nil {
		compiled["optimizer_config"], compiled["metrics"], compiled["weighted_metrics"] = compiled["optimizer"], nil, nil
		delete(compiled, "optimizer")
		documents["training_config"] = compiled
	}
	if m.Quantization() != nil {
		documents["quantization"] = encodeQuantization(m)
	}
	if m.History != nil {
		documents["history"] = m.History
	}
	var weights []kerasfile.LayerWeights
	for _, l := range s.layout().layers(m.Network()) {
		own := kerasfile.LayerWeights{Layer: kerasName(l)}
		for i, v := range s.layout().listed(l) {
			own.Paths = append(own.Paths, fmt.Sprintf("%d_%s", i, strings.ReplaceAll(v.Name, "/", "_")))
			own.Arrays = append(own.Arrays, hdf5.NewNumbers(v.Shape, v.Values()))
		}
		weights = append(weights, own)
	}
	root, err := kerasfile.NewH5(documents, map[string]string{"keras_version": writtenVersion, writerKey: writer}, weights)
	if err != nil {
		return err
	}
	root.Group("model_weights").SetAttr("name", hdf5.NewString(kerasName(m.Network())))
	return hdf5.Write(w, root)
}
