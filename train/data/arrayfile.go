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
	labelPath := o.Label
	if labelPath == "" || o.labelsTaken {
		labelPath = labelsBeside(path)
	}
	var labels []array
	if labelPath != "" {
		if labels, err = o.readArrays(labelPath); err != nil {
			return parts{}, fmt.Errorf("labels of %s: %w", path, err)
		}
		if len(labels) != 1 {
			return parts{}, fmt.Errorf("%s: want one array of labels, got %d", labelPath, len(labels))
		}
		labels[0].field = "y"
	}
	source, err := o.arrayTable(arrays, labels)
	return parts{train: source}, err
}

var (
	loneX      = regexp.MustCompile(`(^|[-_]|train|test|val)[xX]([-_.]|train|test|val)`)
	labelWords = strings.NewReplacer("images", "labels", "features", "labels", "data", "labels", "idx3", "idx1")
	xToY       = strings.NewReplacer("x", "y", "X", "Y")
)

// labelsBeside returns the file that is named like path but for labels, or "".
func labelsBeside(path string) string {
	dir, name := filepath.Split(path)
	for _, sibling := range []string{
		labelWords.Replace(name),
		loneX.ReplaceAllStringFunc(name, xToY.Replace),
		loneX.ReplaceAllString(name, "${1}y$2"),
	} {
		if _, err := os.Stat(dir + sibling); err == nil && sibling != name {
			return dir + sibling
		}
	}
	return ""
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
			return nil, fmt.Errorf("%s: the arrays have no names; save them as in numpy.savez(file, x_train=..., y_train=...)", path)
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
