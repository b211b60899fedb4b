package keras

import (
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/go-qat/qat/internal/kerasfile"
	"github.com/go-qat/qat/internal/naming"
	"github.com/go-qat/qat/layers"
)

// An .h5 file lists a custom layer's weights in the order that Python made them,
// which need not be the order in which its Go form uses them. So they are told
// apart by their shapes and their names, such as "block/down/kernel:0".

// isBuiltIn reports whether a layer has its weights in Keras's order.
func isBuiltIn(l layers.Layer) bool {
	return reflect.TypeOf(l).Elem().PkgPath() == reflect.TypeFor[layers.Base]().PkgPath()
}

// A holder is one of a registered layer's own weights, or one of its parts.
type holder struct {
	owner     layers.Layer
	title     string
	label     string // that the file may know a part by
	variables []*layers.Variable
}

// A fileWeight is a weight in the file.
type fileWeight struct {
	name   string
	shape  []int
	holder *holder
	folder []string // below the one that all the layer's weights are in
}

func leafOf(name string) string {
	return strings.TrimPrefix(kerasfile.ShortName(name), "depthwise_")
}

// orderRegistered rearranges the variables of each registered layer within l, so
// that they follow the file's names.
func orderRegistered(l layers.Layer, variables []*layers.Variable, s storedLayer) (err error) {
	layers.Walk(l, func(l layers.Layer) {
		if err == nil && !isBuiltIn(l) {
			err = orderByName(l, variables, s)
		}
	})
	return err
}

func orderByName(l layers.Layer, variables []*layers.Variable, s storedLayer) error {
	holders := holdersOf(l, variables)
	var places []int
	var weights []*fileWeight
	for i, v := range variables {
		if !slices.ContainsFunc(holders, func(h *holder) bool { return slices.Contains(h.variables, v) }) {
			continue
		}
		array := s.group.Dataset(s.names[i])
		if array == nil {
			return fmt.Errorf("its weight %q is missing from the file", s.names[i])
		}
		places, weights = append(places, i), append(weights, &fileWeight{name: s.names[i], shape: array.Shape})
	}
	if len(holders) < 2 {
		return nil
	}
	setFolders(weights)
	if err := place(weights, holders); err != nil {
		return err
	}
	for i, w := range weights {
		variables[places[i]], w.holder.variables = w.holder.variables[0], w.holder.variables[1:]
	}
	return nil
}

// holdersOf returns those of l, each with its variables in the given order.
func holdersOf(l layers.Layer, order []*layers.Variable) (holders []*holder) {
	for _, v := range l.Common().Variables() {
		holders = append(holders, &holder{owner: l, title: v.Name, variables: []*layers.Variable{v}})
	}
	for _, p := range l.Common().Parts() {
		own := layers.Variables(p.Layer)
		h := &holder{owner: p.Layer, title: p.Attribute}
		foreign := func(v *layers.Variable) bool { return !slices.Contains(own, v) }
		h.variables = slices.DeleteFunc(slices.Clone(order), foreign)

		// Keras numbers the layers that have no name, so such a name says nothing unless it was given.
		numbered := regexp.MustCompile("^" + regexp.QuoteMeta(naming.SnakeCase(layers.Class(p.Layer))) + `(_\d+)?$`)
		_, network := p.Layer.(*layers.Network)
		name := p.Layer.Common().Name
		if name != "" && (!network || !numbered.MatchString(name)) {
			h.label = name
		} else if !numbered.MatchString(p.Attribute) {
			h.label = p.Attribute
		}
		if len(own) > 0 && !slices.ContainsFunc(holders, func(other *holder) bool { return other.owner == p.Layer }) {
			holders = append(holders, h)
		}
	}
	return holders
}

func setFolders(weights []*fileWeight) {
	for _, w := range weights {
		steps := strings.Split(w.name, "/")
		w.folder = steps[:len(steps)-1]
	}
	differs := func(w *fileWeight) bool { return len(w.folder) == 0 || w.folder[0] != weights[0].folder[0] }
	for !slices.ContainsFunc(weights, differs) {
		for _, w := range weights {
			w.folder = w.folder[1:]
		}
	}
}

// place gives each weight a holder, beginning with those that fit only one.
func place(weights []*fileWeight, holders []*holder) error {
	for left := slices.Clone(weights); len(left) > 0; {
		i := slices.IndexFunc(left, func(w *fileWeight) bool { return len(w.candidates(weights, holders)) == 1 })
		if i < 0 {
			return left[0].unplaced(left[0].candidates(weights, holders))
		}
		left[i].holder = left[i].candidates(weights, holders)[0]
		left = slices.Delete(left, i, i+1)
	}
	return nil
}

// candidates returns the holders that have room for the weight, and whose names fit it best.
func (w *fileWeight) candidates(weights []*fileWeight, holders []*holder) (best []*holder) {
	var owner layers.Layer // of the others in its folder
	taken := map[*holder]int{}
	for _, other := range weights {
		if other.holder == nil {
			continue
		}
		if slices.Equal(other.folder, w.folder) {
			owner = other.holder.owner
		}
		if fits(other.shape, w.shape) {
			taken[other.holder]++
		}
	}
	top := 0
	for _, h := range holders {
		room, score := -taken[h], 0
		for _, v := range h.variables {
			if fits(w.shape, v.Shape) {
				room++
				if leafOf(v.Name) == leafOf(w.name) {
					score = 1
				}
			}
		}
		if h.label != "" && slices.Contains(w.folder, h.label) {
			score += 2
		}
		switch {
		case room <= 0, owner != nil && owner != h.owner:
		case score > top:
			best, top = []*holder{h}, score
		case score == top:
			best = append(best, h)
		}
	}
	return best
}

func (w *fileWeight) unplaced(candidates []*holder) error {
	if len(candidates) == 0 {
		return fmt.Errorf("it has no place for the weight %q of shape %v", w.name, w.shape)
	}
	var titles []string
	for _, h := range candidates {
		titles = append(titles, h.title)
	}
	return fmt.Errorf("the weight %q of shape %v could belong to any of %q: "+
		"use the file's names in Emit, for a layer by layers.Named", w.name, w.shape, titles)
}
