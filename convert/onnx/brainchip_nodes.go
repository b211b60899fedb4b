package onnx

import (
	"math"
	"slices"
	"sort"

	"github.com/go-qat/qat/convert/onnx/internal/wire"
	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/shapes"
	"github.com/go-qat/qat/quantizers"
)

// limits sets the activation that clamps the operator's result to t's range, and reports whether there
// is one.
func (o *operator) limits(t *integer.Tensor) bool {
	lo, hi := t.Min-t.Zero, t.Max-t.Zero
	o.scaled, o.relu, o.clipped = true, lo == 0, hi < math.MaxInt8 || lo == 0 && t.Clipped
	return o.relu && hi <= math.MaxInt8 || lo == math.MinInt8 && hi == math.MaxInt8
}

func unfusable(c quantizers.Channel) bool {
	r := c.Rescale
	return c.Factor != 1 || r.Multiplier > math.MaxUint8 || r.Shift > 40 || r.Rounding != quantizers.HalfUp
}

// fuse returns w for an operator, which it completes, or nil if none has its
// arithmetic. The codes have the given shape, and get their axes in that order.
func fuse(o *operator, w *integer.Weights, out *integer.Tensor, shape, order []int) *fusedWeights {
	if !o.limits(out) || out.Type != integer.Int8 {
		return nil
	}
	f := &fusedWeights{kernel: make([]int8, len(w.Codes)), bias: convert[int32](w.Bias, 0)}
	transpose := shapes.Transpose{Order: order}
	f.shape, _ = transpose.Shape(shape)
	shapes.Move(f.kernel, w.Codes, transpose.Moves(shape), 0)
	o.biased = o.base == baseInputConv || !all(w.Bias, 0)
	for _, c := range w.Channels {
		r, top := c.Rescale, int64(out.Max-out.Zero)
		ceiling := int64(sort.Search(math.MaxInt32, func(i int) bool { return r.Apply(int64(i)) >= top }))
		if unfusable(c) || top < math.MaxInt8 && r.Apply(ceiling) > top {
			return nil
		}
		f.ceiling = append(f.ceiling, int32(ceiling))
		f.multipliers = append(f.multipliers, uint8(r.Multiplier))
		f.divisors = append(f.divisors, float32(int64(1)<<r.Shift))
	}
	return f
}

func (f *fuser) dense(op *integer.Dense, in, out *integer.Tensor) bool {
	o, n := operator{base: baseDense, flatten: len(in.Shape) == 3}, out.Channels()
	w := fuse(&o, &op.Weights, out, []int{in.Size() / in.Channels(), in.Channels(), n}, []int{2, 1, 0})
	if w == nil {
		return false
	}
	w.shape, o.scaled = []int{n, in.Size()}, o.relu || !f.isLast(out)
	inputs := append([]string{f.take(in)}, w.inputs(f.graph, o)...)
	if o.scaled {
		f.planes[out] = f.fused(o, scalesOf(out), nil, inputs...)
		return true
	}
	scales := scalesOf(out)
	for c, factor := range reals(rescales(&op.Weights), 1) {
		scales[c] /= factor
	}
	f.sums[out] = &accumulators{
		number{f.fused(o, scales, nil, inputs...), wire.Int32, math.MaxInt32, 0}, rescales(&op.Weights),
	}
	return true
}

// isLast reports whether t goes only to the model's caller, perhaps through an activation.
func (f *fuser) isLast(t *integer.Tensor) bool {
	return !slices.ContainsFunc(f.readers[t], func(l *integer.Layer) bool {
		if l == nil {
			return false
		}
		switch l.Op.(type) {
		case *integer.Softmax, *integer.Table, *integer.Reshape:
			return !f.isLast(l.Output)
		}
		return true
	})
}

// A convolution is the start of a node.
type convolution struct {
	operator
	*fusedWeights
	op *integer.Conv
}

