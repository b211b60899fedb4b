package quantizeml

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/go-qat/qat/internal/hdf5"
	"github.com/go-qat/qat/internal/kerasfile"
)

// write encodes f, in which dequantizers must be layers like any other.
func (f *savedModel) write(w io.Writer) error {
	list := func(names []string, keywords ...any) [][]any {
		return each(len(names), func(i int) []any { return append(reference(names[i]), keywords...) })
	}
	f.sort()
	for _, l := range f.Layers {
		class, inbound := l.Class, []any{}
		if l.isQuantized() || class == "Dequantizer" {
			class = custom + class
		}
		if l.Inputs != nil {
			inbound = append(inbound, list(l.Inputs, object{}))
		}
		l.Config["name"] = l.Name
		l.entry = object{"class_name": class, "name": l.Name, "config": l.Config, "inbound_nodes": inbound}
	}
	f.config = object{"name": f.Name, "input_layers": list(f.Inputs), "output_layers": list(f.Outputs)}
	return f.encode(w)
}

// sort puts the layers in the order by which Keras 2 matches their weights: those
// farthest from the outputs first, and equals as a depth-first search meets them.
func (f *savedModel) sort() {
	named, depth, met := map[string]*savedLayer{}, map[string]int{}, map[string]int{}
	for _, l := range slices.Backward(f.Layers) {
		named[l.Name] = l
		for _, name := range l.Inputs {
			depth[name] = max(depth[name], depth[l.Name]+1)
		}
	}
	var search func(names []string)
	search = func(names []string) {
		for _, name := range names {
			if met[name] == 0 {
				met[name] = len(met) + 1
				search(named[name].Inputs)
			}
		}
	}
	search(f.Outputs)
	slices.SortStableFunc(f.Layers, func(a, b *savedLayer) int {
		return cmp.Or(depth[b.Name]-depth[a.Name], met[a.Name]-met[b.Name])
	})
}

// encode writes the model's config, with the entries and the weights of its layers.
func (f *savedModel) encode(w io.Writer) error {
	var entries []object
	var weights []kerasfile.LayerWeights
	for _, l := range f.Layers {
		own := kerasfile.LayerWeights{Layer: l.Name}
		for i, weight := range l.Weights {
			owner := strings.ReplaceAll(l.Name, "/", "_")
			if l.weight(weight.Name) != weight { // a nested model has several of a name
				owner = fmt.Sprint(owner, i)
			}
			own.Paths = append(own.Paths, owner+"/"+weight.Name+":0")
			own.Arrays = append(own.Arrays, hdf5.NewNumbers(weight.Shape, weight.Values))
		}
		entries, weights = append(entries, l.entry), append(weights, own)
	}
	f.config["layers"] = entries
	documents := map[string]any{"model_config": object{"class_name": "Functional", "config": f.config}}
	root, err := kerasfile.NewH5(documents, map[string]string{"keras_version": "2.19.0", "backend": "tensorflow"}, weights)
	if err != nil {
		return err
	}
	return hdf5.Write(w, root)
}
