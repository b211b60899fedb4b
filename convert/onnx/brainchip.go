package onnx

import (
	"math"
	"slices"
	"sort"

	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/kernel"
	"github.com/go-qat/qat/quantizers"
)

// A fuser writes the layers of a fixedpoint model as nodes of [Domain] where one
// has their arithmetic. Such nodes pass planes: codes less their zero point, with
// channels first, as int8 or, where they need it, uint8.
type fuser struct {
	*graph
	readers map[*integer.Tensor][]*integer.Layer // nil stands for the model's caller
	done    map[*integer.Layer]bool
}

func newFuser(g *graph, m *integer.Model) *fuser {
	f := &fuser{g, map[*integer.Tensor][]*integer.Layer{}, map[*integer.Layer]bool{}}
	for _, l := range m.Layers {
		for _, t := range l.Inputs {
			f.readers[t] = append(f.readers[t], l)
		}
	}
	for _, t := range m.Outputs {
		f.readers[t] = append(f.readers[t], nil)
	}
	return f
}

// next returns the layer that alone reads t, or an empty one.
func (f *fuser) next(t *integer.Tensor) *integer.Layer {
	if len(f.readers[t]) == 1 && f.readers[t][0] != nil {
		return f.readers[t][0]
	}
	return new(integer.Layer)
}

func planeType(t *integer.Tensor) element {
	switch lo, hi := t.Min-t.Zero, t.Max-t.Zero; {
	case len(t.Shape) != 1 && len(t.Shape) != 3 || t.Constant != nil:
	case lo >= math.MinInt8 && hi <= math.MaxInt8:
		return typeInt8
	case lo >= 0:
		return typeUint8
	}
	return 0
}

func scalesOf(t *integer.Tensor) []float32 {
	return slices.Repeat([]float32{1 / t.Scale}, t.Channels())
}

// plane returns t as planes.
func (g *graph) plane(t *integer.Tensor) string {
	if g.planes[t] == "" {
		x := g.cast(g.settle(g.centre(g.value(t), t.Zero)), planeType(t))
		if len(t.Shape) == 3 {
			x = g.channelsFirst(x)
		}
		g.planes[t] = x
	}
	return g.planes[t]
}

// unplane makes sure that a tensor which a fused node computed has uint8 codes too.
func (g *graph) unplane(t *integer.Tensor) {
	if x := g.planes[t]; g.values[t] == "" && x != "" {
		if len(t.Shape) == 3 {
			x = g.channelsLast(x)
		}
		g.values[t] = g.cast(g.settle(number{g.cast(x, typeInt32), typeInt32, maxSpread, offset + int64(t.Zero)}), typeUint8)
	}
}

// input quantizes a float input, and reports whether it could.
func (f *fuser) input(name string, t *integer.Tensor) bool {
	typ := planeType(t)
	if typ == 0 || t.Max-t.Min != maxSpread {
		return false
	}
	f.scope, f.inputs = name, append(f.inputs, valueInfo(name, typeFloat, t.Shape))
	perm := map[int][]int{1: {0, 1}, 3: {0, 3, 1, 2}}[len(t.Shape)]
	if next := f.next(t); isChannelsLast(next.Op) { // the input has planes already
		t, perm, f.done[next] = next.Output, []int{0, 1, 2, 3}, true
	}
	f.planes[t] = f.fused(operator{base: baseQuantizer}, scalesOf(t), []message{intsAttribute("perm", perm...)},
		name, f.float(t.Scale), f.constant(typ, nil, uint8(0)))
	return true
}

func isChannelsLast(op integer.Op) bool {
	transpose, ok := op.(*integer.Transpose)
	return ok && slices.Equal(transpose.Order, []int{1, 2, 0})
}

// output dequantizes a vector that a fused node computed, and reports whether t is one.
func (f *fuser) output(name string, t *integer.Tensor) bool {
	if f.planes[t] == "" || len(t.Shape) != 1 {
		return false
	}
	f.scope = name
	f.fusedAs(name, operator{base: baseDequantizer}, slices.Repeat([]float32{1}, t.Channels()), nil, f.planes[t], f.float(t.Scale))
	f.outputs = append(f.outputs, valueInfo(name, typeFloat, t.Shape))
	return true
}

