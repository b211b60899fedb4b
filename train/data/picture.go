package data

import (
	"image"
	"image/color"
	"math"
)

// A picture is a decoded image file.
type picture struct {
	image.Image // as stored, which may not be upright
	format      string
	orientation orientation
	white       uint16 // the largest value of a channel
}

// size returns the width and height of the upright picture.
func (p picture) size() (width, height int) {
	size := p.Bounds().Size()
	if p.orientation.transposed() {
		return size.Y, size.X
	}
	return size.X, size.Y
}

// stored returns where a pixel of the upright picture is in p.Image.
func (p picture) stored(x, y int) (int, int) {
	bounds := p.Bounds()
	x, y = p.orientation.stored(x, y, bounds.Dx(), bounds.Dy())
	return bounds.Min.X + x, bounds.Min.Y + y
}

// shape returns the height, the width, and 1 or 3 channels.
func (p picture) shape() []int {
	channels := 3
	switch p.Image.(type) {
	case *image.Gray, *image.Gray16:
		channels = 1
	}
	width, height := p.size()
	return []int{height, width, channels}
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
func blend[T uint8 | uint16](x, y tap, topLeft, topRight, bottomLeft, bottomRight T) float32 {
	top := float32(topLeft) + float32((float32(topRight)-float32(topLeft))*x.weight)
	bottom := float32(bottomLeft) + float32((float32(bottomRight)-float32(bottomLeft))*x.weight)
	return top + float32((bottom-top)*y.weight)
}

// resize fills dst with a sample of the field f, in values from 0 to 255. It works as
// tf.image.resize does by default: bilinear between pixel centres, with no antialiasing or rounding.
func (p picture) resize(dst []float32, f Field) {
	height, width, channels := imageSizes(f)
	pixelStep, channelStep := channels, 1
	if f.ChannelsFirst {
		pixelStep, channelStep = 1, height*width
	}
	ownWidth, ownHeight := p.size()
	at := func(x, y int) rgba {
		c := p.pixel(p.stored(x, y))
		if channels == 1 {
			c[0] = uint16((299*int(c[0]) + 587*int(c[1]) + 114*int(c[2]) + 500) / 1000)
		}
		return c
	}
	for row := range height {
		y := newTap(row, float32(ownHeight)/float32(height), ownHeight)
		for col := range width {
			x := newTap(col, float32(ownWidth)/float32(width), ownWidth)
			a := at(x.low, y.low)
			b, c, d := a, a, a
			if x.weight != 0 || y.weight != 0 {
				b, c, d = at(x.high, y.low), at(x.low, y.high), at(x.high, y.high)
			}
			for k := range channels {
				dst[(row*width+col)*pixelStep+k*channelStep] = blend(x, y, a[k], b[k], c[k], d[k])
			}
		}
	}
	if p.white != math.MaxUint8 {
		for i, v := range dst {
			dst[i] = float32(float64(v) * math.MaxUint8 / float64(p.white))
		}
	}
}

// An rgba is red, green, blue and alpha, each from 0 to a picture's white.
type rgba [4]uint16

func fromNRGBA(c color.NRGBA) rgba { return rgba{uint16(c.R), uint16(c.G), uint16(c.B), uint16(c.A)} }

func fromNRGBA64(c color.NRGBA64) rgba { return rgba{c.R, c.G, c.B, c.A} }

// pixel returns a stored colour, never multiplied by its alpha.
func (p picture) pixel(x, y int) rgba {
	switch img := p.Image.(type) {
	case *image.Gray:
		v := uint16(img.GrayAt(x, y).Y)
		return rgba{v, v, v, p.white}
	case *image.Gray16:
		v := img.Gray16At(x, y).Y
		return rgba{v, v, v, p.white}
	case *image.NRGBA:
		return fromNRGBA(img.NRGBAAt(x, y))
	case *image.RGBA:
		c := img.RGBAAt(x, y)
		if c.A == math.MaxUint8 {
			return fromNRGBA(color.NRGBA(c))
		}
	case *image.NRGBA64:
		return fromNRGBA64(img.NRGBA64At(x, y))
	case *image.RGBA64:
		return fromNRGBA64(color.NRGBA64Model.Convert(img.RGBA64At(x, y)).(color.NRGBA64))
	case *image.YCbCr:
		return p.fromYCbCr(img, x, y, 0xff)
	case *image.NYCbCrA:
		return p.fromYCbCr(&img.YCbCr, x, y, img.A[img.AOffset(x, y)])
	}
	return fromNRGBA(color.NRGBAModel.Convert(p.At(x, y)).(color.NRGBA))
}

// fromYCbCr converts a pixel as libjpeg and libwebp do. Package image differs
// from them: it repeats halved chroma where they interpolate it, and takes
// WebP's video range for JPEG's full range.
func (p picture) fromYCbCr(img *image.YCbCr, x, y int, alpha uint8) rgba {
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
	channel := func(ofBlue, ofRed float32) uint16 {
		return uint16(min(max(luma+float32(ofBlue*cb)+float32(ofRed*cr)+0.5, 0), 255))
	}
	return rgba{channel(0, 1.402), channel(-0.344136, -0.714136), channel(1.772, 0), uint16(alpha)}
}
