package train

import (
	"bytes"
	"encoding/gob"
	"errors"
	"fmt"
	"slices"

	"github.com/go-qat/qat/internal/memory"
	"github.com/go-qat/qat/internal/npy"
)

// checkpointVersion rises when an entry is added or changes its meaning.
const checkpointVersion = 2

// A checkpoint is a parsed file: an .npz archive, whose checksums catch damage.
// A snapshot is one float32 array in it, and any other entry the bytes of a gob.
type checkpoint struct {
	version int32
	arrays  map[string]npy.Array
}

func (c *checkpoint) set(name string, s snapshot) {
	values := slices.Concat(s...)
	c.arrays[name] = npy.Array{Shape: []int{len(values)}, Data: values}
}

func formatCheckpoint(entries map[string]any) ([]byte, error) {
	c := checkpoint{arrays: map[string]npy.Array{"version": {Data: []int32{checkpointVersion}}}}
	size := 0
	for name, value := range entries {
		if s, ok := value.(snapshot); ok {
			if err := memory.Check("gathering the run's state", s.bytes()); err != nil {
				return nil, err
			}
			c.set(name, s)
			size += s.bytes()
			continue
		}
		encoded, err := encode(value)
		if err != nil {
			return nil, fmt.Errorf("entry %q: %w", name, err)
		}
		c.arrays[name] = npy.Array{Shape: []int{len(encoded)}, Data: encoded}
	}
	var file bytes.Buffer
	if err := memory.Grow(&file, size); err != nil {
		return nil, err
	}
	err := npy.Write(&file, c.arrays)
	return file.Bytes(), err
}

func parseCheckpoint(file []byte) (*checkpoint, error) {
	arrays, err := npy.Read(bytes.NewReader(file), int64(len(file)))
	if err != nil {
		return nil, damaged(err)
	}
	version, _ := arrays["version"].Data.([]int32)
	switch {
	case len(version) != 1:
		return nil, damaged(errors.New("it has no format version"))
	case version[0] < 1 || version[0] > checkpointVersion:
		return nil, fmt.Errorf("want format version %d or less, got %d: resume with the release that wrote it",
			checkpointVersion, version[0])
	}
	return &checkpoint{version[0], arrays}, nil
}

// load sets value, a snapshot or a pointer, to the named entry.
func (c *checkpoint) load(name string, value any) error {
	array, ok := c.arrays[name]
	if !ok {
		return damaged(fmt.Errorf("it has no entry %q", name))
	}
	s, ok := value.(snapshot)
	if !ok {
		encoded, _ := array.Data.([]byte)
		if err := decode(encoded, value); err != nil {
			return damaged(fmt.Errorf("entry %q: %w", name, err))
		}
		return nil
	}
	want := 0
	for _, part := range s {
		want += len(part)
	}
	values, _ := array.Data.([]float32)
	if len(values) != want {
		return damaged(fmt.Errorf("entry %q: want %d float32 values, got %d", name, want, len(values)))
	}
	for _, part := range s {
		values = values[copy(part, values):]
	}
	return nil
}

func damaged(err error) error {
	if err != nil {
		err = fmt.Errorf("the file is damaged, or no checkpoint: %w", err)
	}
	return err
}

func encode(value any) ([]byte, error) {
	var b bytes.Buffer
	err := gob.NewEncoder(&b).Encode(value)
	return b.Bytes(), err
}

func decode(encoded []byte, value any) error {
	return gob.NewDecoder(bytes.NewReader(encoded)).Decode(value)
}