// layer reports whether it has written l.
func (f *fuser) layer(l *integer.Layer) bool {
	if f.scope = l.Name; f.done[l] {
		return true
	}
	in, out := l.Inputs[0], l.Output
	for _, t := range l.Inputs {
		if _, conv := l.Op.(*integer.Conv); planeType(t) != typeInt8 && (!conv || planeType(t) == 0) {
			return false
		}
	}
	switch op := l.Op.(type) {
	case *integer.Conv:
		return f.conv(op, in, out)
	case *integer.Dense:
		return len(in.Shape) == 1 && f.dense(op, in, out)
	case *integer.Reshape:
		next := f.next(out)
		dense, ok := next.Op.(*integer.Dense)
		f.scope = next.Name
		f.done[next] = ok && len(out.Shape) == 1 && f.dense(dense, in, next.Output)
		return f.done[next]
	case *integer.Add:
		return f.add(op, l)
	case *integer.Concat:
		if op.Axis != len(out.Shape)-1 || planeType(out) != typeInt8 {
			return false
		}
		y, scales := f.plane(in), scalesOf(in)
		for _, t := range l.Inputs[1:] {
			scales = append(scales, scalesOf(t)...)
			y = f.fused(operator{base: baseConcat}, scales, nil, y, f.plane(t))
		}
		f.planes[out] = y
		return true
	}
	return false
}

// limits sets what gives an operator's result t's limits, and reports whether anything does.
func (o *operator) limits(t *integer.Tensor) bool {
	lo, hi := t.Min-t.Zero, t.Max-t.Zero
	o.scaled, o.relu, o.clipped = true, lo == 0, hi < math.MaxInt8
	return o.relu && hi <= math.MaxInt8 || lo == math.MinInt8 && hi == math.MaxInt8
}

// fuse returns w for an operator, which it completes, or nil if none has its
// arithmetic. The codes have the given shape, and get their axes in that order.
func fuse(o *operator, w *integer.Weights, out *integer.Tensor, shape, order []int) *fusedWeights {
	if !o.limits(out) {
		return nil
	}
	f, transpose := &fusedWeights{kernel: make([]int8, len(w.Codes)), bias: convert[int32](w.Bias, 0)}, kernel.Transpose{Order: order}
	f.shape, _ = transpose.Shape(shape)
	kernel.Move(f.kernel, w.Codes, transpose.Moves(shape), 0)
	o.biased = o.base == baseInputConv || !all(w.Bias, 0)
	for _, c := range w.Channels {
		r, top := c.Rescale, int64(out.Max-out.Zero)
		ceiling := int64(sort.Search(math.MaxInt32, func(i int) bool { return r.Apply(int64(i)) >= top }))
		if c.Factor != 1 || r.Multiplier > math.MaxUint8 || r.Shift > 40 || r.Rounding != quantizers.HalfUp || o.clipped && r.Apply(ceiling) > top {
			return nil
		}
		f.ceiling, f.multipliers, f.divisors = append(f.ceiling, int32(ceiling)), append(f.multipliers, uint8(r.Multiplier)), append(f.divisors, float32(int64(1)<<r.Shift))
	}
	return f
}

func (f *fuser) dense(op *integer.Dense, in, out *integer.Tensor) bool {
	o, n := operator{base: baseDense, flatten: len(in.Shape) == 3}, out.Channels()
	w := fuse(&o, &op.Weights, out, []int{in.Size() / in.Channels(), in.Channels(), n}, []int{2, 1, 0})
	if w != nil {
		w.shape = []int{n, in.Size()}
		f.planes[out] = f.fused(o, scalesOf(out), nil, append([]string{f.plane(in)}, w.inputs(f.graph, o)...)...)
	}
	return w != nil
}

