package data

import (
	"encoding/binary"
	"errors"
	"fmt"
	"image"
	"io"
	"iter"
	"slices"

	"golang.org/x/image/tiff"
)

// The TIFF tags that package tiff does not report.
const (
	tagSubfileType  = 254 // bit 0 marks a thumbnail
	tagCompression  = 259 // 3 and 4 are those of a fax
	tagPhotometric  = 262 // 1 if 0 is black
	tagOrientation  = 274
	tagPixelSamples = 277
	tagPlanar       = 284 // 2 if each channel is stored by itself
)

// maxDirectories ends a chain of TIFF directories that leads back to itself.
const maxDirectories = 32

// tiffDirectories yields, for each page of a TIFF file, the tags that hold one integer.
// It stops at any damage.
func tiffDirectories(file io.ReaderAt) iter.Seq[map[uint16]uint32] {
	return func(yield func(map[uint16]uint32) bool) {
		var order binary.ByteOrder = binary.BigEndian
		if hasPrefix(file, "II") {
			order = binary.LittleEndian
		}
		var word [4]byte
		link := int64(4) // where the offset of the next directory is
		for range maxDirectories {
			if _, err := file.ReadAt(word[:], link); err != nil || order.Uint32(word[:]) == 0 {
				return
			}
			start := int64(order.Uint32(word[:]))
			if _, err := file.ReadAt(word[:2], start); err != nil {
				return
			}
			entries := make([]byte, 12*int(order.Uint16(word[:])))
			if _, err := file.ReadAt(entries, start+2); err != nil || !yield(integerTags(entries, order)) {
				return
			}
			link = start + 2 + int64(len(entries))
		}
	}
}

// integerTags reads entries of 12 bytes: a tag, a type, a count and a value.
func integerTags(entries []byte, order binary.ByteOrder) map[uint16]uint32 {
	const short, long = 3, 4
	tags := map[uint16]uint32{}
	for entry := range slices.Chunk(entries, 12) {
		switch tag, typ := order.Uint16(entry), order.Uint16(entry[2:]); {
		case order.Uint32(entry[4:]) != 1:
		case typ == short:
			tags[tag] = uint32(order.Uint16(entry[8:]))
		case typ == long:
			tags[tag] = order.Uint32(entry[8:])
		}
	}
	return tags
}

// checkTIFF refuses the files that package tiff would misread, or read only in part.
func checkTIFF(file io.ReaderAt) error {
	first := true
	for tags := range tiffDirectories(file) {
		switch {
		case first && tags[tagPlanar] == 2 && tags[tagPixelSamples] > 1:
			return errors.New("its channels are stored in separate planes; save it as PNG")
		case !first && tags[tagSubfileType]&1 == 0:
			return errors.New("it has several pages; save each as a file of its own, or the stack as an array")
		}
		first = false
	}
	return nil
}

// decodeTIFF reads the file by position, as it could not through package image.
func decodeTIFF(file *io.SectionReader) (image.Image, error) {
	img, err := tiff.Decode(file)
	grey, ok := img.(*image.Gray)
	if err != nil || !ok {
		return img, err
	}
	for tags := range tiffDirectories(file) {
		// Package tiff takes the zeros of a fax for white, even where the file says otherwise.
		c := tags[tagCompression]
		if (c == 3 || c == 4) && tags[tagPhotometric] == 1 {
			for i := range grey.Pix {
				grey.Pix[i] ^= 0xff
			}
		}
		break
	}
	return grey, nil
}

// explainTIFF says what to do about a sound TIFF file that cannot be decoded.
func explainTIFF(err error) error {
	if _, ok := errors.AsType[tiff.UnsupportedError](err); ok {
		return fmt.Errorf("%w; want grey, palette, RGB or RGBA pixels of 1, 8 or 16 bits without JPEG compression, "+
			"so save it as PNG or as an array", err)
	}
	return err
}
