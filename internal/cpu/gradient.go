package cpu

import (
	"github.com/go-qat/qat/internal/kernel"
	"github.com/go-qat/qat/internal/parallel"
)

// A gradient is that of a tensor's final values, summed over its readers. The last of
// them masks it: it clears the elements that the activation clamps, and takes the sums from
// which the producer finds the gradients of its bias, its norm and its step.
type gradient struct {
	data   []float32
	halves []kernel.BHalf // if the tensor is short
	lease  *lease         // nil until a reader has a share in it

	sums    []kernel.Table[float32] // for each of the last reader's workers
	workers int                     // how many of them were busy
}

// A share is one reader's term of a tensor's gradient.
type share struct {
	of    *lazyTensor
	adds  bool // to those of earlier readers
	masks bool // it is the last, and the tensor has an activation
}

// newShare returns a share for a reader, or nil if that is not wanted.
func newShare(of *lazyTensor, wanted bool) *share {
	if !wanted {
		return nil
	}
	return &share{of: of}
}

// gradientLease returns a claim to memory for the gradient.
func (t *lazyTensor) gradientLease() *lease {
	return &lease{bytes: t.bytes(), bind: func(memory []byte) {
		if t.short {
			t.gradient.halves = parallel.View[kernel.BHalf](memory)
		} else {
			t.gradient.data = parallel.View[float32](memory)
		}
	}}
}

// makeSums gives so many workers their sums, if there is an activation.
func (t *lazyTensor) makeSums(workers int) {
	g := &t.gradient
	for t.activation != nil && len(g.sums) < workers {
		g.sums = append(g.sums, kernel.NewTable[float32](3, t.shape[len(t.shape)-1]))
	}
}

// beginShares is called by each of a reader's busy workers, before it writes any share.
func beginShares(shares []*share, worker, workers int) {
	for _, d := range shares {
		if d != nil && d.masks {
			d.of.gradient.begin(worker, workers)
		}
	}
}

func (g *gradient) begin(worker, workers int) {
	g.sums[worker].Clear()
	if worker == 0 {
		g.workers = workers
	}
}

// inPlace reports whether the share is best computed in the gradient's own memory.
func (d *share) inPlace() bool { return !d.adds && !d.of.short }

// room returns where to compute the share's elements from lo to hi, which then go to write.
// It is nil for a share that is not wanted.
func (d *share) room(lo, hi int, s *parallel.Scratch) []float32 {
	switch {
	case d == nil:
		return nil
	case d.inPlace():
		return d.of.gradient.data[lo:hi]
	}
	return parallel.Borrow[float32](s, hi-lo)
}

// write takes the share's elements from lo on, if it is wanted. It may overwrite dx.
func (d *share) write(dx []float32, lo, worker int) {
	switch {
	case d == nil || len(dx) == 0:
	case d.of.short:
		d.writeHalves(dx, lo, worker)
	default:
		d.writeFloats(dx, lo, worker)
	}
}

func (d *share) writeFloats(dx []float32, lo, worker int) {
	t := d.of
	sum := t.gradient.data[lo:][:len(dx)]
	if d.adds {
		kernel.Add(sum, sum, dx)
	} else if &sum[0] != &dx[0] {
		copy(sum, dx)
	}
	if d.masks {
		t.activation.Gradient(sum, t.data[lo:][:len(dx)], t.gradient.sums[worker])
	}
}

func (d *share) writeHalves(dx []float32, lo, worker int) {
	t := d.of
	sum := t.gradient.halves[lo:]
	if d.adds {
		kernel.AddBFloat16(dx, sum)
	}
	if d.masks {
		t.activation.GradientHalves(sum, dx, t.halves[lo:], t.gradient.sums[worker])
	} else {
		kernel.ToBFloat16(sum, dx)
	}
}

// writeZeros writes a share that is zero from lo to hi.
func (d *share) writeZeros(lo, hi, worker int, s *parallel.Scratch) {
	dx := d.room(lo, hi, s)
	clear(dx)
	d.write(dx, lo, worker)
}
