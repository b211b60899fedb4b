package data

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// A listing is the sorted contents of a folder, without hidden entries.
type listing struct {
	dir            string
	folders, files []string
}

func list(dir string) (listing, error) {
	l := listing{dir: dir}
	entries, err := os.ReadDir(dir)
	for _, e := range entries {
		name, mode := e.Name(), e.Type()
		if mode&fs.ModeSymlink != 0 {
			if info, err := os.Stat(l.path(name)); err == nil {
				mode = info.Mode().Type()
			} else {
				mode = 0 // a broken link to an image is reported when it is read
			}
		}
		switch {
		case strings.HasPrefix(name, ".") || name == "__MACOSX":
		case mode.IsDir():
			l.folders = append(l.folders, name)
		case mode.IsRegular():
			l.files = append(l.files, name)
		}
	}
	return l, err
}

func (l listing) path(name string) string { return filepath.Join(l.dir, name) }

// openFolder opens a folder of arrays, of splits, or of images.
func (o *opener) openFolder(dir string) (p parts, err error) {
	l, err := list(dir)
	if err != nil {
		return p, err
	}
	arrays := arrayFiles(l.files)
	for name := range arrays {
		if field, _ := cutSplit(name); roleOf(field).isInput() {
			return o.openArrayFolder(dir, arrays)
		}
	}
	paths := l.splits(o.Label != "" || o.Window > 0)
	if paths == [splitCount]string{} {
		p.train, err = o.openImages(l)
		return p, err
	}
	unused := l.folders
	p, err = openSplits(func(s split) (Source, error) {
		if paths[s] == "" {
			return nil, nil
		}
		unused = slices.DeleteFunc(unused, func(name string) bool { return l.path(name) == paths[s] })
		inner, err := o.open(paths[s])
		return cmp.Or(inner.train, inner.test, inner.validation), err
	})
	if len(unused) > 0 {
		o.notes = append(o.notes, fmt.Sprintf("%s: left out the folders %s", dir, someOf(unused)))
	}
	return p, err
}

// splits returns the folders or files, such as train/ or test.csv, that each hold a split.
// Files beside folders count only if a table is wanted.
func (l listing) splits(table bool) (paths [splitCount]string) {
	onlySplits := !slices.ContainsFunc(l.folders, func(name string) bool { return splitWords[strings.ToLower(name)] == unsplit })
	// Of train/ and train_extra/, the plainer name is the split.
	offer := func(name string) {
		if _, s := cutSplit(name); s != unsplit && (paths[s] == "" || len(l.path(name)) < len(paths[s])) {
			paths[s] = l.path(name)
		}
	}
	for _, name := range l.folders {
		if _, s := cutSplit(name); s == unsplit {
			continue
		}
		// Beside "bus", a "train" that holds nothing but images is a class.
		if inner, err := list(l.path(name)); err != nil || onlySplits || len(inner.folders)+len(arrayFiles(inner.files)) > 0 {
			offer(name)
		}
	}
	for _, name := range l.files {
		if (table || len(l.folders) == 0) && slices.Contains([]string{".csv", ".tsv", ".npz"}, strings.ToLower(filepath.Ext(name))) {
			offer(name)
		}
	}
	return paths
}

// openImages opens a folder with a subfolder for each class, or one of unlabelled images.
func (o *opener) openImages(l listing) (Source, error) {
	loose := l.images()
	var paths, classes []string // of each image in a subfolder
	for _, class := range l.folders {
		found, err := imagesUnder(l.path(class))
		if err != nil {
			return nil, err
		}
		paths = append(paths, found...)
		classes = append(classes, slices.Repeat([]string{class}, len(found))...)
		if len(found) == 0 && o.classes == nil {
			o.notes = append(o.notes, fmt.Sprintf("%s has no images, but counts as a class", l.path(class)))
		}
	}
	switch {
	case len(paths) == 0 && len(loose) == 0:
		return nil, fmt.Errorf("%s: no data here; want a subfolder of PNG, JPEG, BMP, GIF or WebP images for each class, or .npy or IDX files", l.dir)
	case len(paths) == 0:
		return o.newImages(loose, nil)
	case len(loose) > 0:
		o.notes = append(o.notes, fmt.Sprintf("%s: left out %d images that are in no class's folder", l.dir, len(loose)))
	}
	if o.classes == nil && len(l.folders) == 1 {
		o.notes = append(o.notes, fmt.Sprintf("%s has only one class, %q", l.dir, l.folders[0]))
	}
	if o.classes == nil {
		o.classes = l.folders // as in Keras, an empty folder keeps its number
	}
	labels, err := classNumbers(o.classes, classes)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", l.dir, err)
	}
	return o.newImages(paths, []column{labelColumn("y", l.dir, labels)})
}

// images returns the paths of the images directly in the folder.
func (l listing) images() (paths []string) {
	for _, name := range l.files {
		if isImage(name) {
			paths = append(paths, l.path(name))
		}
	}
	return paths
}

// imagesUnder returns the images at any depth in dir, in Keras's order: by the
// path of their folder, then by name. Like Keras, it follows no link to a folder.
func imagesUnder(dir string) ([]string, error) {
	var found []listing
	for pending := []string{dir}; len(pending) > 0; pending = pending[1:] {
		l, err := list(pending[0])
		if err != nil {
			return nil, err
		}
		found = append(found, l)
		for _, name := range l.folders {
			if info, err := os.Lstat(l.path(name)); err != nil || info.IsDir() {
				pending = append(pending, l.path(name))
			}
		}
	}
	slices.SortFunc(found, func(a, b listing) int {
		return strings.Compare(filepath.ToSlash(a.dir), filepath.ToSlash(b.dir))
	})
	var paths []string
	for _, l := range found {
		paths = append(paths, l.images()...)
	}
	return paths, nil
}
