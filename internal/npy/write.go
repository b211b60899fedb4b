package npy

import (
	"archive/zip"
	"encoding/binary"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
)

// Write writes arrays as an uncompressed .npz file, as numpy.savez does.
// The same arrays always give the same bytes.
func Write(w io.Writer, arrays map[string]Array) error {
	archive := zip.NewWriter(w)
	for _, name := range slices.Sorted(maps.Keys(arrays)) {
		member, err := archive.CreateHeader(&zip.FileHeader{Name: name + ".npy", Method: zip.Store})
		if err == nil {
			err = WriteArray(member, arrays[name])
		}
		if err != nil {
			return fmt.Errorf("array %q: %w", name, err)
		}
	}
	return archive.Close()
}

// WriteArray writes one array as an .npy file.
func WriteArray(w io.Writer, a Array) error {
	typ, raw, err := a.Encode()
	if err != nil {
		return err
	}
	header := Header{Shape: a.Shape, Type: typ}
	if err := header.CheckSize(int64(len(raw))); err != nil {
		return err
	}
	if _, err := w.Write(header.format()); err != nil {
		return err
	}
	_, err = w.Write(raw)
	return err
}

// format returns the header of an array in C order, as NumPy spells it.
func (h Header) format() []byte {
	const prefix, alignment = 10, 64
	text := fmt.Sprintf("{'descr': '%s', 'fortran_order': False, 'shape': %s, }", h.Type, FormatShape(h.Shape))
	text += strings.Repeat(" ", alignment-1-(prefix+len(text))%alignment) + "\n"
	return append(binary.LittleEndian.AppendUint16([]byte(magic+"\x01\x00"), uint16(len(text))), text...)
}
