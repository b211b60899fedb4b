package data

import (
	"fmt"
	"image"
	"maps"
	"math"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"
)

// A maskCoding says how the pixels of masks give class numbers. It is settled
// for a whole data set, because one mask may lack most classes.
type maskCoding struct {
	pictures, masks []string // of every split

	indices bool // those of a palette count, and not the greys that they stand for
	binary  bool // black is class 0 and white is class 1
}

// resize fills dst with the class number of the pixel that is nearest to the centre of each.
func (c *maskCoding) resize(dst []float32, p picture, height, width int) {
	nearest := func(i, n, own int) int { return int((2*int64(i) + 1) * int64(own) / (2 * int64(n))) }
	ownWidth, ownHeight := p.size()
	paletted, _ := p.Image.(*image.Paletted)
	lossy := p.isLossy()
	for row := range height {
		for col := range width {
			x, y := p.stored(nearest(col, width, ownWidth), nearest(row, height, ownHeight))
			var class uint16
			if c.indices && paletted != nil {
				class = uint16(paletted.ColorIndexAt(x, y))
			} else {
				class = p.pixel(x, y)[1]
			}
			if lossy {
				class /= 128
			} else if c.binary {
				class = min(class, 1)
			}
			dst[row*width+col] = float32(class)
		}
	}
}

// A maskCensus is what all the masks of a data set hold. Its strings name a mask that shows each thing.
type maskCensus struct {
	greys, indices, paletteGreys maskValues
	palette                      map[uint8]rgba
	coloured                     string // the greys of its palette do not tell its indices apart
	repainted                    string // it gives an index another colour than an earlier mask does
	lossy                        string
}

// maskValues are the distinct values of some masks.
type maskValues struct {
	between map[uint16]string // those that are neither black nor white
	white   bool
}

func (v *maskValues) add(value uint16, path string) {
	switch {
	case value == math.MaxUint8, value == math.MaxUint16:
		v.white = true
	case value != 0 && v.between == nil:
		v.between = map[uint16]string{value: path}
	case value != 0:
		v.between[value] = path
	}
}

func (c *maskCensus) add(s maskSurvey, path string) {
	for _, grey := range s.greys {
		c.greys.add(grey, path)
	}
	seen := map[rgba]bool{}
	for index, colour := range s.palette {
		c.indices.add(uint16(index), path)
		c.paletteGreys.add(colour[0], path)
		if !colour.isGrey() || seen[colour] {
			c.coloured = path
		}
		seen[colour] = true
		if earlier, ok := c.palette[index]; ok && earlier != colour {
			c.repainted = path
		}
		c.palette[index] = colour
	}
	if s.lossy {
		c.lossy = path
	}
}

// inverted reports whether the palettes are only white and black, in that order.
func (c *maskCensus) inverted() bool {
	return c.coloured == "" && c.paletteGreys.between == nil && len(c.palette) == 2 && c.palette[0][0] == math.MaxUint8
}

// countMasks reads every mask, a few at a time.
func (o *opener) countMasks() (*maskCensus, error) {
	census := &maskCensus{palette: map[uint8]rgba{}}
	masks := o.masks.masks
	surveys := make([]maskSurvey, 256)
	for start := 0; start < len(masks); start += len(surveys) {
		if o.Progress != nil {
			o.Progress("reading masks", start, len(masks))
		}
		batch := masks[start:min(start+len(surveys), len(masks))]
		var group errgroup.Group
		group.SetLimit(runtime.GOMAXPROCS(0))
		for i, path := range batch {
			group.Go(func() (err error) {
				surveys[i], err = surveyMask(path, o.masks.pictures[start+i])
				return err
			})
		}
		if err := group.Wait(); err != nil {
			return nil, err
		}
		for i, path := range batch {
			census.add(surveys[i], path)
		}
	}
	return census, nil
}

// settleMasks chooses the coding of the masks, or says why they have none.
func (o *opener) settleMasks() error {
	census, err := o.countMasks()
	if err != nil {
		return err
	}
	if census.repainted != "" && census.coloured != "" {
		return fmt.Errorf("%s has another palette than earlier masks, so an index may not be the same class in all; %s",
			census.repainted, maskAdvice)
	}
	// Programs that shrink files turn some grey masks into palettes, each with its own order.
	hasGreys := census.greys.white || census.greys.between != nil || census.lossy != ""
	o.masks.indices = census.coloured != "" || census.repainted == "" && !hasGreys
	paletted := census.paletteGreys
	if o.masks.indices {
		paletted = census.indices
	}
	between := map[uint16]string{}
	maps.Copy(between, census.greys.between)
	maps.Copy(between, paletted.between)
	values := slices.Sorted(maps.Keys(between))
	o.masks.binary = len(values) == 0
	white := census.greys.white || paletted.white

	// Blurred edges have many greys near white. Classes have at most a value or two there, for pixels to ignore.
	const light = 190
	first, _ := slices.BinarySearch(values, light)
	switch {
	case o.masks.indices && census.inverted():
		return fmt.Errorf("index 0 of the palette of %s is white, so either black or white may be class 0; "+
			"save the masks as grey", o.masks.masks[0])
	case white && len(values)-first > 2:
		return fmt.Errorf("the masks have soft edges, such as the value %d in %s, and so are not class numbers; "+
			"threshold them, and resize them only by nearest neighbour", values[first], between[values[first]])
	case census.lossy != "" && !o.masks.binary:
		return fmt.Errorf("%s is black and white, but %s has the class %d; %s",
			census.lossy, between[values[0]], values[0], maskAdvice)
	case o.masks.binary && (white || census.lossy != ""):
		o.notef("the masks are black and white, which are read as the classes 0 and 1")
	}
	return nil
}
