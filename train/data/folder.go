package data

import (
	"cmp"
	"path/filepath"
	"slices"
)

// openFolder opens a folder of arrays, of images beside masks, of splits, or of classes.
func (o *opener) openFolder(dir string) (p parts, err error) {
	l, err := list(dir)
	if err != nil {
		return p, err
	}
	arrays := arrayFiles(l.files)
	for name := range arrays {
		field, _ := cutSplit(name)
		if roleOf(field).isInput() {
			return o.openArrayFolder(dir, arrays)
		}
	}
	table := o.Label != "" || o.Window > 0
	splits := l.splits(table)
	if !slices.ContainsFunc(splits[:], isTable) || slices.Contains(l.folders, filepath.Clean(o.Label)) {
		layout, err := o.findLayout(l)
		switch {
		case err != nil:
			return p, err
		case layout.masks != nil:
			return o.openMasked(layout)
		case len(layout.images) == 1 && splitOfFolder(layout.images[0]) == unsplit:
			o.noteUnused(l, layout.images)
			return o.open(layout.images[0])
		case layout.images != nil:
			o.noteUnused(l, layout.images)
			l.folders = slices.DeleteFunc(l.folders, func(name string) bool {
				return !slices.Contains(layout.images, l.path(name))
			})
		}
	}
	paths := l.splits(table)
	if paths == [splitCount]string{} {
		return o.openClasses(l)
	}
	var used []string
	p, err = openSplits(func(s split) (Source, error) {
		if paths[s] == "" {
			return nil, nil
		}
		used = append(used, paths[s])
		inner, err := o.open(paths[s])
		return cmp.Or(inner.train, inner.test, inner.validation), err
	})
	o.noteUnused(l, used)
	return p, err
}

func isTable(name string) bool { return hasExtension(name, []string{".csv", ".tsv", ".npz"}) }

// noteUnused names the folders of l that are not among the paths, and counts its loose images.
func (o *opener) noteUnused(l listing, paths []string) {
	unused := slices.DeleteFunc(slices.Clone(l.folders), func(name string) bool {
		return slices.Contains(paths, l.path(name))
	})
	if len(unused) > 0 {
		o.notef("%s: left out the folders %s", l.dir, someOf(unused))
	}
	for _, kind := range []*fileKind{imageFiles, soundFiles} {
		n := len(l.paths(kind.is))
		if n > 0 {
			o.notef("%s: left out %d %s that are in no folder", l.dir, n, kind.plural)
		}
	}
}

// splits returns the folders or files, such as train/ or test.csv, that each hold a split.
// Files beside folders count only if a table is wanted.
func (l listing) splits(table bool) (paths [splitCount]string) {
	onlySplits := !slices.ContainsFunc(l.folders, func(name string) bool {
		kind, s := kindOfFolder(name)
		return s == unsplit || kind == otherFolder
	})
	// Of train/ and train_extra/, the plainer name is the split.
	offer := func(name string, s split) {
		if s != unsplit && (paths[s] == "" || len(l.path(name)) < len(paths[s])) {
			paths[s] = l.path(name)
		}
	}
	for _, name := range l.folders {
		s := splitOfFolder(name)
		if s == unsplit {
			continue
		}
		// Beside "bus", a "train" that holds nothing but images is a class.
		inner, err := list(l.path(name))
		if err != nil || onlySplits || len(inner.folders)+len(arrayFiles(inner.files)) > 0 {
			offer(name, s)
		}
	}
	for _, name := range l.files {
		_, s := cutSplit(name)
		if (table || len(l.folders) == 0) && isTable(name) {
			offer(name, s)
		}
	}
	return paths
}