// convolution returns op as the start of a node, or nil if none has its arithmetic.
func (f *fuser) convolution(op *integer.Conv, in, out *integer.Tensor) *convolution {
	c, n := &convolution{operator: operator{base: baseConv}, op: op}, out.Channels()
	switch {
	case op.Dilation != shapes.Point.Dilation || planeType(in) == 0:
		return nil
	case op.Groups == 1 && (planeType(in) == wire.Uint8 || f.entering[in] && len(f.readers[in]) == 1):
		c.base = baseInputConv
	case op.Groups == n && n == in.Channels() && n > 1 && planeType(in) == wire.Int8:
		c.base = baseDepthwise
	case op.Groups != 1:
		return nil
	}
	c.fusedWeights = fuse(&c.operator, &op.Weights, out,
		[]int{op.Size[0], op.Size[1], in.Channels() / op.Groups, n}, []int{3, 2, 0, 1})
	if c.fusedWeights == nil {
		return nil
	}
	c.pad = op.Pad
	if c.base == baseInputConv && planeType(in) == wire.Int8 {
		c.fill = offset
		for i, code := range op.Codes {
			c.bias[i%n] -= offset * int32(code)
		}
	}
	return c
}

// lift returns the zero point of t's planes. QuantizeML gives its first convolution
// unsigned ones, whatever the input.
func (f *fuser) lift(t *integer.Tensor) int32 {
	next := f.next(t)
	if op, ok := next.Op.(*integer.Conv); ok && f.entering[t] && !isMean(next) {
		c := f.convolution(op, t, next.Output)
		if c != nil {
			return c.fill
		}
	}
	return 0
}

func (f *fuser) conv(op *integer.Conv, l *integer.Layer) bool {
	in := l.Inputs[0]
	if isMean(l) && planeType(in) == wire.Int8 {
		x := bytesLike(in)
		f.write(f.convolution(identity(in.Channels(), in.Channels()), x, x), f.take(in), in, l)
		return true
	}
	c := f.convolution(op, in, l.Output)
	if c == nil {
		return false
	}
	t := f.write(c, f.take(in), l.Output, f.next(l.Output))
	n := in.Channels()
	if f.entering[in] && (n == 1 || n == 3) && len(f.readers[t]) > 1 {
		f.planes[t] = f.repeat(f.planes[t], t) // Akida's input stage has one reader
	}
	return true
}

// write adds a node that convolves x to t, and also does the next layer if that is
// a pool. It returns the tensor that the node gives.
func (f *fuser) write(c *convolution, x string, t *integer.Tensor, next *integer.Layer) *integer.Tensor {
	attributes := []message{intsAttribute("strides", c.op.Stride[:]...)}
	if c.base == baseDepthwise {
		attributes = append(attributes, intAttribute("groups", c.op.Groups))
	}
	pool, last := f.pool(t)
	if isMean(next) {
		attributes = append(attributes, c.average(next)...)
		f.done[next], t = true, next.Output
	} else if last != nil && next.Op != nil {
		c.maxPool, attributes = true, append(attributes, poolAttributes(pool.Size, pool.Stride, pool.Pad)...)
		f.done[next], f.done[last], t = true, true, last.Output
	}
	f.planes[t] = f.fused(c.operator, scalesOf(t), attributes, append([]string{x}, c.inputs(f.graph, c.operator)...)...)
	return t
}

// isMean reports whether l adds up each channel of an image, and rescales that as a node can.
func isMean(l *integer.Layer) bool {
	op, ok := l.Op.(*integer.Conv)
	if !ok {
		return false
	}
	in, n := l.Inputs[0], l.Output.Channels()
	return op.Groups == n && n == in.Channels() && op.Size == [2]int(in.Shape) && op.Taps() > 1 &&
		op.Pad == [2][2]int{} && all(op.Bias, 0) &&
		slices.Min(op.Codes) == slices.Max(op.Codes) && op.Codes[0] > 0 && planeType(l.Output) == wire.Int8 &&
		!slices.ContainsFunc(op.Channels, unfusable)
}

// average makes the node end with a mean. QuantizeML rounds once, by the node's
// multiplier and divisor. We also round each pixel, which takes the attributes that it returns.
func (c *convolution) average(mean *integer.Layer) []message {
	w, out := mean.Weights(), mean.Output
	pixels, pools := reals(rescales(&c.op.Weights), 1), reals(rescales(w), float64(w.Codes[0]))
	for i := range pixels {
		both := quantizers.NewRescale(float64(pixels[i])*float64(pools[i]), 8, quantizers.HalfUp)
		c.multipliers[i], c.divisors[i] = uint8(min(both.Multiplier, math.MaxUint8)), float32(int64(1)<<both.Shift)
	}
	c.globalPool, c.staged = true, true
	return []message{
		floatsAttribute("pixel_factor", pixels...), floatsAttribute("pool_factor", pools...),
		floatsAttribute("pool_min", float32(out.Min-out.Zero)), floatsAttribute("pool_max", float32(out.Max-out.Zero)),
	}
}

