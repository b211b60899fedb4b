package cpu

import (
	"slices"
	"time"

	"github.com/go-qat/qat/internal/kernel"
	"github.com/go-qat/qat/internal/parallel"
)

// A walker takes one worker's units through a chain.
type walker struct {
	*chain
	worker int
	call   call
	// held is the unit's part of each tensor: its final values, or in the
	// backward pass its gradient.
	held []loan
	free [][]float32     // the last is the likeliest to be in the cache
	lent []loan          // until the link is done
	room int             // of each buffer
	took []time.Duration // by each link
}

// A loan is one unit's elements. They are in a borrowed buffer, which must be given
// back, or else in the memory of a whole batch.
type loan struct {
	data     []float32
	borrowed bool
}

func newWalker(c *chain, worker int) walker {
	return walker{
		chain: c, worker: worker,
		held: make([]loan, len(c.tensors)),
		room: slices.Max(c.sizes),
		took: make([]time.Duration, len(c.links)),
	}
}

func (w *walker) run(pass func(*walker), s *parallel.Scratch) {
	first, end := parallel.Split(w.rows*w.links[0].units, w.links[0].busyWorkers(), w.worker)
	w.call.Scratch, w.free = s, w.free[:0]
	for w.call.sample = first; w.call.sample < end; w.call.sample++ {
		clear(w.held)
		pass(w)
	}
}

// beginSums clears the worker's sums for the gradients that it masks.
func (w *walker) beginSums() {
	workers := w.links[0].busyWorkers()
	beginShares(w.dx, w.worker, workers)
	for _, k := range w.links {
		if k.out.activation != nil && k.out != w.out {
			k.out.gradient.begin(w.worker, workers)
		}
	}
}

// borrow returns a buffer for tensor t.
func (w *walker) borrow(t int) loan {
	if len(w.free) == 0 {
		return loan{parallel.Borrow[float32](w.call.Scratch, w.room)[:w.sizes[t]], true}
	}
	b := w.free[len(w.free)-1]
	w.free = w.free[:len(w.free)-1]
	return loan{b[:w.sizes[t]], true}
}

func (w *walker) giveBack(l loan) {
	if l.borrowed {
		w.free = append(w.free, l.data)
	}
}

// offset returns where the unit's part of tensor t begins.
func (w *walker) offset(t int) int { return w.call.sample * w.sizes[t] }

// within returns the unit's part of a batch that is shaped as tensor t.
func (w *walker) within(batch []float32, t int) loan {
	return loan{data: batch[w.offset(t):][:w.sizes[t]]}
}

// raw returns tensor t before its activation, times scale if it is short. It, or what it
// passes on, must be stored.
func (w *walker) raw(t int, scale float32) loan {
	x := w.tensors[t]
	switch {
	case !w.stored[t]:
		return w.final(w.links[t-len(w.in)].reads[0])
	case x.short:
		z := w.borrow(t)
		kernel.FromHalves(z.data, x.halves[w.offset(t):], scale)
		return z
	}
	return w.within(x.data, t)
}

// final returns the final values of tensor t, on the same condition.
func (w *walker) final(t int) loan {
	if !w.tensors[t].short {
		return w.activate(w.raw(t, 1), t)
	}
	y := w.borrow(t)
	w.tensors[t].readInto(y.data, w.offset(t))
	return y
}

// activate exchanges z, the raw tensor t, for its final values.
func (w *walker) activate(z loan, t int) loan {
	act, y := w.tensors[t].activation, z
	if act == nil {
		return z
	}
	if !z.borrowed {
		y = w.borrow(t)
	}
	act.Apply(y.data, z.data)
	return y
}

// do runs half of a routine, and takes back the scratch memory that it used.
func (w *walker) do(f func(*call)) {
	defer w.call.Release(w.call.Mark())
	f(&w.call)
}

func (w *walker) spent(link int, start time.Time) {
	if w.Time != nil {
		w.took[link] += time.Since(start)
	}
}

