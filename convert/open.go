package convert

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-qat/qat/convert/kmodel"
	"github.com/go-qat/qat/convert/npz"
	onnxmodel "github.com/go-qat/qat/convert/onnx/floatmodel"
	"github.com/go-qat/qat/convert/tflite"
	"github.com/go-qat/qat/convert/tflite/floatmodel"
	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/layers"
)

// Opened is the model in a file. One of its fields is nil.
type Opened struct {
	// Model is set for a float file. It can be trained and quantized.
	Model *layers.Model
	// Frozen is set for an integer file.
	Frozen *integer.Model
}

var readers = map[string]func(path string) (Opened, error){
	".tflite": parsing(parseTFLite),
	".kmodel": parsing(func(data []byte) (Opened, error) {
		m, err := kmodel.Read(data)
		return Opened{Frozen: m}, err
	}),
	".onnx": openONNX,
	".npz": func(path string) (Opened, error) {
		m, err := npz.Read(path)
		return Opened{Frozen: m}, err
	},
}

// CanOpen reports whether [Open] knows the path's extension.
func CanOpen(path string) bool { return readers[strings.ToLower(filepath.Ext(path))] != nil }

// Open reads a model in the format that the path's extension names. Keras's
// files are for the package keras.
func Open(path string) (Opened, error) {
	if !CanOpen(path) {
		return Opened{}, fmt.Errorf("%s: want one of the extensions %s", path, strings.Join(slices.Sorted(maps.Keys(readers)), ", "))
	}
	return readers[strings.ToLower(filepath.Ext(path))](path)
}

// parsing returns a reader that gives parse the whole file.
func parsing(parse func(data []byte) (Opened, error)) func(path string) (Opened, error) {
	return func(path string) (Opened, error) {
		data, err := os.ReadFile(path)
		if err != nil {
			return Opened{}, err
		}
		o, err := parse(data)
		if err != nil {
			return Opened{}, fmt.Errorf("%s: %w", path, err)
		}
		return o, nil
	}
}

func parseTFLite(data []byte) (o Opened, err error) {
	if o.Frozen, err = tflite.Read(data); errors.Is(err, tflite.ErrFloat) {
		o.Model, err = floatmodel.Read(data)
	}
	return o, err
}

// openONNX reads a float model, whose weights may be in other files of its folder.
func openONNX(path string) (Opened, error) {
	return parsing(func(data []byte) (o Opened, err error) {
		dir, err := os.OpenRoot(filepath.Dir(path))
		if err != nil {
			return o, err
		}
		o.Model, err = onnxmodel.Read(data, dir.FS())
		return o, errors.Join(err, dir.Close())
	})(path)
}
