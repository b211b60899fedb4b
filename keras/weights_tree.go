package keras

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/go-qat/qat/internal/hdf5"
	"github.com/go-qat/qat/internal/naming"
	"github.com/go-qat/qat/layers"
)

// walkTree visits each variable with its path in a .weights.h5 file, where it goes by its index.
func (f layout) walkTree(root layers.Layer, visit func(path string, l layers.Layer, v *layers.Variable)) {
	f.walkFolders(root, func(folder string, l layers.Layer) {
		if _, ok := l.(*layers.Parameter); ok {
			folder = path.Join(folder, parameterFolder)
		}
		counts := map[string]int{}
		for _, v := range l.Common().Variables() {
			vars := path.Join(folder, path.Dir(v.Name), "vars")
			visit(path.Join(vars, strconv.Itoa(counts[vars])), l, v)
			counts[vars]++
		}
	})
}

// walkFolders visits each layer with its folder in such a file, where it goes by its class and a counter.
func (f layout) walkFolders(root layers.Layer, visit func(folder string, l layers.Layer)) {
	seen := map[layers.Layer]bool{}
	var walk func(prefix string, l layers.Layer)
	walk = func(prefix string, l layers.Layer) {
		if seen[l] {
			return
		}
		seen[l] = true
		visit(prefix, l)
		counts := map[string]int{}
		for _, p := range f.parts(l) {
			place := p.Attribute
			_, network := l.(*layers.Network)
			if network {
				if isOperation(f.class(p.Layer)) {
					continue
				}
				stem := naming.SnakeCase(f.class(p.Layer))
				place += "/" + stem
				if counts[stem] > 0 {
					place += "_" + strconv.Itoa(counts[stem])
				}
				counts[stem]++
			}
			walk(path.Join(prefix, place), p.Layer)
		}
	}
	walk("", root)
}

// treePath evens out which attributes are private, in which versions of Keras differ.
func treePath(name string) string {
	name = strings.ReplaceAll("/"+name, "/_layer_checkpoint_dependencies/", "/layers/")
	return strings.ReplaceAll(name, "/_", "/")[1:]
}

func (a *assignment) matchTree(n *layers.Network, root *hdf5.Group) (err error) {
	arrays := map[string]*hdf5.Array{}
	datasets(root, func(name string, array *hdf5.Array) {
		name = treePath(name)
		if strings.HasPrefix(name, "layers/") {
			arrays[name] = array
		}
	})
	if len(arrays) == 0 && len(layers.Variables(n)) > 0 {
		return errors.New("want the weights of a Keras model, " +
			"got an HDF5 file with neither layer_names nor a group of layers")
	}
	arrays = renumber(arrays)
	var paths []string
	a.walkTree(n, func(path string, _ layers.Layer, _ *layers.Variable) { paths = append(paths, path) })
	wanted := map[string]string{}
	for ranked, path := range renumber(identity(paths)) {
		wanted[path] = ranked
	}
	a.walkTree(n, func(path string, l layers.Layer, v *layers.Variable) {
		if err == nil {
			err = a.add(l, v, arrays[wanted[path]])
			delete(arrays, wanted[path])
		}
	})
	for _, name := range sortedKeys(arrays) {
		if err == nil && !strings.Contains(name, "generator/") { // the state of random layers
			return fmt.Errorf("no layer of the model has a place for the weight %s", name)
		}
	}
	return err
}

func identity(paths []string) map[string]string {
	all := map[string]string{}
	for _, p := range paths {
		all[p] = p
	}
	return all
}

// renumber replaces the counter of each layer in the keys by its rank among
// those of its class. Keras 2.13 counts in twos.
func renumber[T any](byPath map[string]T) map[string]T {
	split := func(layer string) (stem string, counter int) {
		i := strings.LastIndex(layer, "_")
		if n, err := strconv.Atoi(layer[i+1:]); i > 0 && err == nil {
			return layer[:i], n
		}
		return layer, 0
	}
	counters := map[string][]int{}
	for p := range byPath {
		steps := strings.Split(p, "/")
		for i := 1; i < len(steps); i++ {
			if steps[i-1] == "layers" {
				stem, counter := split(steps[i])
				key := strings.Join(steps[:i], "/") + "/" + stem
				counters[key] = append(counters[key], counter)
			}
		}
	}
	for key, all := range counters {
		slices.Sort(all)
		counters[key] = slices.Compact(all)
	}
	ranked := map[string]T{}
	for p, item := range byPath {
		steps := strings.Split(p, "/")
		for i := len(steps) - 1; i > 0; i-- {
			if steps[i-1] == "layers" {
				stem, counter := split(steps[i])
				rank, _ := slices.BinarySearch(counters[strings.Join(steps[:i], "/")+"/"+stem], counter)
				steps[i] = fmt.Sprintf("%s_%d", stem, rank)
			}
		}
		ranked[strings.Join(steps, "/")] = item
	}
	return ranked
}

func (f layout) weightTree(n *layers.Network) *hdf5.Group {
	root := new(hdf5.Group)
	root.MakeGroup("vars").SetAttr("name", hdf5.NewString(kerasName(n)))
	f.walkTree(n, func(path string, _ layers.Layer, v *layers.Variable) {
		root.SetDataset(path, hdf5.NewNumbers(v.Shape, v.Values()))
	})
	return root
}
