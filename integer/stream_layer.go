package integer

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/go-qat/qat/internal/shapes"
)

var errChannels = errors.New("it takes the time axis as its channels, and so mixes all steps")

// layer adds what stands for a layer of the window's model.
func (s *streamer) layer(l *Layer) {
	var timed, summary *signal
	for _, t := range slices.Backward(l.Inputs) {
		switch x := s.signals[t]; {
		case x == nil:
		case x.summarizes():
			summary = x
		default:
			timed = x
		}
	}
	switch {
	case timed == nil && summary == nil:
		s.Model.Layers = append(s.Model.Layers, l)
	case timed == nil:
		s.summarize(l)
	case summary != nil:
		s.acrossTime(l, timed, fmt.Errorf("it gives each step what %q makes of the whole window", summary.cause))
	default:
		s.timedLayer(l, timed)
	}
}

// timedLayer adds a layer whose first input with a time axis is x.
func (s *streamer) timedLayer(l *Layer, x *signal) {
	onChannels := x.axis == len(x.whole.Shape)-1
	switch op := l.Op.(type) {
	case *Table, *Requantize, *Lookup, *Add, *Mul, *Extremum:
		s.stepwise(l, l.Op, x.axis)
	case *Dense, *Softmax, *Softmax16, *Standardize:
		if onChannels {
			s.acrossTime(l, x, errChannels)
			return
		}
		s.stepwise(l, l.Op, x.axis)
	case *Concat:
		if op.Axis == x.axis {
			s.acrossTime(l, x, errors.New("it joins tensors along the time axis"))
			return
		}
		s.stepwise(l, op, x.axis)
	case *Transpose:
		s.stepwise(l, op, slices.Index(op.Order, x.axis))
	case *Reshape:
		s.reshape(l, x)
	case *Pad:
		s.pad(l, op, x)
	case *Take:
		s.pick(l, op, x)
	case *Conv:
		s.slide(l, x, op.Window, func(w Window) Op { return &Conv{w, op.Groups, op.Weights} })
	case *MaxPool:
		s.slide(l, x, op.Window, func(w Window) Op { return &MaxPool{w} })
	case *AveragePool:
		s.slide(l, x, op.Window, func(w Window) Op { return &AveragePool{w} })
	case *Spectrogram:
		s.spectrogram(l, op, x)
	case *Recurrent:
		s.recurrent(l, op)
	case *MatMul:
		s.refuse(l.Name, errors.New("it multiplies steps with each other, as attention does"))
	default:
		s.refuse(l.Name, fmt.Errorf("a %T takes only whole windows", op))
	}
}

// operands returns a layer's inputs in step with each other, and the signal that they then make together.
func (s *streamer) operands(inputs []*Tensor) (chunks []*Tensor, joint signal) {
	var all []*signal
	for _, t := range inputs {
		if x, ok := s.signals[t]; ok {
			all = append(all, x)
		}
	}
	joint = *slices.MinFunc(all, func(a, b *signal) int { return cmp.Compare(a.causal, b.causal) })
	for _, x := range all {
		joint.lag, joint.start = max(joint.lag, x.lag), joint.start.longer(x.start)
		if x.axis != joint.axis || x.rows() != joint.rows() {
			s.refuse(s.name, errors.New("time runs along other axes, or at other rates, in its inputs"))
		}
	}
	for _, t := range inputs {
		switch x := s.signals[t]; {
		case x != nil:
			t = s.delayed(x, joint.lag).chunk
		case t.Shape[joint.axis] > 1:
			t = s.steady(t, joint.axis, joint.rows())
		}
		chunks = append(chunks, t)
	}
	return chunks, joint
}

// steady returns some rows of a constant that is the same at every step.
func (s *streamer) steady(t *Tensor, axis, rows int) *Tensor {
	codes := s.constant(t)
	y, width := t.resized(axis, rows), shapes.Size(t.Shape[axis+1:])
	for block := range slices.Chunk(codes, t.Shape[axis]*width) {
		if !slices.Equal(block[width:], block[:len(block)-width]) {
			s.refuse(s.name, errors.New("it takes a constant that depends on the position in the window"))
		}
		y.Constant = append(y.Constant, slices.Repeat(block[:width], rows)...)
	}
	return y
}

// constant returns the codes of a tensor that depends on no input.
func (s *streamer) constant(t *Tensor) []int32 {
	if t.Constant != nil {
		return t.Constant
	}
	silent, err := s.silent()
	s.fail(err)
	return silent[t]
}

// stepwise adds a layer that computes each step on its own. Time is on the given axis of its output.
func (s *streamer) stepwise(l *Layer, op Op, axis int) {
	inputs, y := s.operands(l.Inputs)
	y.whole, y.axis, y.chunk = l.Output, axis, l.Output.resized(axis, y.rows())
	s.Add(l.Name, op, y.chunk, inputs...)
	s.signals[l.Output] = &y
}

// acrossTime adds a layer that needs all the steps of x at once. That is a head if they are one vector.
func (s *streamer) acrossTime(l *Layer, x *signal, reason error) {
	if x.steps() != x.whole.Size() || x.steps() != x.whole.Channels() {
		s.refuse(l.Name, reason)
		return
	}
	s.summarize(l)
}

// summarize adds a layer as it is. It waits for the whole of each input.
func (s *streamer) summarize(l *Layer) {
	y := &signal{whole: l.Output, chunk: l.Output.clone(), axis: noAxis}
	inputs, summaries := slices.Clone(l.Inputs), map[int]*signal{}
	for i, t := range l.Inputs {
		x, ok := s.signals[t]
		if !ok {
			continue
		}
		if !x.summarizes() {
			x = s.gathered(x, 0, x.steps())
		} else if l.slides() {
			s.refuse(x.cause, fmt.Errorf("it needs the whole window, so %q would run whole for each frame", l.Name))
		}
		summaries[i], y.lag, y.cause = x, max(y.lag, x.lag), cmp.Or(y.cause, x.cause)
		y.start = y.start.longer(x.start)
	}
	for i := range inputs {
		if x, ok := summaries[i]; ok {
			inputs[i] = s.delayed(x, y.lag).chunk
		}
	}
	s.Add(l.Name, l.Op, y.chunk, inputs...)
	s.signals[l.Output] = y
}

// slides reports whether the layer moves along a sequence or an image, as no head does.
func (l *Layer) slides() bool {
	switch op := l.Op.(type) {
	case *Conv:
		return op.Taps() > 1 && l.Output.Size() > l.Output.Channels()
	case *Recurrent:
		return l.Inputs[0].Shape[0] > 1
	case *Spectrogram:
		return l.Output.Shape[0] > 1
	}
	return false
}

// reshape keeps the time axis, or regroups its rows. A flattened window is a summary.
func (s *streamer) reshape(l *Layer, x *signal) {
	in, out := x.whole, l.Output
	before, axis := shapes.Size(in.Shape[:x.axis]), noAxis
	for a, n := range out.Shape {
		if n > 1 && shapes.Size(out.Shape[:a]) == before {
			axis = a
		}
	}
	if axis == noAxis || out.Channels() == out.Size() && out.Size() != x.steps() {
		s.summarize(l)
		return
	}
	// So many rows of the input make so many of the output.
	common := shapes.GCD(x.steps(), out.Shape[axis])
	from, to := x.steps()/common, out.Shape[axis]/common
	if !s.needMultiple(x, from) {
		return
	}
	x = s.delayed(x, roundUp(x.lag, from))
	y := x.resampled(out, axis, to, from)
	y.chunk = s.shared(l.Op, y.chunk, x.chunk)
	s.signals[out] = y
}
