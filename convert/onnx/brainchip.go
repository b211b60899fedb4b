package onnx

import (
	"cmp"
	"math"
	"slices"

	"github.com/go-qat/qat/convert/onnx/internal/wire"
	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/quantizers"
)

// A fuser writes the layers of a fixedpoint model as nodes of [Domain] where one
// has their arithmetic. Such nodes pass planes: codes less their zero point, with
// channels first, as int8 or, where they need it, uint8.
type fuser struct {
	*graph
	readers map[*integer.Tensor][]*integer.Layer // nil stands for the model's caller
	done    map[*integer.Layer]bool
	floatIO bool

	entering map[*integer.Tensor]bool            // the model's inputs, with channels last
	taken    map[*integer.Tensor]int             // how many nodes have read each
	planar   map[*integer.Tensor]*integer.Tensor // the planes that an output with channels first is
}

func newFuser(g *graph, m *integer.Model, o Options) *fuser {
	f := &fuser{
		graph: g, readers: map[*integer.Tensor][]*integer.Layer{}, done: map[*integer.Layer]bool{}, floatIO: o.FloatIO,
		entering: map[*integer.Tensor]bool{}, taken: map[*integer.Tensor]int{},
		planar: map[*integer.Tensor]*integer.Tensor{},
	}
	for _, l := range m.Layers {
		for _, t := range l.Inputs {
			f.readers[t] = append(f.readers[t], l)
		}
	}
	for _, t := range m.Outputs {
		f.readers[t] = append(f.readers[t], nil)
	}
	for _, t := range m.Inputs {
		f.entering[t] = true
		next := f.next(t)
		if transposes(next, 1, 2, 0) {
			f.entering[next.Output] = true
		}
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

func planeType(t *integer.Tensor) wire.DataType {
	switch lo, hi := t.Min-t.Zero, t.Max-t.Zero; {
	case len(t.Shape) != 1 && len(t.Shape) != 3 || t.Constant != nil || t.Type != integer.Int8:
	case lo >= math.MinInt8 && hi <= math.MaxInt8:
		return wire.Int8
	case lo >= 0:
		return wire.Uint8
	}
	return 0
}

func scalesOf(t *integer.Tensor) []float32 {
	scales := make([]float32, t.Channels())
	for c := range scales {
		scales[c] = 1 / t.Channel(c).Scale
	}
	return scales
}

// plane returns t as planes, with lift added to each.
func (g *graph) plane(t *integer.Tensor, lift int32) string {
	if g.planes[t] == "" {
		typ := planeType(t)
		if lift != 0 {
			typ = wire.Uint8
		}
		x := g.cast(g.settle(g.centre(g.value(t), t.Zero-lift)), typ)
		if len(t.Shape) == 3 {
			x = g.channelsFirst(x)
		}
		g.planes[t] = x
	}
	return g.planes[t]
}

// take returns t as planes for one more node. As in QuantizeML, no image goes to
// more than two: the others read it through convolutions that change nothing.
func (f *fuser) take(t *integer.Tensor) string {
	x := f.plane(t, f.lift(t))
	f.taken[t]++
	if f.taken[t] > 1 && f.taken[t] < len(f.readers[t]) && len(t.Shape) == 3 && planeType(t) == wire.Int8 {
		x = f.repeat(x, t)
		f.planes[t] = x
	}
	return x
}

// The accumulators of a last dense layer, which is not scaled, and what rounds them.
type accumulators struct {
	number
	rescales []quantizers.Rescale
}

// unplane makes sure that a tensor which a fused node computed has uint8 codes too.
func (g *graph) unplane(t *integer.Tensor) {
	switch x, sums := g.planes[t], g.sums[t]; {
	case g.values[t] != "":
	case sums != nil:
		g.values[t] = g.saturate(g.rescale(sums.number, 0, sums.rescales...), t.Format)
	case x != "":
		if len(t.Shape) == 3 {
			x = g.channelsLast(x)
		}
		shifted := number{g.cast(x, wire.Int32), wire.Int32, maxSpread, offset + int64(t.Zero)}
		g.values[t] = g.cast(g.settle(shifted), wire.Uint8)
	}
}

// input quantizes a float input, and reports whether it could.
func (f *fuser) input(name string, t *integer.Tensor) bool {
	typ := planeType(t)
	if typ == 0 || t.Max-t.Min != maxSpread || t.Scales != nil {
		return false
	}
	f.scope, f.inputs = name, append(f.inputs, valueInfo(name, wire.Float, t.Shape))
	perm := map[int][]int{1: {0, 1}, 3: {0, 3, 1, 2}}[len(t.Shape)]
	next := f.next(t)
	if transposes(next, 1, 2, 0) { // the input has planes already
		t, perm, f.done[next] = next.Output, []int{0, 1, 2, 3}, true
	}
	o := operator{base: baseQuantizer, zero: int(f.lift(t))}
	if o.zero != 0 {
		typ = wire.Uint8
	}
	order := []message{intsAttribute("perm", perm...)}
	f.planes[t] = f.fused(o, scalesOf(t), order, name, f.float(t.Scale), f.constant(typ, nil, uint8(o.zero)))
	return true
}

func transposes(l *integer.Layer, order ...int) bool {
	op, ok := l.Op.(*integer.Transpose)
	return ok && slices.Equal(op.Order, order)
}

// output dequantizes what a fused node computed, and reports whether it could.
func (f *fuser) output(name string, t *integer.Tensor) bool {
	source := cmp.Or(f.planar[t], t)
	x, sums := f.planes[source], f.sums[t]
	if x == "" && sums == nil || source == t && len(t.Shape) != 1 || t.Scales != nil {
		return false
	}
	f.scope = name
	steps := f.float(t.Scale)
	if sums != nil {
		list := reals(sums.rescales, float64(t.Scale))
		x, steps = sums.name, f.constant(wire.Float, t.Shape, list)
	}
	ones, step := slices.Repeat([]float32{1}, source.Channels()), floatsAttribute("step", t.Scale)
	f.fusedAs(name, operator{base: baseDequantizer, staged: true}, ones, []message{step}, x, steps)
	f.outputs = append(f.outputs, valueInfo(name, wire.Float, t.Shape))
	return true
}

// reals returns the real multiplier of each rescale, times a factor. The result is exact if the
// multipliers have 8 bits and the factor only a few.
func reals(rescales []quantizers.Rescale, factor float64) []float32 {
	list := make([]float32, len(rescales))
	for i, r := range rescales {
		list[i] = float32(r.Real() * factor)
	}
	return list
}

// layer writes l as a fused node, and reports whether it could.
func (f *fuser) layer(l *integer.Layer) bool {
	f.scope = l.Name
	if f.done[l] {
		return true
	}
	in, out := l.Inputs[0], l.Output
	for _, t := range l.Inputs {
		_, conv := l.Op.(*integer.Conv)
		if planeType(t) != wire.Int8 && (!conv || planeType(t) == 0) {
			return false
		}
	}
	switch op := l.Op.(type) {
	case *integer.Conv:
		return f.conv(op, l)
	case *integer.Dense:
		return len(in.Shape) == 1 && f.dense(op, in, out)
	case *integer.Reshape:
		return f.flatten(l)
	case *integer.Transpose:
		if f.floatIO && transposes(l, 2, 0, 1) && f.planes[in] != "" && in.Scales == nil &&
			slices.Equal(f.readers[out], []*integer.Layer{nil}) {
			f.planar[out] = in
		}
		return f.planar[out] != nil
	case *integer.Add:
		return f.add(op, l)
	case *integer.Concat:
		if op.Axis != len(out.Shape)-1 || planeType(out) != wire.Int8 {
			return false
		}
		y, joined := f.take(in), *out
		joined.Shape = slices.Clone(in.Shape)
		for i, t := range l.Inputs[1:] {
			if i > 0 && len(out.Shape) == 3 {
				y = f.repeat(y, &joined)
			}
			joined.Shape[op.Axis] += t.Channels()
			y = f.fused(operator{base: baseConcat}, scalesOf(&joined), nil, y, f.take(t))
		}
		f.merged(y, out, false)
		return true
	}
	return false
}

// flatten writes a dense layer that reshaping leads to, or passes a vector on.
func (f *fuser) flatten(l *integer.Layer) bool {
	in, chain := l.Inputs[0], []*integer.Layer{l}
	if slices.Equal(in.Shape, l.Output.Shape) && f.sums[in] != nil {
		f.sums[l.Output] = f.sums[in]
		return true
	}
	for {
		x := chain[len(chain)-1].Output
		next := f.next(x)
		chain = append(chain, next)
		if _, ok := next.Op.(*integer.Reshape); ok {
			continue
		}
		dense, ok := next.Op.(*integer.Dense)
		f.scope = next.Name
		if !ok || len(x.Shape) != 1 || !f.dense(dense, in, next.Output) {
			return false
		}
		for _, l := range chain {
			f.done[l] = true
		}
		return true
	}
}
