package floatmodel

import (
	"slices"

	"github.com/go-qat/qat/internal/shapes"
	"github.com/go-qat/qat/layers"
)

// edges gives, by ONNX's mode, the position of n that stands for one beyond them.
var edges = map[string]func(i, n int) int{
	"edge": func(i, n int) int { return min(max(i, 0), n-1) },
	"wrap": wrap,
	"reflect": func(i, n int) int {
		i = wrap(i, max(2*n-2, 1))
		return min(i, 2*n-2-i)
	},
}

func wrap(i, n int) int { return (i%n + n) % n }

func (r *reader) padNode() {
	x, pads, axes := r.tensor(0), r.list("pads", 1), r.constant(3).ints()
	mode, value := r.choice("mode", "constant", "reflect", "edge", "wrap"), r.number("value", 2, 0)
	if len(axes) == 0 {
		axes = ramp(len(r.full(x)))
	}
	if len(pads) != 2*len(axes) || slices.ContainsFunc(pads, func(n int) bool { return n < -shapes.MaxElements || n > shapes.MaxElements }) {
		r.fail("want two margins for each of %d axes, got %s", len(axes), shapeText(pads[:min(len(pads), 2*maxRank)]))
		return
	}
	var changed []int
	var margins [][2]int
	for i, axis := range r.resolve(axes, len(r.full(x))) {
		if pair := [2]int{pads[i], pads[len(axes)+i]}; pair != [2]int{} {
			changed, margins = append(changed, axis), append(margins, pair)
		}
	}
	x, changed = r.along(x, changed...)
	amounts := make([][2]int, len(x.shape))
	for i, axis := range changed {
		before, after := min(margins[i][0], 0), min(margins[i][1], 0) // which crop
		if x.shape[axis]+before+after < 1 {
			r.fail("the margins %v leave nothing of a size of %d", margins[i], x.shape[axis])
			return
		}
		x = r.pick(x, axis, cut{-before, x.shape[axis] + before + after, 1})
		amounts[axis] = [2]int{margins[i][0] - before, margins[i][1] - after}
	}
	switch {
	case mode != "constant":
		r.define(r.extend(x, amounts, edges[mode]))
	case value != 0:
		r.fail("want padding with zeros, got %v", value)
	default:
		r.define(r.pad(x, amounts))
	}
}

// extend pads each axis of x with its own elements.
func (r *reader) extend(x tensor, amounts [][2]int, source func(i, n int) int) tensor {
	for axis, pair := range amounts {
		n := x.shape[axis]
		if pair == [2]int{} || !r.spend(pair[0]+n+pair[1]) {
			continue
		}
		positions := make([]int, pair[0]+n+pair[1])
		for i := range positions {
			positions[i] = source(i-pair[0], n)
		}
		x = r.take(x, axis, positions)
	}
	return x
}

// pad puts zeros around each axis of x.
func (r *reader) pad(x tensor, amounts [][2]int) tensor {
	if !slices.ContainsFunc(amounts, func(pair [2]int) bool { return pair != [2]int{} }) {
		return x
	}
	var l layers.Layer
	if rank := len(x.shape); (rank == 2 || rank == 3) && amounts[0] == [2]int{} {
		// A convolution takes this layer for its own padding.
		zeros := new(layers.ZeroPadding2D)
		for _, pair := range amounts[1:] {
			zeros.Padding = append(zeros.Padding, pair[:]...)
		}
		x, l = r.layout(x, true), ofRank(x, (*layers.ZeroPadding1D)(zeros), zeros)
	} else {
		widths := slices.Repeat([]any{[]any{0.0, 0.0}}, rank+1)
		for axis, pair := range amounts {
			widths[x.stored(axis)] = []any{float64(pair[0]), float64(pair[1])}
		}
		l = operation("Pad", map[string]any{"pad_width": widths})
	}
	x.shape = slices.Clone(x.shape)
	for axis, pair := range amounts {
		x.shape[axis] += pair[0] + pair[1]
	}
	return r.arrange(l, x)
}
