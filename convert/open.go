package convert

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/freeze"
	"github.com/go-qat/qat/layers"
)

// Opened is the model in a file. One of its fields is nil.
type Opened struct {
	// Model is set for a float file. It can be trained and quantized.
	Model *layers.Model
	// Frozen is set for an integer file.
	Frozen *integer.Model
}

// CanOpen reports whether [Open] knows the path's extension.
func CanOpen(path string) bool {
	f, _ := FormatOf(path)
	return f.read != nil
}

// Open reads a model in the format that the path's extension names. Keras's
// files are for the package keras. An integer model is pruned, as by [Freeze].
func Open(path string) (Opened, error) {
	f, _ := FormatOf(path)
	if f.read == nil {
		known := Extensions(func(f Format) bool { return f.read != nil })
		slices.Sort(known)
		return Opened{}, fmt.Errorf("%s: want one of the extensions %s", path, strings.Join(known, ", "))
	}
	o, err := f.read(path)
	if err == nil && o.Frozen != nil {
		o.Frozen = freeze.Prune(o.Frozen)
	}
	return o, err
}

// parsing returns a reader that gives parse the whole file, and the folder that it is in.
func parsing(parse func(data []byte, dir fs.FS) (Opened, error)) func(path string) (Opened, error) {
	return func(path string) (Opened, error) {
		data, err := os.ReadFile(path)
		if err != nil {
			return Opened{}, err
		}
		o, err := parse(data, folder(filepath.Dir(path)))
		if err != nil {
			return Opened{}, fmt.Errorf("%s: %w", path, err)
		}
		return o, nil
	}
}

// A folder opens the files within it. Unlike [os.DirFS], it follows no link that leads outside.
type folder string

func (f folder) Open(name string) (fs.File, error) {
	if !fs.ValidPath(name) {
		return nil, &fs.PathError{Op: "open", Path: name, Err: fs.ErrInvalid}
	}
	return os.OpenInRoot(string(f), name)
}