func (f *fuser) conv(op *integer.Conv, in, out *integer.Tensor) bool {
	o, n, window, weights := operator{base: baseConv}, out.Channels(), op.Window, op.Weights
	attributes := []message{intsAttribute("strides", window.Stride[:]...)}
	switch {
	case window.Dilation != kernel.Point.Dilation:
		return false
	case op.Groups == 1 && planeType(in) == typeUint8:
		o.base = baseInputConv
	case op.Groups == n && n == in.Channels() && n > 1 && planeType(in) == typeInt8:
		o.base, attributes = baseDepthwise, append(attributes, intAttribute("groups", n))
	case op.Groups != 1:
		return false
	}
	// A mean is a kernel of one pixel, and a sum. It needs no ReLU if nothing is negative.
	if o.globalPool = o.base == baseDepthwise && window.Taps() > 1 && window.Size == [2]int(in.Shape) && window.Pad == [2][2]int{} && all(weights.Bias, 0) &&
		slices.Min(op.Codes) == slices.Max(op.Codes) && op.Codes[0] > 0 && out.Max-out.Zero == math.MaxInt8 && (out.Min < out.Zero || in.Min == in.Zero); o.globalPool {
		window, weights.Codes, attributes[0] = kernel.Point, op.Codes[:n], intsAttribute("strides", 1, 1)
	}
	w := fuse(&o, &weights, out, []int{window.Size[0], window.Size[1], in.Channels() / op.Groups, n}, []int{3, 2, 0, 1})
	if w == nil {
		return false
	}
	if pool, last := f.pool(out); last != nil && !o.globalPool {
		o.maxPool, attributes = true, append(attributes, poolAttributes(pool.Size, pool.Stride, pool.Pad)...)
		f.done[f.next(out)], f.done[last], out = true, true, last.Output
	}
	w.pad = window.Pad
	f.planes[out] = f.fused(o, scalesOf(out), attributes, append([]string{f.plane(in)}, w.inputs(f.graph, o)...)...)
	return true
}

// pool returns the max pool that alone reads t, perhaps after zeros that change no maximum.
func (f *fuser) pool(t *integer.Tensor) (w integer.Window, last *integer.Layer) {
	last = f.next(t)
	var zeros [3][2]int
	if pad, ok := last.Op.(*integer.Pad); ok && t.Min == t.Zero {
		zeros, last = [3][2]int(pad.Amounts), f.next(last.Output)
	}
	pool, ok := last.Op.(*integer.MaxPool)
	if !ok || pool.Dilation != kernel.Point.Dilation || zeros[2] != [2]int{} || last.Output.Min > t.Min || last.Output.Max < t.Max || planeType(last.Output) != typeInt8 {
		return w, nil
	}
	w = pool.Window
	for axis := range w.Pad {
		for side := range 2 {
			if w.Pad[axis][side] += zeros[axis][side]; w.Pad[axis][side] >= w.Size[axis] {
				return w, nil
			}
		}
	}
	return w, last
}

func (f *fuser) add(op *integer.Add, l *integer.Layer) bool {
	a, b, out := l.Inputs[0], l.Inputs[1], l.Output
	o := operator{base: baseAdd}
	if !o.limits(out) || op.Subtract || op.LeftShift != 0 || op.A.Shift != 0 || op.B.Shift != 0 || op.Out.Rounding != quantizers.HalfUp ||
		op.Out.Multiplier&(op.Out.Multiplier-1) != 0 || o.relu && len(out.Shape) != 3 {
		return false
	}
	sum := &integer.Tensor{Shape: out.Shape, Format: quantizers.Format{Scale: out.Scale, Min: math.MinInt8, Max: math.MaxInt8}}
	f.planes[sum] = f.fused(operator{base: baseAdd, scaled: true}, scalesOf(out), nil, f.plane(a), f.plane(b),
		f.integers(typeInt32, int64(op.A.Multiplier)), f.integers(typeInt32, int64(op.B.Multiplier)), f.float(float32(1/op.Out.Real())))
	if !o.relu {
		f.planes[out] = f.planes[sum]
		return true
	}
	// As in QuantizeML, the ReLU of a sum comes after a convolution that changes nothing.
	n := out.Channels()
	identity := integer.Weights{Codes: make([]int8, n*n), Bias: make([]int64, n), Channels: slices.Repeat([]quantizers.Channel{{Factor: 1, Rescale: quantizers.Rescale{Multiplier: 1}}}, n)}
	for c := range n {
		identity.Codes[c*n+c] = 1
	}
	return f.conv(&integer.Conv{Window: kernel.Point, Groups: 1, Weights: identity}, sum, out)
}
