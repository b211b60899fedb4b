package layers

import (
	"slices"
	"strings"

	"github.com/go-qat/qat/internal/graph"
)

// maxExtent bounds a window's size, stride and dilation, and any factor or
// margin, so that their products cannot overflow.
const maxExtent = 1 << 20

// spatial applies f to x as an image of height, width and channels. A sequence,
// of rank 1, is an image of one row, and a volume keeps its three axes.
// If f returns a vector, so does spatial.
func (b *Builder) spatial(x *Value, rank int, format string, f func(image *Value) *Value) *Value {
	first := format == "channels_first"
	switch {
	case !first && format != "channels_last":
		return b.Errorf(`want the data_format "channels_last" or "channels_first", got %q`, format)
	case len(x.Shape) != rank+1:
		return b.Errorf("want an input of %d axes beside the batch, got shape %v", rank+1, x.Shape)
	case first:
		x, _ = b.moveLast(x, []int{0})
	}
	if rank == 1 {
		x = b.reshape(x, append([]int{1}, x.Shape...)...)
	}
	if b.Failed() {
		return x
	}
	y := f(x)
	if len(y.Shape) == 1 {
		return y
	}
	if rank == 1 {
		y = b.reshape(y, y.Shape[1:]...)
	}
	if first {
		y, _ = b.moveLast(y, count(rank))
	}
	return y
}

// extents reports whether a setting has a valid number for each axis. One number
// stands for all axes, and the setting is filled out to say so.
func (b *Builder) extents(key string, setting *[]int, rank int) bool {
	if len(*setting) == 1 {
		*setting = slices.Repeat(*setting, rank)
	}
	if len(*setting) != rank || slices.Min(*setting) < 1 || slices.Max(*setting) > maxExtent {
		b.Errorf("want %d numbers from 1 to %d as %s, got %v", rank, maxExtent, key, *setting)
		return false
	}
	return true
}

// pair returns a setting for rows and columns.
func (b *Builder) pair(key string, setting *[]int, rank int) [2]int {
	if !b.extents(key, setting, rank) {
		return [2]int{1, 1}
	}
	return [2]int(append([]int{1}, *setting...)[rank-1:])
}

// A slide holds the settings of a sliding window.
type slide struct {
	rank                    int
	size, strides, dilation *[]int
	padding                 string
}

func (b *Builder) window(s slide, image *Value) graph.Window {
	w := graph.Window{
		Size:     b.pair("the window's size", s.size, s.rank),
		Stride:   b.pair("strides", s.strides, s.rank),
		Dilation: b.pair("dilation_rate", s.dilation, s.rank),
	}
	switch padding := strings.ToLower(s.padding); {
	case padding == "same":
		return w.Same(image.Shape[0], image.Shape[1])
	case padding == "causal" && s.rank == 1:
		w.Pad[1][0] = w.Span(1) - 1
	case padding != "valid":
		b.Errorf(`want the padding "valid", "same" or, in one dimension, "causal", got %q`, s.padding)
	}
	return w
}

// kernelShape returns Keras's shape for a kernel of this window.
func (s slide) kernelShape(channels ...int) []int { return slices.Concat(*s.size, channels) }
