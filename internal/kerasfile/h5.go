package kerasfile

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/go-qat/qat/internal/hdf5"
)

// An H5 is a parsed .h5 file.
type H5 struct {
	Root *hdf5.Group
	// Weights has a group for each layer. It is Root in a file of weights alone.
	Weights *hdf5.Group
	// Config and Training are the JSON of the model and of its loss and optimizer, or nil.
	Config, Training []byte
}

// ParseH5 parses a file, whose JSON must pass [CheckJSON].
func ParseH5(data []byte) (*H5, error) {
	root, err := hdf5.Parse(data)
	if err != nil {
		return nil, err
	}
	f := &H5{Root: root, Weights: cmp.Or(root.Group("model_weights"), root)}
	if f.Config, err = f.Text("model_config"); err != nil {
		return nil, err
	}
	if f.Training, err = f.Text("training_config"); err != nil {
		return nil, err
	}
	return f, errors.Join(CheckJSON(f.Config, len(data)), CheckJSON(f.Training, len(data)))
}

// Text returns an attribute of the file, or nil if it is absent.
func (f *H5) Text(name string) ([]byte, error) {
	if f.Root.Attr(name) == nil {
		return nil, nil
	}
	parts, err := f.Root.Attr(name).Strings()
	if err != nil {
		return nil, fmt.Errorf("attribute %s: %w", name, err)
	}
	return []byte(strings.Join(parts, "")), nil
}

// LayerWeights are the weights of one layer, each with its path in the layer's group.
type LayerWeights struct {
	Layer  string
	Paths  []string
	Arrays []*hdf5.Array
}

// NewH5 returns the root of a file with these documents as JSON, and these weights.
// The labels, such as "keras_version", go on both the root and the group of weights.
func NewH5(documents map[string]any, labels map[string]string, layers []LayerWeights) (*hdf5.Group, error) {
	root := new(hdf5.Group)
	for name, document := range documents {
		text, err := json.Marshal(document)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		root.SetAttr(name, hdf5.NewString(string(text)))
	}
	weights := root.MakeGroup("model_weights")
	for name, text := range labels {
		root.SetAttr(name, hdf5.NewString(text))
		weights.SetAttr(name, hdf5.NewString(text))
	}
	var layerNames []string
	for _, l := range layers {
		g := weights.MakeGroup(l.Layer)
		for i, a := range l.Arrays {
			g.SetDataset(l.Paths[i], a)
		}
		SetNames(g, "weight_names", l.Paths)
		layerNames = append(layerNames, l.Layer)
	}
	SetNames(weights, "layer_names", layerNames)
	return root, nil
}

// ShortName returns "kernel" for a weight's path such as "dense/kernel:0".
func ShortName(weight string) string { return strings.TrimSuffix(path.Base(weight), ":0") }

// Names returns a list attribute, which Keras splits when it is long.
func Names(g *hdf5.Group, attribute string) ([]string, error) {
	if g.Attr(attribute) != nil {
		return g.Attr(attribute).Strings()
	}
	var all []string
	for i := 0; ; i++ {
		a := g.Attr(fmt.Sprint(attribute, i))
		if a == nil {
			return all, nil
		}
		some, err := a.Strings()
		if err != nil {
			return nil, err
		}
		all = append(all, some...)
	}
}

// SetNames sets such an attribute.
func SetNames(g *hdf5.Group, attribute string, all []string) {
	const fit = 4000 // in one attribute
	if len(all) <= fit {
		g.SetAttr(attribute, hdf5.NewStrings(all))
		return
	}
	for i, some := range slices.Collect(slices.Chunk(all, fit)) {
		g.SetAttr(fmt.Sprint(attribute, i), hdf5.NewStrings(some))
	}
}
