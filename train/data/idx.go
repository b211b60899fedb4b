package data

import (
	"encoding/binary"
	"fmt"
	"io"

	"github.com/klauspost/compress/gzip"

	"github.com/go-qat/qat/internal/npy"
)

const gzipMagic = "\x1f\x8b"

// idxTypes maps the first three bytes of an IDX file to its element type.
var idxTypes = map[[3]byte]npy.Type{
	{0, 0, 0x08}: {Kind: 'u', Size: 1},
	{0, 0, 0x09}: {Kind: 'i', Size: 1},
	{0, 0, 0x0b}: {Kind: 'i', Size: 2, BigEndian: true},
	{0, 0, 0x0c}: {Kind: 'i', Size: 4, BigEndian: true},
	{0, 0, 0x0d}: {Kind: 'f', Size: 4, BigEndian: true},
	{0, 0, 0x0e}: {Kind: 'f', Size: 8, BigEndian: true},
}

// openIDX describes the array in an IDX file, the format of MNIST.
func openIDX(file io.ReaderAt, size int64, gzipped bool) (*npy.Stored, error) {
	open := func() (io.ReadCloser, error) {
		r := io.NewSectionReader(file, 0, size)
		if gzipped {
			return gzip.NewReader(r)
		}
		return io.NopCloser(r), nil
	}
	r, err := open()
	if err != nil {
		return nil, err
	}
	defer r.Close() //nolint:errcheck // only read
	header, err := readIDXHeader(r)
	if err != nil && gzipped {
		return nil, fmt.Errorf("not an IDX file: %w; data of any other kind must be unpacked first", err)
	} else if err != nil {
		return nil, fmt.Errorf("not an IDX file: %w", err)
	}
	start := int64(4 + 4*len(header.Shape))
	s := &npy.Stored{Header: header, Open: npy.Skipping(open, start)}
	if !gzipped {
		s.At = io.NewSectionReader(file, start, size-start)
		return s, header.CheckSize(size - start)
	}
	expanded, err := header.Size()
	if err != nil {
		return nil, err
	}
	return s, npy.CheckExpansion(size, uint64(expanded))
}

func readIDXHeader(r io.Reader) (h npy.Header, err error) {
	var magic [4]byte
	if _, err := io.ReadFull(r, magic[:]); err != nil {
		return h, err
	}
	typ, ok := idxTypes[[3]byte(magic[:3])]
	if !ok {
		return h, fmt.Errorf("it starts with % x", magic)
	}
	sizes := make([]int32, magic[3])
	if err := binary.Read(r, binary.BigEndian, sizes); err != nil {
		return h, err
	}
	h.Type = typ
	for _, n := range sizes {
		h.Shape = append(h.Shape, int(n))
	}
	return h, nil
}
