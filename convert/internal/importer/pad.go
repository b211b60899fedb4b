package importer

import (
	"slices"

	"github.com/go-qat/qat/internal/shapes"
	"github.com/go-qat/qat/layers"
)

// A Border gives the position, of n, that stands for a position i beyond them.
type Border func(i, n int) int

// Edge is the [Border] that repeats the nearest element.
func Edge(i, n int) int { return min(max(i, 0), n-1) }

// Wrap is the [Border] that goes on from the other end.
func Wrap(i, n int) int { return (i%n + n) % n }

// Reflect is the [Border] that mirrors the elements about the nearest one.
func Reflect(i, n int) int {
	i = Wrap(i, max(2*n-2, 1))
	return min(i, 2*n-2-i)
}

// Pad adds a margin before and after each axis of x, where a negative one crops.
// The margins hold zeros if the border is nil.
func (b *Builder) Pad(x Value, margins [][2]int, border Border) Value {
	var axes []int
	for axis, pair := range margins {
		if min(pair[0], pair[1]) < -shapes.MaxElements || max(pair[0], pair[1]) > shapes.MaxElements {
			b.Fail("cannot pad by %s", Text(pair[:]))
			return x
		}
		if pair != [2]int{} {
			axes = append(axes, axis)
		}
	}
	x, indices := b.along(x, axes...)
	added := make([][2]int, len(x.shape))
	for i, index := range indices {
		pair := margins[axes[i]]
		before, after := min(pair[0], 0), min(pair[1], 0) // which crop
		if x.shape[index]+before+after < 1 {
			b.Fail("the margins %v leave nothing of a size of %d", pair, x.shape[index])
			return x
		}
		x = b.slice(x, index, Range{-before, x.shape[index] + before + after, 1})
		added[index] = [2]int{pair[0] - before, pair[1] - after}
	}
	if border == nil {
		return b.zeroPad(x, added)
	}
	return b.extend(x, added, border)
}

// extend pads each axis of a sample of x with its own elements.
func (b *Builder) extend(x Value, margins [][2]int, border Border) Value {
	for axis, pair := range margins {
		n := x.shape[axis]
		if pair == [2]int{} || !b.Spend(pair[0]+n+pair[1]) {
			continue
		}
		positions := make([]int, pair[0]+n+pair[1])
		for i := range positions {
			positions[i] = border(i-pair[0], n)
		}
		x = b.take(x, axis, positions)
	}
	return x
}

// zeroPad puts zeros around each axis of a sample of x.
func (b *Builder) zeroPad(x Value, margins [][2]int) Value {
	if !slices.ContainsFunc(margins, func(pair [2]int) bool { return pair != [2]int{} }) {
		return x
	}
	var l layers.Layer
	channels, pixels := splitChannels(b, margins)
	if (len(x.shape) == 2 || len(x.shape) == 3) && channels == [2]int{} {
		// A convolution takes this layer for its own padding.
		zeros := new(layers.ZeroPadding2D)
		for _, pair := range pixels {
			zeros.Padding = append(zeros.Padding, pair[:]...)
		}
		x, l = b.channelsLast(x), ofRank(x, (*layers.ZeroPadding1D)(zeros), zeros)
	} else {
		widths := slices.Repeat([]any{[]any{0.0, 0.0}}, len(x.shape)+1)
		for axis, pair := range margins {
			widths[x.stored(axis)] = []any{float64(pair[0]), float64(pair[1])}
		}
		l = operation("Pad", map[string]any{"pad_width": widths})
	}
	x.shape = slices.Clone(x.shape)
	for axis, pair := range margins {
		x.shape[axis] += pair[0] + pair[1]
	}
	return b.arrange(l, x)
}
