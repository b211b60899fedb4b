package data

import (
	"fmt"
	"image"
	"image/color"
	_ "image/gif" // these register their decoders
	_ "image/jpeg"
	_ "image/png"
	"io"
	"os"

	_ "golang.org/x/image/bmp"
	_ "golang.org/x/image/webp"
)

// An image may have freePixels, and pixelsPerByte more for each byte of its file.
const (
	freePixels    = 1 << 24
	pixelsPerByte = 256
	maxPixels     = 1 << 27
)

// A picture is a decoded image file.
type picture struct {
	image.Image
	format string
}

func readPicture(path string) (picture, error) {
	f, err := os.Open(path)
	if err != nil {
		return picture{}, err
	}
	defer f.Close() //nolint:errcheck // only read
	info, err := f.Stat()
	if err != nil {
		return picture{}, err
	}
	config, _, err := image.DecodeConfig(io.NewSectionReader(f, 0, info.Size()))
	if err != nil {
		return picture{}, fmt.Errorf("%s: not a readable image: %w", path, err)
	}
	limit := int(min(freePixels+pixelsPerByte*info.Size(), maxPixels))
	if min(config.Width, config.Height) < 1 || config.Width > limit/config.Height {
		return picture{}, fmt.Errorf("%s: want from 1 to %d pixels in a file of its size, got %d by %d", path, limit, config.Width, config.Height)
	}
	img, format, err := image.Decode(f)
	if err == nil && img.Bounds().Empty() {
		err = io.ErrUnexpectedEOF
	}
	if err != nil {
		return picture{}, fmt.Errorf("%s: damaged image: %w", path, err)
	}
	return picture{img, format}, nil
}

// shape returns the height, the width, and 1 or 3 channels.
func (p picture) shape() []int {
	channels := 3
	switch p.Image.(type) {
	case *image.Gray, *image.Gray16:
		channels = 1
	}
	return []int{p.Bounds().Dy(), p.Bounds().Dx(), channels}
}

// A tap is a position between two neighbouring pixels on one axis.
type tap struct {
	low, high int
	weight    float32 // of high
}

// newTap locates the centre of pixel i on an axis of n pixels, each 1/scale times as large.
func newTap(i int, scale float32, n int) tap {
	position := max(float32((float32(i)+0.5)*scale)-0.5, 0)
	low := min(int(position), n-1)
	return tap{low, min(low+1, n-1), position - float32(low)}
}

// blend interpolates between the corners of a square. Its conversions forbid
// fused multiply-adds, so that all processors give the same bits.
func blend(x, y tap, topLeft, topRight, bottomLeft, bottomRight uint8) float32 {
	top := float32(topLeft) + float32((float32(topRight)-float32(topLeft))*x.weight)
	bottom := float32(bottomLeft) + float32((float32(bottomRight)-float32(bottomLeft))*x.weight)
	return top + float32((bottom-top)*y.weight)
}

// resize fills dst with values from 0 to 255, as tf.image.resize does by
// default: bilinear between pixel centres, with no antialiasing or rounding.
func (p picture) resize(dst []float32, shape []int) {
	height, width, channels := shape[0], shape[1], shape[2]
	bounds := p.Bounds()
	at := func(x, y int) [4]uint8 {
		c := p.pixel(bounds.Min.X+x, bounds.Min.Y+y)
		if channels == 1 {
			c.R = uint8((299*int(c.R) + 587*int(c.G) + 114*int(c.B) + 500) / 1000)
		}
		return [4]uint8{c.R, c.G, c.B, c.A}
	}
	for row := range height {
		y := newTap(row, float32(bounds.Dy())/float32(height), bounds.Dy())
		for col := range width {
			x := newTap(col, float32(bounds.Dx())/float32(width), bounds.Dx())
			a := at(x.low, y.low)
			b, c, d := a, a, a
			if x.weight != 0 || y.weight != 0 {
				b, c, d = at(x.high, y.low), at(x.low, y.high), at(x.high, y.high)
			}
			for k := range channels {
				dst[k] = blend(x, y, a[k], b[k], c[k], d[k])
			}
			dst = dst[channels:]
		}
	}
}

// pixel returns a colour as it is stored: never multiplied by its alpha.
func (p picture) pixel(x, y int) color.NRGBA {
	switch img := p.Image.(type) {
	case *image.NRGBA:
		return img.NRGBAAt(x, y)
	case *image.RGBA: // decoders use it only for opaque images
		return color.NRGBA(img.RGBAAt(x, y))
	case *image.NRGBA64:
		c := img.NRGBA64At(x, y)
		return color.NRGBA{uint8(c.R >> 8), uint8(c.G >> 8), uint8(c.B >> 8), uint8(c.A >> 8)}
	case *image.YCbCr:
		return p.fromYCbCr(img, x, y, 0xff)
	case *image.NYCbCrA:
		return p.fromYCbCr(&img.YCbCr, x, y, img.A[img.AOffset(x, y)])
	}
	return color.NRGBAModel.Convert(p.At(x, y)).(color.NRGBA)
}

// fromYCbCr converts a pixel as libjpeg and libwebp do. Package image differs
// from them: it repeats halved chroma where they interpolate it, and takes
// WebP's video range for JPEG's full range.
func (p picture) fromYCbCr(img *image.YCbCr, x, y int, alpha uint8) color.NRGBA {
	across, down := tap{low: x, high: x}, tap{low: y, high: y}
	halved := func(i, n int) tap {
		t := newTap(i, 0.5, (n+1)/2)
		return tap{2 * t.low, 2 * t.high, t.weight}
	}
	ratio := img.SubsampleRatio
	if ratio == image.YCbCrSubsampleRatio420 || ratio == image.YCbCrSubsampleRatio422 {
		across = halved(x, img.Rect.Dx())
	}
	if ratio == image.YCbCrSubsampleRatio420 || ratio == image.YCbCrSubsampleRatio440 {
		down = halved(y, img.Rect.Dy())
	}
	a, b := img.COffset(across.low, down.low), img.COffset(across.high, down.low)
	c, d := img.COffset(across.low, down.high), img.COffset(across.high, down.high)
	luma := float32(img.Y[img.YOffset(x, y)])
	cb := blend(across, down, img.Cb[a], img.Cb[b], img.Cb[c], img.Cb[d]) - 128
	cr := blend(across, down, img.Cr[a], img.Cr[b], img.Cr[c], img.Cr[d]) - 128
	if p.format == "webp" {
		luma, cb, cr = (luma-16)*255/219, cb*255/224, cr*255/224
	}
	channel := func(ofBlue, ofRed float32) uint8 {
		return uint8(min(max(luma+float32(ofBlue*cb)+float32(ofRed*cr)+0.5, 0), 255))
	}
	return color.NRGBA{channel(0, 1.402), channel(-0.344136, -0.714136), channel(1.772, 0), alpha}
}
