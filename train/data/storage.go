package data

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"sync"

	"github.com/go-qat/qat/internal/memory"
	"github.com/go-qat/qat/internal/npy"
)

// Arrays of more bytes than these are read from disk by position. One that is
// compressed, in Fortran order, or text, must first be copied into a temporary
// file, so its threshold is higher.
var (
	maxLoaded   int64 = 16 << 20
	maxExpanded int64 = 128 << 20
)

// An array is loaded only if it takes at most one part in roomShare of the memory that is left.
const roomShare = 4

// A storage holds an array's bytes, in C order, in one of two places.
type storage struct {
	memory []byte
	disk   io.ReaderAt
}

// arrayColumn returns a column that keeps the array in its stored type, and
// does not touch its elements before the first read.
func (o *opener) arrayColumn(a array) column {
	f := Field{Name: cmp.Or(a.field, "x"), Shape: a.Shape[1:]}
	load := sync.OnceValues(func() (storage, error) { return o.load(a.Stored) })
	return column{f, a.origin, a.rows(), rowReader(f, a.Type, load, consecutive(f))}
}

func (o *opener) load(s *npy.Stored) (storage, error) {
	size, err := s.Size()
	switch {
	case err != nil:
		return storage{}, err
	case !s.Fortran && s.At != nil && size > maxLoaded:
		return storage{disk: s.At}, s.Verify()
	case size <= maxExpanded && memory.Check("an array", roomShare*int(size)) == nil:
		bytes, err := s.Bytes()
		return storage{memory: bytes}, err
	}
	disk := s.At
	if disk == nil {
		disk, err = o.onDisk(s.CopyTo)
	} else {
		err = s.Verify()
	}
	stored := disk
	if s.Fortran && err == nil {
		disk, err = o.onDisk(func(w io.Writer) error { return s.Reorder(w, stored, maxLoaded) })
	}
	return storage{disk: disk}, err
}

// onDisk returns a temporary file with what write gives it.
func (o *opener) onDisk(write func(io.Writer) error) (io.ReaderAt, error) {
	f, err := o.temporaryFile()
	if err != nil {
		return nil, err
	}
	return f, write(f)
}

// temporaryFile returns an empty file that lasts until the set is closed.
func (o *opener) temporaryFile() (*os.File, error) {
	f, err := os.CreateTemp("", "qat-data-")
	if err != nil {
		return nil, err
	}
	if os.Remove(f.Name()) == nil { // so that even a killed process leaves nothing
		o.onClose(f.Close)
	} else { // Windows removes only closed files
		o.onClose(func() error { return errors.Join(f.Close(), os.Remove(f.Name())) })
	}
	return f, nil
}

// A spool collects bytes in memory, and in a temporary file once they are many.
type spool struct {
	opener *opener
	memory []byte
	file   *os.File
}

func (s *spool) Write(p []byte) (n int, err error) {
	if s.file != nil {
		return s.file.Write(p)
	}
	// Growing a slice takes a multiple of its size.
	s.memory = append(s.memory, p...)
	if int64(len(s.memory)) > maxExpanded/4 {
		if s.file, err = s.opener.temporaryFile(); err == nil {
			_, err = s.file.Write(s.memory)
		}
		s.memory = nil
	}
	return len(p), err
}

func (s *spool) storage() (storage, error) {
	if s.file != nil {
		return storage{disk: s.file}, nil
	}
	return storage{memory: s.memory}, nil
}

// consecutive says where each row starts when rows follow one another.
func consecutive(f Field) func(row int) int64 {
	size := int64(f.Size())
	return func(row int) int64 { return int64(row) * size }
}

// rowReader returns a column's read function. Rows begin start(row) elements into the storage.
func rowReader(
	f Field, typ npy.Type, load func() (storage, error), start func(row int) int64,
) func([]int, []float32) error {
	size := f.Size()
	scratch := sync.Pool{New: func() any { return new(make([]byte, size*typ.Size)) }}
	return func(indices []int, dst []float32) error {
		s, err := load()
		if err != nil {
			return err
		}
		var raw []byte
		if s.disk != nil {
			buf := scratch.Get().(*[]byte)
			defer scratch.Put(buf)
			raw = *buf
		}
		for i, index := range indices {
			offset := start(index) * int64(typ.Size)
			if s.disk == nil {
				raw = s.memory[offset:]
			} else if _, err := s.disk.ReadAt(raw, offset); err != nil {
				return fmt.Errorf("reading row %d: %w", index, err)
			}
			row := dst[i*size : (i+1)*size]
			typ.Convert(row, raw)
			if typ.Kind != 'f' {
				continue
			}
			j := slices.IndexFunc(row, notFinite)
			if j >= 0 {
				return fmt.Errorf("row %d holds %v; want finite float32 values", index, row[j])
			}
		}
		return nil
	}
}

func notFinite(v float32) bool {
	const exponent = 0xff << 23
	return math.Float32bits(v)&exponent == exponent
}
