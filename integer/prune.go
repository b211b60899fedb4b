package integer

import (
	"slices"

	"github.com/go-qat/qat/internal/shapes"
)

// Pruned returns a valid model without the channels that cannot change its outputs: those
// that nothing reads, and those that are constant, which go into the biases that they feed.
// The outputs are the same integers for every input. Layers and tensors keep their names and
// their order. If no channel can go, the result is m itself, which is never changed.
func (m *Model) Pruned() *Model {
	p := &pruning{bundles: m.bundles(), bounds: m.bounds(), tensors: map[*Tensor]*Tensor{}}
	for more := true; more; {
		more = p.markNeeded(m)
	}
	if !slices.ContainsFunc(m.Layers, func(l *Layer) bool { return p.tensor(l.Output) != l.Output }) {
		return m
	}
	pruned := *m
	pruned.Layers = nil
	for _, l := range m.Layers {
		pruned.Layers = append(pruned.Layers, p.layer(l))
	}
	// A constant outside its format's range can take a bias past what the accumulator holds.
	if pruned.Validate() != nil {
		return m
	}
	return &pruned
}

// A bundle is a set of tensors between which layers carry each channel on its own.
// Code i of any of them is in lane i % len(needed), and a lane stays or goes in all at once.
type bundle struct {
	tensors []*Tensor
	needed  []bool
}

// laneMultiple is the number of channels that vector instructions take together at the least.
// Fewer would be no faster.
const laneMultiple = 4

func (b *bundle) needs(i int) bool { return b.needed[i%len(b.needed)] }

// fill adds lanes until there are some, and a multiple of laneMultiple or all of them.
func (b *bundle) fill() {
	n := len(kept(b, b.needed))
	for lane, needed := range b.needed {
		if !needed && (n == 0 || n%laneMultiple != 0) {
			b.needed[lane] = true
			n++
		}
	}
}

// kept returns the values that lie in the needed lanes.
func kept[T any](b *bundle, values []T) (rest []T) {
	for i, v := range values {
		if b.needs(i) {
			rest = append(rest, v)
		}
	}
	return rest
}

// bundles returns each tensor's bundle. All lanes are needed where the caller sees a
// tensor, or where a layer cannot do without a channel; elsewhere none is yet.
func (m *Model) bundles() map[*Tensor]*bundle {
	all := map[*Tensor]*bundle{}
	stateInputs, stateOutputs := m.stateTensors()
	pinned := slices.Concat(m.Inputs, m.Outputs, stateInputs, stateOutputs)
	of := func(t *Tensor) *bundle {
		if all[t] == nil {
			all[t] = &bundle{[]*Tensor{t}, make([]bool, t.Channels())}
		}
		return all[t]
	}
	for _, l := range m.Layers {
		joined := of(l.Output)
		for _, x := range l.Inputs {
			other := of(x)
			if other == joined || !l.channelwise() {
				continue
			}
			other.needed = other.needed[:shapes.GCD(len(other.needed), len(joined.needed))]
			other.tensors = append(other.tensors, joined.tensors...)
			for _, t := range joined.tensors {
				all[t] = other
			}
			joined = other
		}
		if !l.channelwise() && !l.mixes() || l.Output.Scales != nil {
			pinned = append(append(pinned, l.Inputs...), l.Output)
		}
	}
	for _, t := range pinned {
		of(t).needed = slices.Repeat([]bool{true}, len(of(t).needed))
	}
	return all
}

// mixes reports whether each output channel is a weighted sum of all input channels.
func (l *Layer) mixes() bool {
	conv, isConv := l.Op.(*Conv)
	return l.Weights() != nil && (!isConv || conv.Groups == 1)
}

// channelwise reports whether the layer keeps each code in its lane.
func (l *Layer) channelwise() bool {
	last := len(l.Output.Shape) - 1
	switch op := l.Op.(type) {
	case *MaxPool, *AveragePool, *Add, *Mul, *Extremum, *Table, *Requantize, *Reshape, *Concat:
		return true
	case *Conv:
		return op.Groups > 1 && op.Groups == l.Inputs[0].Channels() && op.Groups == l.Output.Channels()
	case *Pad:
		return op.Amounts[last] == [2]int{}
	case *Take:
		return op.Axis != last
	case *Transpose:
		return op.Order[last] == last
	}
	return false
}

type pruning struct {
	bundles map[*Tensor]*bundle
	bounds  map[*Tensor][]bound
	tensors map[*Tensor]*Tensor // the pruned form of each
}

// markNeeded marks the lanes that needed channels read, and reports whether it found new ones.
func (p *pruning) markNeeded(m *Model) (found bool) {
	for _, l := range slices.Backward(m.Layers) {
		if !l.mixes() {
			continue
		}
		x, w, in := l.Inputs[0], l.Weights(), p.bundles[l.Inputs[0]]
		p.bundles[l.Output].fill()
		for row, codes := range slices.Collect(slices.Chunk(w.Codes, len(w.Channels))) {
			b := p.bounds[x][row%x.Channels()]
			if in.needs(row) || b.lo == b.hi && (b.lo == x.Zero || !l.padded()) {
				continue
			}
			if slices.ContainsFunc(kept(p.bundles[l.Output], codes), func(code int8) bool { return code != 0 }) {
				in.needed[row%len(in.needed)], found = true, true
			}
		}
	}
	for _, b := range p.bundles {
		b.fill()
	}
	return found
}

func (p *pruning) tensor(t *Tensor) *Tensor {
	b := p.bundles[t]
	if !slices.Contains(b.needed, false) {
		return t
	}
	if p.tensors[t] == nil {
		narrow := *t
		narrow.Shape = slices.Clone(t.Shape)
		narrow.Shape[len(t.Shape)-1] = t.Channels() / len(b.needed) * len(kept(b, b.needed))
		narrow.Constant, narrow.Scales = kept(b, t.Constant), kept(b, t.Scales)
		p.tensors[t] = &narrow
	}
	return p.tensors[t]
}

func (p *pruning) layer(l *Layer) *Layer {
	pruned := &Layer{Name: l.Name, Op: l.Op, Output: p.tensor(l.Output)}
	for _, x := range l.Inputs {
		pruned.Inputs = append(pruned.Inputs, p.tensor(x))
	}
	switch op := l.Op.(type) {
	case *Dense:
		pruned.Op = &Dense{p.weights(l)}
	case *Conv:
		pruned.Op = &Conv{op.Window, min(op.Groups, pruned.Output.Channels()), p.weights(l)}
	}
	return pruned
}

// weights returns those of the needed channels, with the constant inputs in the biases.
func (p *pruning) weights(l *Layer) Weights {
	x, w, out := l.Inputs[0], l.Weights(), p.bundles[l.Output]
	pruned := Weights{Bits: w.Bits, Bias: kept(out, w.Bias), Channels: kept(out, w.Channels)}
	for row, codes := range slices.Collect(slices.Chunk(w.Codes, len(w.Channels))) {
		if !l.mixes() || p.bundles[x].needs(row) {
			pruned.Codes = append(pruned.Codes, kept(out, codes)...)
			continue
		}
		// Either the input is constant, or the weights are zero.
		constant := int64(p.bounds[x][row%x.Channels()].lo) - int64(x.Zero)
		for c, code := range kept(out, codes) {
			pruned.Bias[c] += int64(code) * constant
		}
	}
	return pruned
}
