package csource

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/go-qat/qat/integer"
)

// A dspDepthwise takes a strip of neighbouring pixels through one channel at a time. Each code is loaded
// once for all the windows that hold it, and shares a word with the next, for SMLAD.
//
// A kernel is given a pointer for each row of its windows, which for padding points to a row of zero points.
// Padded columns are written into the kernel, so the strips at the image's sides have kernels of their own.
// With a depth multiplier, a call computes one of the outputs of each channel.
type dspDepthwise struct {
	tiled
	pixels   int       // of a strip
	segments []segment // of each row of the window
}

// A segment is as much of a window's row as has its weights in registers at once.
type segment struct {
	taps    []int
	columns [][2]int // those of the input that share a word, counted from the strip's first tap
	words   [][2]int // the taps whose weights share a word
}

const (
	stripRegisters = 11 // for sums, weights, and two or more codes
	segmentTaps    = 5
)

func newDSPDepthwise(t tiled) form {
	const maxProducts, maxKernels = 400, 5 // each is written out
	t.weighted = t.asRow()
	for most := min(stripRegisters-4, maxProducts/t.Taps()); most > 0; most-- {
		d := dspDepthwise{tiled: t, pixels: ceilDiv(t.out[1], ceilDiv(t.out[1], most))}
		for taps := range slices.Chunk(count0(t.Size[1]), ceilDiv(t.Size[1], ceilDiv(t.Size[1], segmentTaps))) {
			d.segments = append(d.segments, d.segment(taps))
		}
		farthest := max(d.span()-1, (d.pixels-1)*d.multiplier()) * d.pixelBytes()
		if d.pixels+d.weightRegisters()+2 <= stripRegisters && farthest <= maxOffset && len(d.strips()) <= maxKernels {
			return d
		}
	}
	return nil
}

// count0 returns 0 to n − 1.
func count0(n int) (numbers []int) {
	for i := range n {
		numbers = append(numbers, i)
	}
	return numbers
}

// column returns the one that a tap of a pixel reads.
func (d dspDepthwise) column(pixel, tap int) int { return pixel*d.Stride[1] + tap*d.Dilation[1] }

// tapsAt returns those by which a pixel reads two columns, or none.
func (d dspDepthwise) tapsAt(s segment, pixel int, columns [2]int) [2]int {
	taps := [2]int{none, none}
	for _, tap := range s.taps {
		i := slices.Index(columns[:], d.column(pixel, tap))
		if i >= 0 {
			taps[i] = tap
		}
	}
	return taps
}

func (d dspDepthwise) segment(taps []int) segment {
	var columns []int
	for pixel := range d.pixels {
		for _, tap := range taps {
			columns = append(columns, d.column(pixel, tap))
		}
	}
	slices.SortFunc(columns, func(a, b int) int { return cmp.Or(a%d.Dilation[1]-b%d.Dilation[1], a-b) })
	s := segment{taps: taps, columns: inPairs(slices.Compact(columns))}
	alone := slices.Clone(taps)
	for _, pair := range s.columns {
		for pixel := range d.pixels {
			word := d.tapsAt(s, pixel, pair)
			if !slices.Contains(word[:], none) && !slices.Contains(s.words, word) {
				s.words = append(s.words, word)
				alone = slices.DeleteFunc(alone, func(tap int) bool { return slices.Contains(word[:], tap) })
			}
		}
	}
	s.words = append(s.words, inPairs(alone)...)
	return s
}

func (d dspDepthwise) weightRegisters() (most int) {
	for _, s := range d.segments {
		most = max(most, len(s.words))
	}
	return most
}

// pixelBytes returns the size of one of the input.
func (d dspDepthwise) pixelBytes() int { return d.in[2] * d.Output.Type.Bytes() }

func (d dspDepthwise) multiplier() int { return d.out[2] / d.in[2] }

// span returns the most columns of the input from a strip's first to its last.
func (d dspDepthwise) span() int { return min(d.column(d.pixels-1, d.Size[1]-1)+1, d.in[1]) }

// A strip is how some neighbouring strips of a row lie on the input.
type strip struct {
	pixels  int
	visible [2]int // the first column that is not padding, and the end of those
	Kernel  string
	End     int // the column of the output at which they end
	repeats int
}

func (d dspDepthwise) strips() (all []strip) {
	for first := 0; first < d.out[1]; first += d.pixels {
		pixels, left := min(d.pixels, d.out[1]-first), first*d.Stride[1]-d.Pad[1][0]
		visible := [2]int{max(-left, 0), min(d.in[1]-left, d.column(pixels-1, d.Size[1]-1)+1)}
		if len(all) == 0 || all[len(all)-1].pixels != pixels || all[len(all)-1].visible != visible {
			all = append(all, strip{pixels: pixels, visible: visible})
		}
		last := &all[len(all)-1]
		last.End, last.repeats = first+pixels, last.repeats+1
	}
	return all
}

// workspace holds a row of zero points, if any window needs it.
func (d dspDepthwise) workspace() int {
	first, end := d.inside(0)
	if end-first == d.out[0] {
		return 0
	}
	return d.span() * d.pixelBytes()
}

func (d dspDepthwise) define(f *file, id string) {
	d.tiled = d.straightened(0)
	words := d.stream()
	array(f, codeType(integer.Int32), id+"_constants", words)
	strips := d.strips()
	for i, s := range strips {
		strips[i].Kernel = f.kernel(fmt.Sprint(id, "_strip", i), d.assemble(s))
	}
	f.code += driverBytes
	f.need("limit")
	f.define("%s", f.render("cortex-m4/depthwise", map[string]any{
		"Reader": d.reader(id), "Type": d.Output.Type, "Pixels": d.pixels, "Padding": d.workspace(), "Strips": strips,
		"Multiplier": d.multiplier(), "Words": len(words) / d.multiplier(),
	}))
}

// stream returns, for each channel in the order of the calls, the start of its sums, the words of each row,
// and its scaling.
func (d dspDepthwise) stream() (words []int32) {
	for i := range d.channels {
		c := i%d.in[2]*d.multiplier() + i/d.in[2]
		if d.requantizer.straight {
			words = append(words, d.channels[c].bias)
		}
		for row := range d.Size[0] {
			weight := func(tap int) int32 {
				if tap == none {
					return 0
				}
				return d.weight(c, row*d.Size[1]+tap)
			}
			for _, s := range d.segments {
				for _, taps := range s.words {
					words = append(words, joinHalves(weight(taps[0]), weight(taps[1])))
				}
			}
		}
		words = append(words, d.words(c, 0, false)...)
	}
	return words
}
