package data

import (
	"errors"
	"fmt"
	"image"
	"math"
)

// A maskSurvey is what one mask holds.
type maskSurvey struct {
	greys   []uint16       // the distinct grey values, if it has no palette
	palette map[uint8]rgba // the entries that it uses, if it has one
	lossy   bool           // it is black and white but for the noise of its compression
}

// isLossy reports whether compression has changed the values.
func (p picture) isLossy() bool {
	switch p.Image.(type) {
	case *image.YCbCr, *image.NYCbCrA:
		return true
	}
	return p.format == "jpeg"
}

// surveyMask reads the mask at path, which is for the image at picturePath.
func surveyMask(path, picturePath string) (maskSurvey, error) {
	p, err := readPicture(path)
	if err != nil {
		return maskSurvey{}, err
	}
	width, height := p.size()
	err = withImageFile(picturePath, func(f imageFile) error {
		if f.orientation.transposed() {
			f.width, f.height = f.height, f.width
		}
		if width != height && f.width == height && f.height == width {
			return fmt.Errorf("upright, as any EXIF data says, it is %d wide and %d high, "+
				"but its mask %s lies on its side", f.width, f.height, path)
		}
		return nil
	})
	if err != nil {
		return maskSurvey{}, err
	}
	s := maskSurvey{lossy: p.isLossy()}
	if img, ok := p.Image.(*image.Paletted); ok {
		s.palette = usedPalette(p, img)
	} else if s.lossy {
		err = checkLossyMask(p)
	} else {
		s.greys, err = distinctGreys(p)
	}
	if err != nil {
		return s, fmt.Errorf("%s: %w", path, err)
	}
	return s, nil
}

// points yields the stored place of each pixel.
func (p picture) points(yield func(x, y int) bool) {
	bounds := p.Bounds()
	for y := bounds.Min.Y; y < bounds.Max.Y; y++ {
		for x := bounds.Min.X; x < bounds.Max.X; x++ {
			if !yield(x, y) {
				return
			}
		}
	}
}

func usedPalette(p picture, img *image.Paletted) map[uint8]rgba {
	var seen [math.MaxUint8 + 1]bool
	palette := map[uint8]rgba{}
	for x, y := range p.points {
		index := img.ColorIndexAt(x, y)
		if !seen[index] {
			seen[index], palette[index] = true, p.pixel(x, y)
		}
	}
	return palette
}

func (c rgba) isGrey() bool { return c[0] == c[1] && c[1] == c[2] }

const maskAdvice = "save the masks as PNG, with class numbers as grey values or as palette indices"

func errColour(c rgba) error {
	return fmt.Errorf("the mask has the colour %v, and nothing says which class that is; %s", c[:3], maskAdvice)
}

func distinctGreys(p picture) (greys []uint16, err error) {
	seen := make([]bool, int(p.white)+1)
	alpha := p.pixel(p.stored(0, 0))[3]
	for x, y := range p.points {
		switch c := p.pixel(x, y); {
		case !c.isGrey():
			return nil, errColour(c)
		case c[3] != alpha:
			return nil, errors.New("the mask is partly transparent; " + maskAdvice)
		case !seen[c[0]]:
			seen[c[0]], greys = true, append(greys, c[0])
		}
	}
	return greys, nil
}

// checkLossyMask refuses a mask that was not black and white before it was compressed.
// The noise of that changes from pixel to pixel, while a third class is a patch of grey.
func checkLossyMask(p picture) error {
	const noise, patch = 32, 3
	bounds := p.Bounds()
	depths := make([]int, bounds.Dx()) // how many grey pixels end at the last row, in each column
	run, brightest := 0, uint16(0)
	for x, y := range p.points {
		c, column := p.pixel(x, y), x-bounds.Min.X
		if max(c[0], c[1], c[2])-min(c[0], c[1], c[2]) > noise {
			return errColour(c)
		}
		brightest = max(brightest, c[1])
		depths[column]++
		if c[1] < noise || c[1] > math.MaxUint8-noise {
			depths[column] = 0
		}
		if column == 0 {
			run = 0
		}
		run++
		if depths[column] < patch {
			run = 0
		}
		if run == patch {
			return errLossy
		}
	}
	if 0 < brightest && brightest <= math.MaxUint8/2 {
		return errLossy
	}
	return nil
}

var errLossy = errors.New("the mask is not black and white, and lossy compression has blurred its classes; " + maskAdvice)
