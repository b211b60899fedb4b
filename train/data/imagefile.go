package data

import (
	"errors"
	"fmt"
	"image"
	_ "image/gif" // these register their decoders
	_ "image/jpeg"
	_ "image/png"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"

	_ "golang.org/x/image/bmp"
	"golang.org/x/image/tiff"
	_ "golang.org/x/image/webp"
)

// An image may have freePixels, and pixelsPerByte more for each byte of its file.
const (
	freePixels    = 1 << 24
	pixelsPerByte = 256
	maxPixels     = 1 << 27
)

const imageFormats = "PNG, JPEG, BMP, GIF, WebP, TIFF, PPM, PGM or PBM"

var (
	imageExtensions = strings.Fields(".png .apng .jpg .jpeg .jpe .jfif .jfi .jif .pjpeg .pjp .mpo " +
		".bmp .dib .gif .webp .tif .tiff .ppm .pgm .pbm .pnm")
	// foreignExtensions are those of images that have no decoder here.
	foreignExtensions = strings.Fields(".heic .heif .hif .avif .jxl .jxr .jp2 .j2k .jpf .jpx .tga .pcx .psd " +
		".exr .hdr .qoi .pam .pfm .ras .sgi .xbm .xpm .dds .svg .dcm .dicom .fits " +
		".dng .cr2 .cr3 .nef .arw .raf .orf .rw2")
	// sidecarExtensions are those of files that often stand beside each image, but are not images.
	sidecarExtensions = strings.Fields(".txt .csv .tsv .xml .json .npy .npz .mat .wav .bak")
)

func hasExtension(name string, extensions []string) bool {
	return slices.Contains(extensions, strings.ToLower(filepath.Ext(name)))
}

// isImage reports whether a file is an image, even one that cannot be decoded.
// If its extension does not tell, its first bytes do.
func isImage(path string) bool {
	switch {
	case hasExtension(path, imageExtensions), hasExtension(path, foreignExtensions):
		return true
	case hasExtension(path, sidecarExtensions):
		return false
	}
	err := withImageFile(path, func(imageFile) error { return nil })
	_, closed := errors.AsType[*os.PathError](err)
	return !closed && !errors.Is(err, image.ErrFormat)
}

// foreignBrands are bytes 4 to 11 of HEIF, AVIF, JPEG 2000 and JPEG XL files.
var foreignBrands = []string{"ftypheic", "ftypheix", "ftypmif1", "ftypavif", "jP  \r\n\x87\n", "JXL \r\n\x87\n"}

var errForeign = errors.New("its format cannot be decoded; convert it to " + imageFormats)

// An imageFile is an open file whose header has been read.
type imageFile struct {
	format        string
	width, height int // as stored
	orientation   orientation
	white         int // the largest value of a channel, if the type of the decoded image does not tell
	decode        func() (image.Image, error)
}

// withImageFile calls use while the file at path is open, and names the file in any error.
func withImageFile(path string, use func(imageFile) error) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close() //nolint:errcheck // only read
	info, err := f.Stat()
	if err != nil {
		return err
	}
	file, err := readImageHeader(io.NewSectionReader(f, 0, info.Size()))
	if err != nil {
		return fmt.Errorf("%s: not a readable image: %w", path, err)
	}
	if err := use(file); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

func readImageHeader(r *io.SectionReader) (f imageFile, err error) {
	whole := func() *io.SectionReader { return io.NewSectionReader(r, 0, r.Size()) }
	var config image.Config
	switch {
	case isNetpbm(r):
		var n *netpbm
		n, err = newNetpbm(whole())
		config.Width, config.Height = n.width, n.height
		f = imageFile{format: "netpbm", white: n.white, decode: n.decode}
	case hasPrefix(r, "II*\x00"), hasPrefix(r, "MM\x00*"):
		if config, err = tiff.DecodeConfig(whole()); err == nil {
			err = checkTIFF(r)
		}
		f = imageFile{format: "tiff", decode: func() (image.Image, error) { return decodeTIFF(whole()) }}
	case hasPrefix(r, "II+\x00"), hasPrefix(r, "MM\x00+"), // BigTIFF
		slices.ContainsFunc(foreignBrands, func(brand string) bool {
			return hasPrefix(io.NewSectionReader(r, 4, 8), brand)
		}):
		err = errForeign
	default:
		config, f.format, err = image.DecodeConfig(whole())
		f.decode = func() (image.Image, error) {
			img, _, err := image.Decode(whole())
			return img, err
		}
	}
	if err != nil {
		return f, explainTIFF(err)
	}
	limit := int(min(freePixels+pixelsPerByte*r.Size(), maxPixels))
	if min(config.Width, config.Height) < 1 || config.Width > limit/config.Height {
		return f, fmt.Errorf("want from 1 to %d pixels in a file of its size, got %d by %d",
			limit, config.Width, config.Height)
	}
	f.width, f.height, f.orientation = config.Width, config.Height, readOrientation(r, f.format)
	return f, nil
}

func readPicture(path string) (p picture, err error) {
	err = withImageFile(path, func(f imageFile) error {
		p, err = f.picture()
		return err
	})
	return p, err
}

func (f imageFile) picture() (picture, error) {
	img, err := f.decode()
	if err == nil && img.Bounds().Empty() {
		err = io.ErrUnexpectedEOF
	}
	_, unsupported := errors.AsType[tiff.UnsupportedError](err)
	if unsupported {
		return picture{}, explainTIFF(err)
	} else if err != nil {
		return picture{}, fmt.Errorf("damaged image: %w", err)
	}
	p := picture{Image: img, format: f.format, orientation: f.orientation, white: math.MaxUint8}
	switch img.(type) {
	case *image.Gray16, *image.NRGBA64, *image.RGBA64:
		p.white = math.MaxUint16
	}
	if f.white != 0 {
		p.white = uint16(f.white)
	}
	return p, nil
}
