package data

import (
	"encoding/binary"
	"io"
)

// An orientation is the EXIF tag that says how stored pixels are turned to stand
// upright. Values other than 2 to 8 mean that they already do.
type orientation uint32

// transposed reports whether stored rows are upright columns.
func (o orientation) transposed() bool { return 5 <= o && o <= 8 }

// stored returns where an upright pixel is, in a stored image of the given size.
func (o orientation) stored(x, y, width, height int) (int, int) {
	if o.transposed() {
		x, y = y, x
	}
	if o == 2 || o == 3 || o == 7 || o == 8 {
		x = width - 1 - x
	}
	if o == 3 || o == 4 || o == 6 || o == 7 {
		y = height - 1 - y
	}
	return x, y
}

// readOrientation returns the orientation of an image file. EXIF data is a TIFF
// file without pixels. As in viewers, damaged EXIF data counts as none.
func readOrientation(file *io.SectionReader, format string) orientation {
	var exif *io.SectionReader
	switch format {
	case "tiff":
		exif = file
	case "jpeg":
		exif = jpegEXIF(file)
	case "png":
		exif = findChunk(file, 8, "eXIf", func(head []byte) (string, int64, int64) {
			return string(head[4:]), int64(binary.BigEndian.Uint32(head)), 4 // a checksum follows
		})
	case "webp":
		exif = findChunk(file, 12, "EXIF", func(head []byte) (string, int64, int64) {
			size := int64(binary.LittleEndian.Uint32(head[4:]))
			return string(head[:4]), size, size % 2
		})
	}
	if exif == nil {
		return 0
	}
	if hasPrefix(exif, exifPrefix) {
		exif = io.NewSectionReader(exif, int64(len(exifPrefix)), exif.Size())
	}
	for tags := range tiffDirectories(exif) {
		return orientation(tags[tagOrientation])
	}
	return 0
}

const exifPrefix = "Exif\x00\x00"

func hasPrefix(r io.ReaderAt, prefix string) bool {
	start := make([]byte, len(prefix))
	n, _ := r.ReadAt(start, 0) // a short read is no match
	return string(start[:n]) == prefix
}

// jpegEXIF returns the segment of a JPEG file that holds EXIF data, or nil.
func jpegEXIF(file io.ReaderAt) *io.SectionReader {
	const fill, app1, startOfScan = 0xff, 0xe1, 0xda
	var head [4]byte // 0xff, a marker, and a size that counts itself
	for at := int64(2); ; {
		if _, err := file.ReadAt(head[:], at); err != nil || head[0] != 0xff || head[1] == startOfScan {
			return nil
		}
		if head[1] == fill {
			at++
			continue
		}
		size := int64(binary.BigEndian.Uint16(head[2:]))
		segment := io.NewSectionReader(file, at+4, max(size-2, 0))
		if head[1] == app1 && hasPrefix(segment, exifPrefix) {
			return segment
		}
		at += 2 + size
	}
}

// findChunk returns the chunk of a PNG or WebP file that has the wanted name, or nil.
// Each has a head of 8 bytes, from which parse takes its name, its size, and the bytes that follow it.
func findChunk(
	file io.ReaderAt, at int64, want string, parse func(head []byte) (name string, size, trailer int64),
) *io.SectionReader {
	var head [8]byte
	for {
		if _, err := file.ReadAt(head[:], at); err != nil {
			return nil
		}
		name, size, trailer := parse(head[:])
		if name == want {
			return io.NewSectionReader(file, at+8, size)
		}
		at += 8 + size + trailer
	}
}
