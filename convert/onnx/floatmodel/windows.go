package floatmodel

import (
	"slices"

	"github.com/go-qat/qat/convert/internal/importer"
)

// window reads and checks the attributes of a window of some size over x.
func (r *reader) window(x value, size []int) importer.Window {
	w := importer.Window{Size: size, Strides: r.ints("strides"), Dilations: r.ints("dilations"), Pads: r.ints("pads")}
	autoPad := r.choice("auto_pad", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")
	w.Same = map[string]importer.Side{"SAME_UPPER": importer.After, "SAME_LOWER": importer.Before}[autoPad]
	w = r.Complete(x, w)
	stated := r.ints("kernel_shape")
	if stated != nil && !slices.Equal(stated, size) {
		r.Fail("want a window of %s, got the kernel_shape %s", importer.Text(size), importer.Text(stated))
	}
	if autoPad != "NOTSET" && slices.ContainsFunc(w.Pads, func(n int) bool { return n != 0 }) {
		r.Fail("want either pads or auto_pad, got %s and %s", importer.Text(w.Pads), autoPad)
	}
	return w
}

// kernel returns the node's kernel, with the pixels first and the two axes of channels swapped, and its window.
func (r *reader) kernel(x value) (*importer.Constant, importer.Window) {
	k := r.numbers(1)
	if len(k.Shape) < 3 {
		r.Fail("want a kernel, got shape %v", k.Shape)
		return k, importer.Window{}
	}
	w := r.window(x, k.Shape[2:])
	return r.Reorder(k, append(importer.Ramp(len(k.Shape))[2:], 1, 0)...), w
}

func (r *reader) conv() value {
	x := r.tensor(0)
	kernel, w := r.kernel(x)
	return r.Conv(x, kernel, r.numbers(2).Values, w, r.int("group", 1))
}

func (r *reader) convTranspose() value {
	x := r.tensor(0)
	kernel, w := r.kernel(x)
	groups, rank := r.int("group", 1), len(w.Size)
	extra, wanted := r.sizes("output_padding", rank, 0), r.sizes("output_shape", rank, 1)
	if r.Err() != nil {
		return x
	}
	sizes, pads := make([]int, rank), make([]int, 2*rank)
	for i, n := range r.Shape(x)[2:] {
		reached := (n-1)*w.Strides[i] + (w.Size[i]-1)*w.Dilations[i] + 1
		if extra != nil {
			reached += extra[i]
		}
		switch {
		case wanted != nil:
			sizes[i] = wanted[i]
		case w.Same != 0:
			sizes[i] = n * w.Strides[i]
			if sizes[i] > reached {
				return r.refusedAutoPad(w)
			}
		default:
			sizes[i], pads[i] = reached-w.Pads[i]-w.Pads[rank+i], w.Pads[i]
			continue
		}
		total := max(reached-sizes[i], 0)
		pads[i] = total - total/2
		if w.Same == importer.After {
			pads[i] = total / 2
		}
	}
	w.Pads, w.Same = pads, 0
	return r.GroupedConvTranspose(x, kernel, r.numbers(2).Values, w, sizes, groups)
}

// sizes returns an attribute of n numbers from least up, or nil if it is absent.
func (r *reader) sizes(name string, n, least int) []int {
	all := r.ints(name)
	if all != nil && (len(all) != n || slices.Min(all) < least || slices.Max(all) > importer.Farthest) {
		r.Fail("want %d numbers from %d as its %s, got %s", n, least, name, importer.Text(all))
	}
	return all
}

func (r *reader) refusedAutoPad(w importer.Window) value {
	return r.refused("runtimes differ on auto_pad for a window of %v that is shorter than its strides %v",
		w.Size, w.Strides)
}

func (r *reader) pool(x value) importer.Pool {
	w := r.window(x, r.ints("kernel_shape"))
	if r.Err() == nil && w.Same != 0 {
		for i, n := range r.Shape(x)[2:] {
			if (n-1)/w.Strides[i]*w.Strides[i]+w.Size[i] < n-1 {
				r.refusedAutoPad(w)
			}
		}
	}
	return importer.Pool{Window: w, Ceil: r.flag("ceil_mode", 0)}
}

func (r *reader) maxPool() value {
	r.irrelevant("storage_order") // of the indices
	x := r.tensor(0)
	return r.MaxPool(x, r.pool(x))
}

func (r *reader) averagePool() value {
	x := r.tensor(0)
	p := r.pool(x)
	p.CountPads = r.flag("count_include_pad", 0)
	return r.AveragePool(x, p)
}

func globalPool(op importer.Reduction) operator {
	return func(r *reader) value {
		x := r.tensor(0)
		if r.Rank(x) < 3 {
			return r.refused("want a batch with channels and pixels, got shape %s", importer.Text(r.Shape(x)))
		}
		return r.Reduce(op, x, importer.Ramp(r.Rank(x))[2:], true)
	}
}

// reduced returns the operand of a reduction, its axes, and whether they are kept.
func (r *reader) reduced() (x value, axes []int, keep bool) {
	x, axes = r.operand(0), r.list("axes", 1)
	idle := r.flag("noop_with_empty_axes", 0)
	if len(axes) == 0 && !idle {
		axes = importer.Ramp(r.Rank(x))
	}
	return x, axes, r.flag("keepdims", 1)
}

func reduction(op importer.Reduction) operator {
	return func(r *reader) value {
		x, axes, keep := r.reduced()
		return r.Reduce(op, x, axes, keep)
	}
}

func reducedLength(p int) operator {
	return func(r *reader) value {
		x, axes, keep := r.reduced()
		return r.length(p, x, axes, keep)
	}
}

func (r *reader) sumOfSquares() value {
	x, axes, keep := r.reduced()
	return r.Reduce(importer.Sum, r.Power(x, 2), axes, keep)
}
