package cpu

import (
	"github.com/go-qat/qat/internal/graph"
	"github.com/go-qat/qat/internal/kernel"
	"github.com/go-qat/qat/internal/parallel"
	"github.com/go-qat/qat/internal/shapes"
)

// A recast computes a convolution as another that the kernels run faster, by
// moving its input, its weights and its result. A nil mover moves nothing.
type recast struct {
	kernel.Geometry
	input, weights *mover // to the other convolution's
	result         *mover // from it
	sizes          [2]int // of a unit's input and result, as the block has them
}

// newRecast takes the geometry of one unit of the block.
func newRecast(b *graph.Block, g kernel.Geometry) recast {
	r := recast{Geometry: g, sizes: [2]int{g.Height * g.Width * g.Channels, g.Pixels() * g.Filters}}
	conv, _ := b.Op.(graph.Conv)
	switch {
	case conv.Spread[0]*conv.Spread[1] > 1 && g.Window != shapes.Point:
		r.byPhases(conv.Spread)
	case g.Groups > 1 && g.Groups == g.Channels && g.Filters > g.Groups:
		// A depth multiplier is a plain depthwise convolution of repeated channels.
		repeated := make([]int, g.Filters)
		for i := range repeated {
			repeated[i] = i * g.Channels / g.Filters
		}
		repeat := shapes.Take{Axis: 1, Indices: repeated}
		r.input = newMover(repeat.Moves([]int{g.Height * g.Width, g.Channels}), r.sizes[0])
		r.Channels, r.Groups = g.Filters, g.Filters
	}
	return r
}

// byPhases computes a transposed convolution without the zeros between its input's
// pixels. Each position within a stride (a phase) gets its own filters, so the
// result's pixels within a stride become the channels of one pixel.
func (r *recast) byPhases(stride [2]int) {
	g := r.Geometry
	var size, skipped [2]int // of the input without zeros, and of the result before its first pixel
	out, _ := g.Output(g.Height, g.Width)
	for axis, n := range [2]int{g.Height, g.Width} {
		s := stride[axis]
		size[axis], skipped[axis], r.Size[axis] = (n+s-1)/s, g.Size[axis]-1-g.Pad[axis][0], (g.Size[axis]+s-1)/s
		r.Pad[axis] = [2]int{r.Size[axis] - 1, max((out[axis]+skipped[axis]+s-1)/s-size[axis], 0)}
	}
	phases := stride[0] * stride[1]
	r.Height, r.Width, r.Filters = size[0], size[1], phases*g.Filters

	moves := func(run, runs, sourceSize int, from func(i int) int) *mover {
		m := shapes.Moves{Run: run, From: make([]int32, runs)}
		for i := range m.From {
			m.From[i] = int32(max(from(i)*run, -1))
		}
		return newMover(m, sourceSize)
	}
	r.input = moves(g.Channels, size[0]*size[1], r.sizes[0], func(pixel int) int {
		return pixel/size[1]*stride[0]*g.Width + pixel%size[1]*stride[1]
	})
	r.weights = moves(g.Filters, r.Taps()*g.Channels*phases, g.Taps()*g.Channels*g.Filters, func(i int) int {
		tap, channel, phase := i/phases/g.Channels, i/phases%g.Channels, i%phases
		row := g.Size[0] - 1 - phase/stride[1] - (r.Size[0]-1-tap/r.Size[1])*stride[0]
		column := g.Size[1] - 1 - phase%stride[1] - (r.Size[1]-1-tap%r.Size[1])*stride[1]
		if min(row, column) < 0 {
			return -1
		}
		return (row*g.Size[1]+column)*g.Channels + channel
	})
	width := size[1] + r.Pad[1][1]
	r.result = moves(g.Filters, g.Pixels(), r.Pixels()*r.Filters, func(pixel int) int {
		row, column := pixel/out[1]+skipped[0], pixel%out[1]+skipped[1]
		return (row/stride[0]*width+column/stride[1])*phases + row%stride[0]*stride[1] + column%stride[1]
	})
}

// moved returns so many tensors, end to end, as the mover leaves them.
func (v *mover) moved(x []float32, count int, s *parallel.Scratch) []float32 {
	if v == nil {
		return x
	}
	y := parallel.Borrow[float32](s, count*v.size())
	for i := range count {
		v.forward(y[i*v.size():], x[i*len(x)/count:])
	}
	return y
}

// restore sets the gradient of so many tensors from that of the moved ones.
func (v *mover) restore(dx, dy []float32, count int) {
	n := len(dx) / count
	for i := range count {
		v.backward(dx[i*n:][:n], dy[i*v.size():])
	}
}

func (r *recast) forward(conv forwardProduct, z, x []float32, step float32, s *parallel.Scratch) {
	units, raw := len(x)/r.sizes[0], z
	if r.result != nil {
		raw = parallel.Borrow[float32](s, units*r.Pixels()*r.Filters)
	}
	conv.Forward(raw, r.input.moved(x, units, s), step, s)
	for i := 0; i < units && r.result != nil; i++ {
		r.result.forward(z[i*r.sizes[1]:], raw[i*r.Pixels()*r.Filters:])
	}
}

// resultGradient returns the other convolution's, for the two methods below.
func (r *recast) resultGradient(dz []float32, s *parallel.Scratch) []float32 {
	if r.result == nil {
		return dz
	}
	units := len(dz) / r.sizes[1]
	raw := parallel.Borrow[float32](s, units*r.Pixels()*r.Filters)
	r.result.restore(raw, dz, units)
	return raw
}

func (r *recast) inputGradient(d inputProduct, dx, dz []float32, s *parallel.Scratch) {
	if r.input == nil {
		d.Run(dx, dz, s)
		return
	}
	units := len(dx) / r.sizes[0]
	raw := parallel.Borrow[float32](s, units*r.input.size())
	d.Run(raw, dz, s)
	r.input.restore(dx, raw, units)
}

func (r *recast) weightGradient(d weightProduct, dw, x, dz []float32, accumulate bool, s *parallel.Scratch) {
	x = r.input.moved(x, len(x)/r.sizes[0], s)
	if r.weights == nil {
		d.Run(dw, x, dz, accumulate, s)
		return
	}
	raw := parallel.Borrow[float32](s, r.weights.size())
	d.Run(raw, x, dz, false, s)
	if !accumulate {
		clear(dw)
	}
	r.weights.accumulate(dw, raw)
}
