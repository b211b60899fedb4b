package keras

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"strings"

	"github.com/moby/sys/atomicwriter"

	"github.com/go-qat/qat/internal/hdf5"
	"github.com/go-qat/qat/internal/memory"
	"github.com/go-qat/qat/internal/plans"
	"github.com/go-qat/qat/layers"
)

// Save writes a model in the format that the path's extension names, as
// [Write] does. The file appears whole or not at all.
func Save(m *layers.Model, path string) error {
	var file bytes.Buffer
	err := Write(&file, m, path)
	if err == nil {
		err = atomicwriter.WriteFile(path, file.Bytes(), 0o644)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

// Write writes a model as ".keras" or ".h5", or only its weights as
// ".weights.h5". A quantized model is its float model and its quantizers, which
// Keras passes over.
func Write(w io.Writer, m *layers.Model, extension string) error {
	size := plans.Of(m).KernelBytes()
	if err := cmp.Or(memory.Grow(w, size), memory.Check("encoding the weights", 2*size)); err != nil {
		return err
	}
	s, err := m.ExplicitMasks()
	if err != nil {
		return err
	}
	switch name := strings.ToLower(extension); {
	case strings.HasSuffix(name, ".keras"):
		return writeArchive(w, m, s)
	case strings.HasSuffix(name, ".weights.h5"):
		return hdf5.Write(w, standIns(nil).layout().weightTree(m.Network()))
	case strings.HasSuffix(name, ".h5"), strings.HasSuffix(name, ".hdf5"):
		return writeH5(w, m, s)
	}
	return fmt.Errorf("want the extension .keras, .h5 or .weights.h5, got %q", extension)
}