func (w *walker) forward() {
	c := &w.call
	for i := range w.links {
		k, t, start := &w.links[i], len(w.in)+i, w.now()
		c.x, c.dx = c.x[:0], c.dx[:0]
		for _, from := range k.reads {
			if w.held[from].data == nil {
				w.held[from] = w.final(from)
			}
			c.x = append(c.x, w.held[from].data)
		}
		var z loan
		x := &w.held[k.reads[0]]
		switch {
		case w.stored[t] && !k.out.short:
			z = w.within(k.out.data, t)
		case k.identity && (!x.borrowed || len(k.ends) > 0):
			z, x.borrowed = *x, false
		default:
			z = w.borrow(t)
		}
		c.y = z.data
		if !k.identity {
			w.do(k.routine.forward)
		} else if &c.y[0] != &c.x[0][0] {
			copy(c.y, c.x[0])
		}
		for _, from := range k.ends {
			w.giveBack(w.held[from])
		}
		if k.out.short {
			k.out.write(z.data, w.offset(t)) // and later links read just what the backward pass will
			w.giveBack(z)
		} else if k.out != w.out {
			w.held[t] = w.activate(z, t)
		}
		if k.seen != nil {
			w.observe(k, t)
		}
		w.spent(i, start)
	}
}

func (w *walker) observe(k *link, t int) {
	seen := w.within(k.seen, t).data
	if w.stored[t] {
		k.out.readInto(seen, w.call.sample*len(seen))
	} else {
		copy(seen, w.held[t].data)
	}
}

func (w *walker) backward() {
	last := len(w.held) - 1
	w.held[last] = w.borrow(last)
	w.links[len(w.links)-1].rawGradient(w.held[last].data, w.offset(last))
	for i := len(w.links) - 1; i >= 0; i-- {
		k, t, start := &w.links[i], len(w.in)+i, w.now()
		if !k.hasGradient {
			continue
		}
		dy := w.held[t]
		if k.out.activation != nil && t != last {
			z := w.raw(t, 1)
			k.out.activation.Gradient(dy.data, z.data, k.out.gradient.sums[w.worker])
			if k.block.Norm != nil {
				kernel.Mix(dy.data, dy.data, z.data, k.mix)
			}
			w.giveBack(z)
		}
		switch {
		case !k.needsInputGradient():
			w.giveBack(dy)
		case k.identity:
			w.contribute(dy, k.reads[0])
		default:
			w.differentiate(k, t)
			w.giveBack(dy)
		}
		w.spent(i, start)
	}
	start := w.now()
	for t, dx := range w.dx {
		dx.write(w.held[t].data, w.offset(t), w.worker)
		w.giveBack(w.held[t])
	}
	w.spent(0, start)
}

// differentiate takes the gradient of a link's raw result, tensor t, to those that it reads.
func (w *walker) differentiate(k *link, t int) {
	c := &w.call
	c.x, c.dx, c.y, c.dy, w.lent = c.x[:0], c.dx[:0], nil, w.held[t].data, w.lent[:0]
	if !k.routine.ignoresY {
		y := w.raw(t, k.out.halfUnit)
		defer w.giveBack(y)
		c.y = y.data
	}
	for i, from := range k.reads {
		var x, dx loan
		if k.routine.needsX {
			x = w.final(from)
		}
		// The first term of the gradient of one of the chain's inputs is written in place.
		first := from < len(w.in) && w.held[from].data == nil && slices.Index(k.reads, from) == i
		if k.dx[i] != nil && first && w.dx[from].inPlace() {
			dx = w.within(w.in[from].gradient.data, from)
		} else if k.dx[i] != nil {
			dx = w.borrow(from)
		}
		c.x, c.dx, w.lent = append(c.x, x.data), append(c.dx, dx.data), append(w.lent, x, dx)
	}
	w.do(k.routine.backward)
	for i, from := range k.reads {
		w.giveBack(w.lent[2*i])
		if k.dx[i] != nil {
			w.contribute(w.lent[2*i+1], from)
		}
	}
}

// contribute takes over a term of the gradient of tensor t.
func (w *walker) contribute(term loan, t int) {
	sum := &w.held[t]
	if sum.data == nil {
		*sum = term
		return
	}
	kernel.Add(sum.data, sum.data, term.data)
	w.giveBack(term)
}
