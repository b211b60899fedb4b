package importer

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/go-qat/qat/internal/shapes"
	"github.com/go-qat/qat/layers"
)

// A run is n elements of a tensor, each a stride after the one before.
type run struct{ n, stride int }

// A view is the elements of a base tensor in the order of nested loops, one for
// each run. However many reshapes and transposes lead to it, it takes at most one
// transpose of the base, and none if they cancel.
type view struct {
	base  layers.Tensor
	shape []int // of the base
	runs  []run // outermost first, and as few as can be
}

// A derivation identifies a tensor that only rearranges another.
type derivation struct {
	from layers.Tensor
	how  string
}

func wholeView(t layers.Tensor, shape []int) view {
	return view{t, shape, joined([]run{{shapes.Size(shape), 1}})}
}

// viewOf returns the view that x is stored as.
func (b *Builder) viewOf(x Value) view {
	if v, ok := b.views[x.tensor]; ok {
		return v
	}
	return wholeView(x.tensor, x.storedShape())
}

// joined returns the same loops with neighbours merged where they can be.
func joined(runs []run) (fewest []run) {
	for _, r := range runs {
		last := len(fewest) - 1
		switch {
		case r.n == 1:
		case last >= 0 && fewest[last].stride == r.n*r.stride:
			fewest[last] = run{fewest[last].n * r.n, r.stride}
		default:
			fewest = append(fewest, r)
		}
	}
	return fewest
}

// inOrder reports whether the view leaves every element where it is.
func (v view) inOrder() bool { return len(v.runs) <= 1 }

// cost ranks views by how far they move elements.
func (v view) cost() int {
	if v.inOrder() || v.runs[0].n*v.runs[0].stride == shapes.Size(v.shape) {
		return 2 * len(v.runs)
	}
	return 2*len(v.runs) + 1
}

// byAxis returns the runs that make up each axis of a shape, or nil if an axis ends inside one.
func (v view) byAxis(shape []int) [][]run {
	rest, axes := slices.Clone(v.runs), make([][]run, len(shape))
	for axis, n := range shape {
		for n > 1 {
			switch {
			case len(rest) == 0:
				return nil
			case n%rest[0].n == 0:
				axes[axis], n = append(axes[axis], rest[0]), n/rest[0].n
				rest = rest[1:]
			case rest[0].n%n == 0:
				rest[0].n /= n
				axes[axis], n = append(axes[axis], run{n, rest[0].n * rest[0].stride}), 1
			default:
				return nil
			}
		}
	}
	return axes
}

// transposed returns the view that x is stored as, with its stored axes in an order that counts from 1.
func (b *Builder) transposed(x Value, dims []int) view {
	v, shape := b.viewOf(x), x.storedShape()
	if v.byAxis(shape) == nil {
		v = wholeView(x.tensor, shape)
	}
	axes := v.byAxis(shape)
	var runs []run
	for _, dim := range dims {
		runs = append(runs, axes[dim-1]...)
	}
	v.runs = joined(runs)
	return v
}

// show returns a tensor of some shape that holds a view.
func (b *Builder) show(v view, shape []int) layers.Tensor {
	t, has := v.base, v.shape
	if !v.inOrder() {
		var dims []int
		var from []int
		from, dims, has = v.transposition(shape)
		t = b.derive(b.reshaped(t, v.shape, from), &layers.Permute{Dims: dims}, dims)
	}
	t = b.reshaped(t, has, shape)
	if t != v.base {
		b.views[t] = v
	}
	return t
}

// mostAxes is how many a sample may have for every format to transpose it.
const mostAxes = 4

// transposition returns the shapes before and after the transpose that gives the
// view, and its order. It keeps to the base's own axes if they give the wanted shape.
func (v view) transposition(wanted []int) (from, dims, to []int) {
	runs := v.runs
	axes := v.byAxis(wanted)
	single := !slices.ContainsFunc(axes, func(runs []run) bool { return len(runs) != 1 })
	if len(axes) == len(v.shape) && len(axes) <= mostAxes && single {
		runs = slices.Concat(axes...)
	}
	stored := slices.SortedFunc(slices.Values(runs), func(a, b run) int { return cmp.Compare(b.stride, a.stride) })
	for i, r := range runs {
		from, dims, to = append(from, stored[i].n), append(dims, slices.Index(stored, r)+1), append(to, r.n)
	}
	return from, dims, to
}

func (b *Builder) reshaped(t layers.Tensor, from, to []int) layers.Tensor {
	if slices.Equal(from, to) {
		return t
	}
	return b.derive(t, &layers.Reshape{TargetShape: to}, to)
}

// derive calls a layer with one setting, unless its like has been called on t before.
func (b *Builder) derive(t layers.Tensor, l layers.Layer, setting []int) layers.Tensor {
	key := derivation{t, fmt.Sprint(layers.Class(l), setting)}
	if b.derived[key] == nil {
		b.derived[key] = b.call(l, "", t)
	}
	return b.derived[key]
}

// pointwise applies a layer that treats all elements alike. It goes before any
// rearrangement, so that it joins the layer before it and keeps no transposes apart.
func (b *Builder) pointwise(l layers.Layer, x Value) Value {
	v := b.viewOf(x)
	v.base = b.call(l, b.title, v.base)
	return x.heldBy(b.show(v, x.storedShape()))
}

// keepsRows reports whether the last stored axis of x is that of its base. A layer
// that treats all such rows alike can then be applied as a pointwise one.
func (b *Builder) keepsRows(x Value) bool {
	v, shape := b.viewOf(x), x.storedShape()
	axes, n := v.byAxis(shape), shape[len(shape)-1]
	return axes != nil && n == v.shape[len(v.shape)-1] && slices.Equal(axes[len(axes)-1], []run{{n, 1}})
}

// cheapest returns x in the layout that moves the elements of its base least.
func (b *Builder) cheapest(x Value) Value {
	if b.viewOf(x).inOrder() {
		return x
	}
	other := b.layout(x, !x.last)
	v, w := b.viewOf(x), b.viewOf(other)
	if v.base == w.base && w.cost() < v.cost() {
		return other
	}
	return x
}
