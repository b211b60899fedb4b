package data

import (
	"cmp"
	"errors"
	"io"
	"os"
	"sync"

	"github.com/go-qat/qat/internal/npy"
)

// Arrays larger than these are read from disk by position. A compressed one
// must first be expanded into a temporary file, so its threshold is higher.
var (
	maxLoaded   int64 = 16 << 20
	maxInflated int64 = 512 << 20
)

// storedColumn returns a column that keeps the array in its stored type, and
// does not touch its elements before the first read.
func (o *opener) storedColumn(a array) column {
	f := Field{cmp.Or(a.field, "x"), a.Shape[1:]}
	size := f.Size()
	rowBytes := size * a.Type.Size
	scratch := sync.Pool{New: func() any { return new(make([]byte, rowBytes)) }}
	load := sync.OnceValues(func() (storage, error) { return o.load(a.Stored) })

	return column{f, a.origin, a.rows(), func(indices []int, dst []float32) error {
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
			if s.disk == nil {
				raw = s.memory[index*rowBytes:]
			} else if _, err := s.disk.ReadAt(raw, int64(index)*int64(rowBytes)); err != nil {
				return err
			}
			row := dst[i*size : (i+1)*size]
			a.Type.Convert(row, raw)
			if a.Type.Kind == 'f' {
				if err := checkFinite(row, index); err != nil {
					return err
				}
			}
		}
		return nil
	}}
}

// A storage holds an array's bytes, in C order, in one of two places.
type storage struct {
	memory []byte
	disk   io.ReaderAt
}

func (o *opener) load(s *npy.Stored) (storage, error) {
	size, err := s.Size()
	switch {
	case err != nil:
		return storage{}, err
	case !s.Fortran && s.At != nil && size > maxLoaded:
		return storage{disk: s.At}, nil
	case !s.Fortran && s.At == nil && size > maxInflated:
		f, err := os.CreateTemp("", "qat-data-")
		if err != nil {
			return storage{}, err
		}
		if os.Remove(f.Name()) == nil { // so that even a killed process leaves nothing
			o.onClose(f.Close)
		} else { // Windows removes only closed files
			o.onClose(func() error { return errors.Join(f.Close(), os.Remove(f.Name())) })
		}
		return storage{disk: f}, s.CopyTo(f)
	}
	memory, err := s.Bytes()
	return storage{memory: memory}, err
}
