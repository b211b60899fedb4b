package npy

import (
	"archive/zip"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/klauspost/compress/flate"
)

// A compressed file may expand to freeExpansion bytes or maxRatio times its
// size, whichever is more. Real data stays far below the ratio; deflate ends at 1032.
const (
	freeExpansion = 128 << 20
	freeDecoded   = 32 << 20 // in its place for [Read], whose callers hold several copies
	maxRatio      = 200
	maxArrays     = 1 << 16
)

// CheckExpansion refuses a compressed file that would expand as only a zip bomb does.
func CheckExpansion(compressed int64, expanded uint64) error {
	return checkExpansion(compressed, expanded, freeExpansion)
}

func checkExpansion(compressed int64, expanded, free uint64) error {
	limit := max(free, maxRatio*uint64(compressed))
	if expanded > limit {
		return fmt.Errorf("its %d bytes expand past the limit of %d; if it is real data, save it uncompressed",
			compressed, limit)
	}
	return nil
}

// A Stored is an array in a file.
type Stored struct {
	Name string
	Header
	// Err is set, and only Name with it, if the array cannot be read. It need
	// not trouble a caller who wants other arrays of the archive.
	Err error
	// Open returns the elements as they are stored.
	Open func() (io.ReadCloser, error)
	// At gives the same bytes by position. It is nil if they are compressed.
	At io.ReaderAt

	summed bool // Open checks a checksum, which At cannot
}

// Verify reads the elements once, if the file has a checksum to compare them with.
func (s *Stored) Verify() error {
	if !s.summed {
		return s.Err
	}
	return s.CopyTo(struct{ io.Writer }{io.Discard}) // whose own ReadFrom reads only 8 KiB at a time
}

// CopyTo writes the elements as they are stored, checking their number and any checksum.
func (s *Stored) CopyTo(w io.Writer) error {
	if s.Err != nil {
		return s.Err
	}
	size, err := s.Size()
	if err != nil {
		return err
	}
	r, err := s.Open()
	if err != nil {
		return err
	}
	defer r.Close() //nolint:errcheck // only read
	n, err := io.Copy(w, io.LimitReader(r, size+1))
	if errors.Is(err, zip.ErrChecksum) {
		return fmt.Errorf("the file is damaged: %w", err)
	} else if err != nil {
		return fmt.Errorf("reading the elements: %w", err)
	}
	return s.CheckSize(n)
}

// CheckSize returns an error unless the array has n bytes.
func (h Header) CheckSize(n int64) error {
	size, err := h.Size()
	if err == nil && size != n {
		return fmt.Errorf("shape %s of type %s needs %d bytes, got %d", FormatShape(h.Shape), h.Type, size, n)
	}
	return err
}

// Bytes returns the elements in their stored type, in C order.
func (s *Stored) Bytes() ([]byte, error) {
	if s.Err != nil {
		return nil, s.Err
	}
	size, err := s.Size()
	if err != nil {
		return nil, err
	}
	buf := bytes.NewBuffer(make([]byte, 0, size+bytes.MinRead))
	if err := s.CopyTo(buf); err != nil {
		return nil, err
	}
	if s.Fortran {
		return s.toC(buf.Bytes()), nil
	}
	return buf.Bytes(), nil
}

// Open lists the arrays of an .npz file, or the one array of an .npy file,
// which it leaves unnamed. It reads only their headers.
func Open(r io.ReaderAt, size int64) ([]*Stored, error) { return open(r, size, freeExpansion) }

func open(r io.ReaderAt, size int64, free uint64) ([]*Stored, error) {
	var magic [2]byte
	if _, err := r.ReadAt(magic[:], 0); err != nil || string(magic[:]) != "PK" {
		whole := func() (io.ReadCloser, error) { return io.NopCloser(io.NewSectionReader(r, 0, size)), nil }
		s, err := newStored(whole, r, size)
		return []*Stored{s}, err
	}
	archive, err := zip.NewReader(r, size)
	if err != nil {
		return nil, fmt.Errorf("damaged or cut short: %w", err)
	}
	if len(archive.File) > maxArrays {
		return nil, fmt.Errorf("want at most %d arrays, got %d", maxArrays, len(archive.File))
	}
	archive.RegisterDecompressor(zip.Deflate, flate.NewReader)
	var arrays []*Stored
	var expanded uint64
	for _, f := range archive.File {
		expanded += min(f.UncompressedSize64, maxBytes)
		if err := checkExpansion(size, expanded, free); err != nil {
			return nil, err
		}
		name, ok := strings.CutSuffix(f.Name, ".npy")
		if !ok {
			continue
		}
		s, err := openMember(r, f)
		if errors.Is(err, zip.ErrChecksum) { // a small array is read whole with its header
			return nil, fmt.Errorf("array %q: the file is damaged: %w", name, err)
		} else if err != nil {
			s = &Stored{Err: err}
		}
		s.Name, s.summed = name, true
		arrays = append(arrays, s)
	}
	if len(arrays) == 0 && len(archive.File) > 0 {
		return nil, errors.New("a zip archive, but with no NumPy arrays in it; unpack images, and save a workbook as CSV")
	}
	return arrays, nil
}

func openMember(archive io.ReaderAt, f *zip.File) (*Stored, error) {
	size := int64(f.UncompressedSize64)
	if f.Method != zip.Store {
		return newStored(f.Open, nil, size)
	}
	offset, err := f.DataOffset()
	if err != nil {
		return nil, err
	}
	return newStored(f.Open, io.NewSectionReader(archive, offset, size), size)
}

// newStored describes the .npy file of the given size that open and at read.
func newStored(open func() (io.ReadCloser, error), at io.ReaderAt, size int64) (*Stored, error) {
	r, err := open()
	if err != nil {
		return nil, err
	}
	defer r.Close() //nolint:errcheck // only read
	header, length, err := readHeader(r)
	if err != nil {
		return nil, err
	}
	s := &Stored{Header: header, Open: Skipping(open, length)}
	if at != nil {
		s.At = io.NewSectionReader(at, length, size-length)
	}
	return s, header.CheckSize(size - length)
}

// Skipping returns a function that calls open and passes over the first n bytes.
func Skipping(open func() (io.ReadCloser, error), n int64) func() (io.ReadCloser, error) {
	return func() (io.ReadCloser, error) {
		r, err := open()
		if err != nil {
			return nil, err
		}
		if _, err := io.CopyN(io.Discard, r, n); err != nil {
			return nil, errors.Join(err, r.Close())
		}
		return r, nil
	}
}

// Read returns the arrays of an .npz file by name. The one array of an .npy
// file has the empty name.
func Read(r io.ReaderAt, size int64) (map[string]Array, error) {
	stored, err := open(r, size, freeDecoded)
	if err != nil {
		return nil, err
	}
	arrays := make(map[string]Array, len(stored))
	for _, s := range stored {
		if arrays[s.Name], err = s.array(); err != nil {
			return nil, fmt.Errorf("array %q: %w", s.Name, err)
		}
	}
	return arrays, nil
}

// ReadFile is [Read] for the file at path.
func ReadFile(path string) (map[string]Array, error) { return FromFile(path, Read) }

// FromFile calls read on the file at path, and names the file in its error.
func FromFile[T any](path string, read func(r io.ReaderAt, size int64) (T, error)) (result T, err error) {
	f, err := os.Open(path)
	if err != nil {
		return result, err
	}
	defer f.Close() //nolint:errcheck // only read
	info, err := f.Stat()
	if err != nil {
		return result, err
	}
	if result, err = read(f, info.Size()); err != nil {
		err = fmt.Errorf("%s: %w", path, err)
	}
	return result, err
}
