package cpu

import (
	"slices"
	"time"

	"github.com/go-qat/qat/internal/kernel"
	"github.com/go-qat/qat/internal/parallel"
)

// A walk takes one lane's samples through a chain.
type walk struct {
	*chain
	lane int
	call call
	// held is the sample's part of each tensor: its final values, or on the way
	// back its gradient.
	held []loan
	free [][]float32     // the last is the likeliest to be in the cache
	lent []loan          // until the link is done
	room int             // of each buffer
	took []time.Duration // by each link
}

// A loan is a sample's elements, in a buffer that is to be given back or where they lie.
type loan struct {
	data     []float32
	borrowed bool
}

func newWalk(c *chain, lane int) walk {
	return walk{chain: c, lane: lane, held: make([]loan, len(c.tensors)), room: slices.Max(c.sizes), took: make([]time.Duration, len(c.links))}
}

func (w *walk) run(pass func(*walk), s *parallel.Scratch) {
	first, end := parallel.Split(w.rows, w.links[0].busyLanes(), w.lane)
	w.call.Scratch, w.free = s, w.free[:0]
	for _, k := range w.links {
		if k.sums != nil {
			k.sums[w.lane].Clear()
		}
	}
	for w.call.sample = first; w.call.sample < end; w.call.sample++ {
		clear(w.held)
		pass(w)
	}
}

// borrow returns a buffer for tensor t.
func (w *walk) borrow(t int) loan {
	if len(w.free) == 0 {
		return loan{parallel.Borrow[float32](w.call.Scratch, w.room)[:w.sizes[t]], true}
	}
	b := w.free[len(w.free)-1]
	w.free = w.free[:len(w.free)-1]
	return loan{b[:w.sizes[t]], true}
}

func (w *walk) giveBack(l loan) {
	if l.borrowed {
		w.free = append(w.free, l.data)
	}
}

// within returns the sample's part of a batch that is shaped as tensor t.
func (w *walk) within(batch []float32, t int) loan {
	return loan{data: batch[w.call.sample*w.sizes[t]:][:w.sizes[t]]}
}

// raw returns tensor t before its activation. It, or what it passes on, must be kept.
func (w *walk) raw(t int) loan {
	if batch := w.tensors[t].data; batch != nil {
		return w.within(batch, t)
	}
	from := w.links[t-len(w.in)].reads[0]
	return w.activate(w.raw(from), from)
}

// activate exchanges z, the raw tensor t, for its final values.
func (w *walk) activate(z loan, t int) loan {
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
func (w *walk) do(f func(*call)) {
	defer w.call.Release(w.call.Mark())
	f(&w.call)
}

func (w *walk) spent(link int, start time.Time) {
	if w.Time != nil {
		w.took[link] += time.Since(start)
	}
}

func (w *walk) forward() {
	c := &w.call
	for i := range w.links {
		k, t, start := &w.links[i], len(w.in)+i, w.now()
		c.x, c.dx = c.x[:0], c.dx[:0]
		for _, from := range k.reads {
			if w.held[from].data == nil {
				w.held[from] = w.activate(w.raw(from), from)
			}
			c.x = append(c.x, w.held[from].data)
		}
		var z loan
		switch x := &w.held[k.reads[0]]; {
		case k.out.data != nil:
			z = w.within(k.out.data, t)
		case k.passes && (!x.borrowed || len(k.ends) > 0):
			z, x.borrowed = *x, false
		default:
			z = w.borrow(t)
		}
		if c.y = z.data; !k.passes {
			w.do(k.routine.forward)
		} else if &c.y[0] != &c.x[0][0] {
			copy(c.y, c.x[0])
		}
		for _, from := range k.ends {
			w.giveBack(w.held[from])
		}
		if k.out != w.out {
			w.held[t] = w.activate(z, t)
		}
		if w.Observe != nil {
			w.observe(k, t)
		}
		w.spent(i, start)
	}
}

func (w *walk) observe(k *link, t int) {
	if seen := w.within(k.seen, t).data; k.out == w.out {
		k.out.readInto(seen, w.call.sample*len(seen))
	} else {
		copy(seen, w.held[t].data)
	}
}

func (w *walk) backward() {
	w.held[len(w.held)-1] = w.within(w.dy, len(w.held)-1)
	for i := len(w.links) - 1; i >= 0; i-- {
		k, t, start := &w.links[i], len(w.in)+i, w.now()
		if !k.flows {
			continue
		}
		dy := w.held[t]
		if act := k.out.activation; act != nil {
			z := w.raw(t)
			if act.Gradient(dy.data, z.data, k.sums[w.lane]); k.block.Norm != nil {
				kernel.Mix(dy.data, dy.data, z.data, k.mix)
			}
			w.giveBack(z)
		}
		switch {
		case !k.passesBack():
			w.giveBack(dy)
		case k.passes:
			w.contribute(dy, k.reads[0])
		default:
			w.differentiate(k, t)
			w.giveBack(dy)
		}
		w.spent(i, start)
	}
}

// differentiate takes the gradient of a link's raw result, tensor t, to those that it reads.
func (w *walk) differentiate(k *link, t int) {
	c := &w.call
	c.x, c.dx, c.y, c.dy, w.lent = c.x[:0], c.dx[:0], nil, w.held[t].data, w.lent[:0]
	if !k.routine.blind {
		c.y = w.raw(t).data
	}
	for i, from := range k.reads {
		var x, dx loan
		if k.routine.nonlinear {
			x = w.activate(w.raw(from), from)
		}
		if k.dx[i] != nil && from < len(w.in) && w.held[from].data == nil && slices.Index(k.reads, from) == i {
			dx = w.within(w.dx[from].data, from)
		} else if k.dx[i] != nil {
			dx = w.borrow(from)
		}
		c.x, c.dx, w.lent = append(c.x, x.data), append(c.dx, dx.data), append(w.lent, x, dx)
	}
	w.do(k.routine.backward)
	for i, from := range k.reads {
		if w.giveBack(w.lent[2*i]); k.dx[i] != nil {
			w.contribute(w.lent[2*i+1], from)
		}
	}
}

// contribute takes over a share of the gradient of tensor t.
func (w *walk) contribute(share loan, t int) {
	switch sum := &w.held[t]; {
	case sum.data != nil:
		kernel.Add(sum.data, sum.data, share.data)
	case t >= len(w.in):
		*sum = share
		return
	default:
		if *sum = w.within(w.dx[t].data, t); &sum.data[0] != &share.data[0] {
			copy(sum.data, share.data)
		}
	}
	w.giveBack(share)
}