// identity returns a convolution of n channels that changes nothing.
func identity(n, groups int) *integer.Conv {
	w := integer.Weights{
		Codes: slices.Repeat([]int8{1}, n), Bias: make([]int64, n),
		Channels: slices.Repeat([]quantizers.Channel{{Factor: 1, Rescale: quantizers.Rescale{Multiplier: 1}}}, n),
	}
	if groups == 1 {
		w.Codes = shapes.Ungroup(w.Codes, 1, n, n)
	}
	return &integer.Conv{Window: shapes.Point, Groups: groups, Weights: w}
}

// bytesLike returns a tensor like t, with all of a signed byte's codes.
func bytesLike(t *integer.Tensor) *integer.Tensor {
	return &integer.Tensor{
		Shape: t.Shape, Scales: t.Scales, Format: quantizers.Format{Scale: t.Scale, Min: math.MinInt8, Max: math.MaxInt8},
	}
}

// repeat returns the planes x of t after a convolution that changes nothing.
func (f *fuser) repeat(x string, t *integer.Tensor) string {
	t = bytesLike(t)
	return f.planes[f.write(f.convolution(identity(t.Channels(), 1), t, t), x, t, new(integer.Layer))]
}

// merged finishes a sum or a concatenation x, which needs at most a ReLU to be t. As in QuantizeML, an
// identity convolution applies the ReLU. One is also added if no other convolution follows.
func (f *fuser) merged(x string, t *integer.Tensor, relu bool) {
	convolved := slices.ContainsFunc(f.readers[t], func(l *integer.Layer) bool {
		if l == nil {
			return false
		}
		_, conv := l.Op.(*integer.Conv)
		return conv && !isMean(l)
	})
	f.planes[t] = x
	if len(t.Shape) != 3 || convolved && !relu {
		return
	}
	limited := t
	if !relu {
		limited = bytesLike(t)
	}
	f.write(f.convolution(identity(t.Channels(), 1), bytesLike(t), limited), x, t, f.next(t))
}

// pool returns the max pool that alone reads t, perhaps after zeros that change no maximum.
func (f *fuser) pool(t *integer.Tensor) (w integer.Window, last *integer.Layer) {
	last = f.next(t)
	var zeros [3][2]int
	if pad, ok := last.Op.(*integer.Pad); ok && t.Min == t.Zero {
		zeros, last = [3][2]int(pad.Amounts), f.next(last.Output)
	}
	pool, ok := last.Op.(*integer.MaxPool)
	if !ok || pool.Dilation != shapes.Point.Dilation || zeros[2] != [2]int{} || last.Output.Min > t.Min ||
		last.Output.Max < t.Max || planeType(last.Output) != wire.Int8 {
		return w, nil
	}
	w = pool.Window
	for axis := range w.Pad {
		for side := range 2 {
			w.Pad[axis][side] += zeros[axis][side]
			if w.Pad[axis][side] >= w.Size[axis] {
				return w, nil
			}
		}
	}
	return w, last
}

func (f *fuser) add(op *integer.Add, l *integer.Layer) bool {
	a, b, out := l.Inputs[0], l.Inputs[1], l.Output
	o := operator{base: baseAdd}
	if !o.limits(out) || op.Subtract || op.LeftShift != 0 || op.A.Shift != 0 || op.B.Shift != 0 ||
		op.Out.Rounding != quantizers.HalfUp ||
		op.Out.Multiplier&(op.Out.Multiplier-1) != 0 || o.relu && len(out.Shape) != 3 {
		return false
	}
	f.merged(f.fused(operator{base: baseAdd, scaled: true}, scalesOf(out), nil, f.take(a), f.take(b),
		f.integers(wire.Int32, int64(op.A.Multiplier)), f.integers(wire.Int32, int64(op.B.Multiplier)),
		f.float(float32(1/op.Out.Real()))), out, o.relu)
	return true
}
