package convert

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-qat/qat/convert/internal/importer"
	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/freeze"
	"github.com/go-qat/qat/internal/memory"
	"github.com/go-qat/qat/layers"
)

// Opened is the model in a file. One of its fields is nil.
type Opened struct {
	// Model is set for a float file. It can be trained and quantized.
	Model *layers.Model
	// Frozen is set for an integer file.
	Frozen *integer.Model
}

// OpenOptions fix the sizes that a float file leaves open, and say where its model ends.
type OpenOptions = importer.Options

// A ShapeError says that a float file's inputs have sizes that only [OpenOptions] can give.
type ShapeError = importer.ShapeError

// CanOpen reports whether [Open] knows the path's extension.
func CanOpen(path string) bool {
	f, _ := FormatOf(path)
	return f.read != nil
}

// Open reads a model in the format that the path's extension names. Keras's
// files are for the package keras. An integer model is pruned, as by [Freeze].
func Open(path string, options ...OpenOptions) (Opened, error) {
	f, _ := FormatOf(path)
	if f.read == nil {
		known := Extensions(func(f Format) bool { return f.read != nil })
		slices.Sort(known)
		return Opened{}, fmt.Errorf("%s: want one of the extensions %s", path, strings.Join(known, ", "))
	}
	given := append(options, OpenOptions{})[0]
	o, err := f.read(path, given)
	if err != nil || o.Frozen == nil {
		return o, err
	}
	if len(given.InputShapes)+len(given.Outputs)+len(given.Constants) > 0 {
		return Opened{}, fmt.Errorf("%s holds integers: only a float file takes input shapes, constants or outputs", path)
	}
	return Opened{Frozen: freeze.Prune(o.Frozen)}, nil
}

// A reader opens the files of one format.
type reader func(path string, options OpenOptions) (Opened, error)

// parsing returns a reader that gives parse the whole file, and the folder that it is in.
func parsing(parse func(data []byte, dir fs.FS, options OpenOptions) (Opened, error)) reader {
	return func(path string, options OpenOptions) (Opened, error) {
		const copies = 5 // the file, its arrays, and the layers that are made of them
		data, err := memory.ReadFile(path, copies)
		if err != nil {
			return Opened{}, err
		}
		o, err := parse(data, folder(filepath.Dir(path)), options)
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
