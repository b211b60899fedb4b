package qmlfile

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/go-qat/qat/internal/hdf5"
)

// Write encodes f, in which dequantizers must be layers like any other.
func (f *File) Write(w io.Writer) error {
	ends := func(names []string, extra ...any) (list []any) {
		for _, name := range names {
			list = append(list, append([]any{name, 0, 0}, extra...))
		}
		return list
	}
	f.sort()
	var entries []any
	for _, l := range f.Layers {
		class, inbound := l.Class, []any{}
		if l.IsQuantized() || class == "Dequantizer" {
			class = custom + class
		}
		if l.Inputs != nil {
			inbound = append(inbound, ends(l.Inputs, struct{}{}))
		}
		l.Config["name"] = l.Name
		entries = append(entries, map[string]any{"class_name": class, "name": l.Name, "config": l.Config, "inbound_nodes": inbound})
	}
	config, err := encode(map[string]any{"name": f.Name, "layers": entries, "input_layers": ends(f.Inputs), "output_layers": ends(f.Outputs)})
	if err != nil {
		return err
	}
	root := new(hdf5.Group)
	root.SetAttr("model_config", hdf5.NewString(string(config)))
	weights := root.MakeGroup("model_weights")
	for _, g := range []*hdf5.Group{root, weights} {
		g.SetAttr("keras_version", hdf5.NewString("2.19.0"))
		g.SetAttr("backend", hdf5.NewString("tensorflow"))
	}
	f.store(weights)
	return hdf5.Write(w, root)
}

// sort puts the layers in the order of Keras 2, which matches weights by it:
// those farthest from the outputs first, and then as a search from there meets them.
func (f *File) sort() {
	named, depth, met := map[string]*Layer{}, map[string]int{}, map[string]int{}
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
	slices.SortStableFunc(f.Layers, func(a, b *Layer) int { return cmp.Or(depth[b.Name]-depth[a.Name], met[a.Name]-met[b.Name]) })
}

func encode(config map[string]any) ([]byte, error) {
	return json.Marshal(map[string]any{"class_name": "Functional", "config": config})
}

// store puts the weights in g as Keras 2 does.
func (f *File) store(g *hdf5.Group) {
	var layers []string
	for _, l := range f.Layers {
		var names []string
		own := g.MakeGroup(l.Name)
		for i, w := range l.Weights {
			owner := strings.ReplaceAll(l.Name, "/", "_")
			if l.Weight(w.Name) != w { // in a nested model
				owner = fmt.Sprint(owner, i)
			}
			names = append(names, owner+"/"+w.Name+":0")
			own.SetDataset(names[i], hdf5.NewNumbers(w.Shape, w.Values))
		}
		own.SetAttr("weight_names", hdf5.NewStrings(names))
		layers = append(layers, l.Name)
	}
	g.SetAttr("layer_names", hdf5.NewStrings(layers))
}
