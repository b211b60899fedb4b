package importer

import (
	"slices"

	"github.com/go-qat/qat/internal/shapes"
	"github.com/go-qat/qat/layers"
)

// A Window slides over the pixels of images, or the steps of sequences. Its lists
// have an entry for each such axis. All but Size may be nil.
type Window struct {
	Size, Strides, Dilations []int
	// Pads has the padding before each axis, and then that after each.
	Pads []int
	// Same, if not 0, pads so that a stride of 1 keeps the size.
	Same Side
}

// A Side is where padding goes that cannot be split evenly.
type Side int

// The sides. Keras and TFLite choose the first.
const (
	After Side = 1 + iota
	Before
)

// A slide is a checked window over an image, or over a sequence as an image of one row.
type slide struct {
	shapes.Window
	x      Value // with channels last
	rank   int
	extent [2]int
}

// isImage reports whether x is a batch of sequences or of images.
func (x Value) isImage() bool { return !x.unbatched && (len(x.shape) == 2 || len(x.shape) == 3) }

// channelsLast returns an image, stored as Keras's layers want it.
func (b *Builder) channelsLast(x Value) Value { return b.layout(x, !b.ChannelsLast) }

// splitChannels parts a list with an entry for each axis of an image's sample.
func splitChannels[T any](b *Builder, axes []T) (channels T, pixels []T) {
	if b.ChannelsLast {
		return axes[len(axes)-1], axes[:len(axes)-1]
	}
	return axes[0], axes[1:]
}

// joinChannels is the inverse of splitChannels.
func joinChannels[T any](b *Builder, channels T, pixels []T) []T {
	if b.ChannelsLast {
		return append(slices.Clone(pixels), channels)
	}
	return append([]T{channels}, pixels...)
}

func (b *Builder) channels(x Value) int {
	channels, _ := splitChannels(b, x.shape)
	return channels
}

func ofRank(x Value, sequence, image layers.Layer) layers.Layer {
	if len(x.shape) == 2 {
		return sequence
	}
	return image
}

// Complete checks a window over x, and returns it with no list left nil.
func (b *Builder) Complete(x Value, w Window) Window {
	if !x.isImage() && !x.isVolume() {
		b.Fail("want a batch of sequences, images or volumes, got shape %s", b.shapeText(x))
		return w
	}
	rank := len(x.shape) - 1
	checked := func(what string, list []int, n, least int) []int {
		if list == nil {
			return slices.Repeat([]int{least}, n)
		}
		if len(list) != n || slices.Min(list) < least || slices.Max(list) > shapes.MaxElements {
			b.Fail("want %d numbers from %d as its %s, got %s", n, least, what, Text(list))
		}
		return list
	}
	w.Size = checked("window", append([]int{}, w.Size...), rank, 1)
	w.Strides, w.Dilations = checked("strides", w.Strides, rank, 1), checked("dilations", w.Dilations, rank, 1)
	w.Pads = checked("pads", w.Pads, 2*rank, 0)
	return w
}

// slide returns a window over x, with its padding worked out. It is of no use after an error.
func (b *Builder) slide(x Value, w Window) slide {
	w = b.Complete(x, w)
	if x.isVolume() {
		b.Fail("want a batch of sequences or of images, got shape %s", b.shapeText(x))
	}
	if b.err != nil {
		return slide{}
	}
	s := slide{Window: shapes.Point, x: b.channelsLast(x), rank: len(w.Size), extent: [2]int{1, 1}}
	_, pixels := splitChannels(b, x.shape)
	first := 2 - s.rank
	copy(s.extent[first:], pixels)
	copy(s.Size[first:], w.Size)
	copy(s.Stride[first:], w.Strides)
	copy(s.Dilation[first:], w.Dilations)
	for i, amount := range w.Pads {
		s.Pad[first+i%s.rank][i/s.rank] = amount
	}
	if w.Same != 0 {
		s.Pad = s.samePadding()
	}
	if w.Same == Before {
		slices.Reverse(s.Pad[0][:])
		slices.Reverse(s.Pad[1][:])
	}
	return s
}

func (s slide) axes(pair [2]int) []int { return pair[2-s.rank:] }

// samePadding returns that which Keras calls "same".
func (s slide) samePadding() [2][2]int { return s.Same(s.extent[0], s.extent[1]).Pad }

// margins returns the padding of each axis of s.x.
func (b *Builder) margins(s slide) [][2]int { return joinChannels(b, [2]int{}, s.Pad[2-s.rank:]) }

// outputShape returns that of a sample that the window leaves.
func (b *Builder) outputShape(s slide, channels int) []int {
	out, err := s.Output(s.extent[0], s.extent[1])
	b.OK(err)
	return joinChannels(b, channels, s.axes(out))
}
