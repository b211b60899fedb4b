package data

import (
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

// list follows links, but for those that lead back up to dir.
func list(dir string) (listing, error) {
	l := listing{dir: dir}
	entries, err := os.ReadDir(dir)
	for _, e := range entries {
		name, mode := e.Name(), e.Type()
		if strings.HasPrefix(name, ".") || name == "__MACOSX" {
			continue
		}
		if mode&fs.ModeSymlink != 0 {
			switch info, err := os.Stat(l.path(name)); {
			case err != nil && filepath.Ext(name) == "": // it may have been a class
				return l, fmt.Errorf("a link is broken: %w", err)
			case err != nil:
				mode = 0 // a broken link to an image is reported when it is read
			case info.IsDir() && encloses(info, dir):
				continue
			default:
				mode = info.Mode().Type()
			}
		}
		if mode.IsDir() {
			l.folders = append(l.folders, name)
		} else if mode.IsRegular() {
			l.files = append(l.files, name)
		}
	}
	return l, err
}

// encloses reports whether path is the folder, or leads through it.
func encloses(folder fs.FileInfo, path string) bool {
	path, err := filepath.Abs(path)
	for previous := ""; err == nil && path != previous; previous, path = path, filepath.Dir(path) {
		if info, err := os.Stat(path); err == nil && os.SameFile(info, folder) {
			return true
		}
	}
	return false
}

func isFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

func (l listing) path(name string) string { return filepath.Join(l.dir, name) }

// paths returns those of the wanted files directly in the folder.
func (l listing) paths(wanted func(path string) bool) (paths []string) {
	for _, name := range l.files {
		if wanted(l.path(name)) {
			paths = append(paths, l.path(name))
		}
	}
	return paths
}

func imagesUnder(dir string, except ...string) ([]string, error) {
	return filesUnder(dir, isImage, except...)
}

// filesUnder returns the wanted files at any depth in dir, in Keras's order: by the path of
// their folder, then by name. It enters a folder once, however many links lead to it,
// and does not enter those in except.
func filesUnder(dir string, wanted func(path string) bool, except ...string) ([]string, error) {
	entered := map[string]bool{}
	enter := func(path string) (first bool, err error) {
		if path, err = filepath.Abs(path); err == nil {
			path, err = filepath.EvalSymlinks(path)
		}
		first, entered[path] = !entered[path], true
		return first, err
	}
	for _, path := range except {
		if _, err := enter(path); err != nil {
			return nil, err
		}
	}
	var found []listing
	for pending := []string{dir}; len(pending) > 0; pending = pending[1:] {
		if first, err := enter(pending[0]); err != nil {
			return nil, err
		} else if !first {
			continue
		}
		l, err := list(pending[0])
		if err != nil {
			return nil, err
		}
		found = append(found, l)
		for _, name := range l.folders {
			pending = append(pending, l.path(name))
		}
	}
	slices.SortFunc(found, func(a, b listing) int {
		return strings.Compare(filepath.ToSlash(a.dir), filepath.ToSlash(b.dir))
	})
	var paths []string
	for _, l := range found {
		paths = append(paths, l.paths(wanted)...)
	}
	return paths, nil
}

func isSameFolder(a, b string) bool {
	first, err := os.Stat(a)
	if err != nil {
		return false
	}
	second, err := os.Stat(b)
	return err == nil && os.SameFile(first, second)
}
