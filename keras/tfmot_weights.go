package keras

import (
	"cmp"
	"errors"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/go-qat/qat/internal/hdf5"
	"github.com/go-qat/qat/internal/kerasfile"
	"github.com/go-qat/qat/internal/naming"
)

// weightOrder is the order in which the layers that TFMOT wraps create weights.
var weightOrder = strings.Fields("depthwise_kernel pointwise_kernel kernel bias gamma beta moving_mean moving_variance")

// weightsByName returns a layer's weights in an .h5 file by their short names, and their list.
func weightsByName(g *hdf5.Group) (map[string]*hdf5.Array, []string, error) {
	all, err := kerasfile.Names(g, "weight_names")
	arrays := map[string]*hdf5.Array{}
	for _, name := range all {
		arrays[kerasfile.ShortName(name)] = g.Dataset(name)
	}
	return arrays, all, err
}

// tfmotRanges returns a wrapper's weights by their short names, and leaves in the
// file only those of the layer inside. Where the file has no names, stems gives
// those of its ranges in their order, and the first kernels of them
// belong to kernels.
func (d *decoder) tfmotRanges(class, name string, stems []string, kernels int) (map[string]*hdf5.Array, error) {
	if !isList(d.weights) {
		g := d.nextGroup(class)
		own := numberedArrays(g.Group("vars"))
		if class == "QuantizeLayer" && len(own) == 3 { // its counter comes last
			g.SetDataset("vars/0", own[2])
			g.SetDataset("vars/1", own[0])
			g.SetDataset("vars/2", own[1])
		}
		return unwrapTree(g, stems, kernels)
	}
	g := d.weights.Group(name)
	arrays, all, err := weightsByName(g)
	if err != nil || len(all) == 0 {
		return nil, cmp.Or(err, errors.New("want its ranges under its name"))
	}
	rank := func(name string) int { return slices.Index(weightOrder, kerasfile.ShortName(name)) }
	all = slices.DeleteFunc(all, func(name string) bool { return rank(name) < 0 })
	slices.SortFunc(all, func(a, b string) int { return rank(a) - rank(b) })
	kerasfile.SetNames(g, "weight_names", all)
	return arrays, nil
}

// nextGroup returns the weights of the next layer of a class in a .keras file.
func (d *decoder) nextGroup(class string) *hdf5.Group {
	if d.waiting[class] == nil {
		byCounter := map[int]*hdf5.Group{}
		groups(d.weights, func(prefix string, g *hdf5.Group) {
			rest, ok := strings.CutPrefix(path.Base(prefix), naming.SnakeCase(class))
			if counter, err := strconv.Atoi(cmp.Or(strings.TrimPrefix(rest, "_"), "0")); ok && err == nil {
				byCounter[counter] = g
			}
		})
		for _, counter := range sortedKeys(byCounter) {
			d.waiting[class] = append(d.waiting[class], byCounter[counter])
		}
	}
	if len(d.waiting[class]) == 0 {
		return nil
	}
	g := d.waiting[class][0]
	d.waiting[class] = d.waiting[class][1:]
	return g
}

func numberedArrays(g *hdf5.Group) (all []*hdf5.Array) {
	for g.Dataset(strconv.Itoa(len(all))) != nil {
		all = append(all, g.Dataset(strconv.Itoa(len(all))))
	}
	return all
}

// unwrapTree takes the ranges out of a wrapper's group. Its own weights end in
// the kernels, a counter of steps and the ranges; the layer's others are below it.
func unwrapTree(g *hdf5.Group, stems []string, kernels int) (map[string]*hdf5.Array, error) {
	own, inner, ranges := numberedArrays(g.Group("vars")), numberedArrays(g.Group("layer/vars")), map[string]*hdf5.Array{}
	first := len(own) - 2*len(stems)
	if g == nil || first < kernels+min(len(stems), 1) {
		return nil, errors.New("its weights and ranges are missing from the file")
	}
	for i, stem := range stems {
		ranges[stem+"_min"], ranges[stem+"_max"] = own[first+2*i], own[first+2*i+1]
	}
	*g = hdf5.Group{}
	for i, a := range slices.Concat(own[max(first-1-kernels, 0):][:kernels], inner) {
		g.SetDataset("vars/"+strconv.Itoa(i), a)
	}
	return ranges, nil
}
