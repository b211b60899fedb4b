package hdf5

import "strings"

// A Group is a directory of named groups and arrays. The zero value is empty.
type Group struct {
	Attrs    map[string]*Array
	Groups   map[string]*Group
	Datasets map[string]*Array
}

func names(path string) []string {
	return strings.FieldsFunc(path, func(r rune) bool { return r == '/' })
}

// split parts a path after its last slash.
func split(path string) (group, name string) {
	i := strings.LastIndexByte(path, '/') + 1
	return path[:i], path[i:]
}

// Group returns the group at a slash-separated path below g, or nil.
// Like the other look-ups, it may be called on a nil group.
func (g *Group) Group(path string) *Group {
	for _, name := range names(path) {
		if g != nil {
			g = g.Groups[name]
		}
	}
	return g
}

// Dataset returns the dataset at a slash-separated path below g, or nil.
func (g *Group) Dataset(path string) *Array {
	group, name := split(path)
	g = g.Group(group)
	if g == nil {
		return nil
	}
	return g.Datasets[name]
}

// Attr returns an attribute of g, or nil.
func (g *Group) Attr(name string) *Array {
	if g == nil {
		return nil
	}
	return g.Attrs[name]
}

// MakeGroup returns the group at a path below g, creating what is missing.
func (g *Group) MakeGroup(path string) *Group {
	for _, name := range names(path) {
		if g.Groups[name] == nil {
			set(&g.Groups, name, new(Group))
		}
		g = g.Groups[name]
	}
	return g
}

// SetDataset puts a at a path below g, creating the groups on the way.
func (g *Group) SetDataset(path string, a *Array) {
	group, name := split(path)
	set(&g.MakeGroup(group).Datasets, name, a)
}

// SetAttr sets an attribute of g.
func (g *Group) SetAttr(name string, a *Array) { set(&g.Attrs, name, a) }

func set[V any](m *map[string]V, name string, v V) {
	if *m == nil {
		*m = map[string]V{}
	}
	(*m)[name] = v
}
