package data

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/go-qat/qat/internal/npy"
)

// arraySuffix is what follows the array's name in the name of an .npy or IDX file.
var arraySuffix = regexp.MustCompile(`(?i)(\.npy|([-_.]idx\d*([-_.]\w+?)?|[-_.]ubyte)(\.gz)?)$`)

// openArrayFile opens an .npz file, or a file of one array together with its labels.
func (o *opener) openArrayFile(path string) (parts, error) {
	arrays, err := o.readArrays(path)
	if err != nil {
		return parts{}, err
	}
	if len(arrays) != 1 || arrays[0].Name != "" {
		return o.fromArrays(path, arrays)
	}
	labelPaths := []string{o.Label}
	if o.Label == "" || o.separate {
		labelPaths = labelsBeside(path)
	} else {
		if _, err := os.Stat(o.Label); err != nil {
			labelPaths = cutList(o.Label)
		}
		o.Label, o.labelFound = "", true // the files belong to this part alone
	}
	c := choice{inputs: arrays}
	if c.targets, err = o.readEach(labelPaths); err != nil {
		return parts{}, fmt.Errorf("labels of %s: %w", path, err)
	}
	for i := range c.targets {
		c.targets[i].field = fieldName("y", i, len(c.targets))
	}
	weights, err := o.readEach(weightsBeside(path))
	if err == nil {
		c.weights, err = o.chooseWeights(weights, arrays[0].rows())
	}
	if err != nil {
		return parts{}, fmt.Errorf("weights of %s: %w", path, err)
	}
	source, err := o.arrayTable(c)
	return parts{train: source}, err
}

// readEach returns the one array in each file, under the file's name.
func (o *opener) readEach(paths []string) (all []array, err error) {
	for _, path := range paths {
		arrays, err := o.readArrays(path)
		if err != nil {
			return nil, err
		}
		if len(arrays) != 1 {
			return nil, fmt.Errorf("%s: want one array, got %d", path, len(arrays))
		}
		arrays[0].Name = arraySuffix.ReplaceAllString(filepath.Base(path), "")
		all = append(all, newArray(arrays[0].Stored, path))
	}
	return all, nil
}

var (
	loneX      = regexp.MustCompile(`(^|[-_]|train|test|val)[xX]([-_.]|train|test|val)`)
	labelWords = strings.NewReplacer("images", "labels", "features", "labels", "data", "labels", "idx3", "idx1")
	xToY       = strings.NewReplacer("x", "y", "X", "Y")
)

// labelsBeside returns the file, if any, that is named like path but for labels.
func labelsBeside(path string) []string {
	name := filepath.Base(path)
	return firstBeside(path,
		labelWords.Replace(name), loneX.ReplaceAllStringFunc(name, xToY.Replace), loneX.ReplaceAllString(name, "${1}y$2"))
}

// weightsBeside returns the file, if any, that is named like path but for weights.
func weightsBeside(path string) []string {
	var names []string
	for _, word := range []string{"sample_weight", "sample_weights", "w"} {
		names = append(names, loneX.ReplaceAllString(filepath.Base(path), "${1}"+word+"$2"))
	}
	return firstBeside(path, names...)
}

// firstBeside returns a list of the first other file in path's folder that has one of the names.
func firstBeside(path string, names ...string) []string {
	dir, own := filepath.Split(path)
	for _, name := range names {
		if _, err := os.Stat(dir + name); err == nil && name != own {
			return []string{dir + name}
		}
	}
	return nil
}

// arrayFiles returns the .npy and IDX files among names, by the name of their array.
func arrayFiles(names []string) map[string]string {
	files := map[string]string{}
	for _, name := range slices.Backward(names) { // so that a file wins over its own .gz
		if arraySuffix.MatchString(name) {
			files[arraySuffix.ReplaceAllString(name, "")] = name
		}
	}
	return files
}

// openArrayFolder opens files as if they were the arrays of one .npz file.
func (o *opener) openArrayFolder(dir string, files map[string]string) (parts, error) {
	var all []array
	for _, name := range slices.Sorted(maps.Keys(files)) {
		arrays, err := o.readArrays(filepath.Join(dir, files[name]))
		if err != nil {
			arrays = []array{{Stored: &npy.Stored{Err: err}, origin: dir}} // matters only if it is chosen
		}
		for _, a := range arrays {
			a.Name = name
			all = append(all, newArray(a.Stored, a.origin))
		}
	}
	return o.fromArrays(dir, all)
}

// readArrays lists the arrays of a NumPy or IDX file.
func (o *opener) readArrays(path string) ([]array, error) {
	f, size, err := o.openFile(path)
	if err != nil {
		return nil, err
	}
	stored, err := listArrays(f, size)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	arrays := make([]array, len(stored))
	for i, s := range stored {
		if s.Name == "arr_2" {
			return nil, fmt.Errorf("%s: the arrays have no names; "+
				"save them as in numpy.savez(file, x_train=..., y_train=...)", path)
		}
		arrays[i] = newArray(s, path)
		if s.Name != "" {
			arrays[i].origin = fmt.Sprintf("%s: array %q", path, s.Name)
		}
	}
	return arrays, nil
}

func listArrays(r io.ReaderAt, size int64) ([]*npy.Stored, error) {
	var magic [2]byte
	if _, err := r.ReadAt(magic[:], 0); errors.Is(err, io.EOF) {
		return nil, errors.New("the file is empty")
	} else if err != nil {
		return nil, err
	}
	switch string(magic[:]) {
	case "PK", "\x93N":
		return npy.Open(r, size)
	case "\x00\x00", gzipMagic:
		s, err := openIDX(r, size, string(magic[:]) == gzipMagic)
		return []*npy.Stored{s}, err
	}
	return nil, errors.New("unknown format; want .npz, .npy, IDX, .csv or a folder of images")
}
