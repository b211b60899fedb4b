package integer

import (
	"cmp"
	"errors"
	"slices"
)

// This file streams the layers whose steps read other steps.

// A span says which rows of its input a layer reads: for its row j, taps of them,
// dilation apart, from first + j×stride on.
type span struct{ first, stride, taps, dilation int }

func (p span) length() int { return (p.taps-1)*p.dilation + 1 }

// spanned returns the signal of a layer's output, whose chunk is still to be computed. The rows
// of x that each call reads begin at the returned lag.
func (s *streamer) spanned(l *Layer, x *signal, p span) (y *signal, lag int) {
	y = &signal{whole: l.Output, chunk: l.Output.resized(x.axis, x.rows()/p.stride), axis: x.axis, cause: x.cause}
	// The last row of a call may read no further than the last row of x that has come.
	y.lag = roundUp(x.lag+p.first+p.length()-p.stride, p.stride) / p.stride
	y.causal = min(max(x.causal-p.first-p.length()+p.stride, 0)/p.stride, y.steps())
	if x.causal == x.steps() {
		y.cause = l.Name
	}
	y.start = start{max(x.start.rows-p.first, 0), cmp.Or(x.start.layer, l.Name)}.resampled(1, p.stride)
	if y.start.rows == 0 {
		y.start.layer = ""
	}
	s.signals[l.Output] = y
	return y, y.lag*p.stride - p.first
}

// slide adds a convolution or a pool, which with makes for another window.
func (s *streamer) slide(l *Layer, x *signal, w Window, with func(Window) Op) {
	const channels = 2
	axis := x.axis
	switch {
	case axis == channels:
		s.acrossTime(l, x, errChannels)
		return
	case l.Output.Shape[axis] == 1:
		s.summarize(l)
		return
	case w.Pad[axis][0] > 0 && l.Weights() == nil:
		s.refuse(l.Name, errors.New(`it is a pool that pads the time axis; give it "valid" padding`))
		return
	case !s.needMultiple(x, w.Stride[axis]):
		return
	case w.Pad[axis][0] > 0:
		x = s.silenced(x)
	}
	p := span{-w.Pad[axis][0], w.Stride[axis], w.Size[axis], w.Dilation[axis]}
	y, lag := s.spanned(l, x, p)
	offsets := ramp(0, (y.rows()-1)*p.stride+p.length(), 1)
	w.Pad[axis] = [2]int{}
	if y.rows() == 1 { // so that the layer sees only its taps
		offsets, w.Stride[axis], w.Dilation[axis] = ramp(0, p.taps, p.dilation), 1, 1
	}
	s.Add(l.Name, with(w), y.chunk, s.recall(x, lag, offsets))
}

// spectrogram adds a front end, whose frames are a window on the samples.
func (s *streamer) spectrogram(l *Layer, op *Spectrogram, x *signal) {
	const advice = `; MFCC and STFTSpectrogram with "valid" padding stream`
	switch {
	case x.axis != 0:
		s.refuse(l.Name, errChannels)
		return
	case l.Output.Shape[0] == 1:
		s.summarize(l)
		return
	case op.Reflect && op.Pad != [2]int{}:
		s.refuse(l.Name, errors.New("it mirrors the ends of the window, which a stream never reaches"+advice))
		return
	case op.Range != 0:
		s.refuse(l.Name, errors.New("it limits each frame by the loudest of the whole window"+advice))
		return
	case !s.needMultiple(x, op.Stride):
		return
	case op.Pad[0] > 0:
		x = s.silenced(x)
	}
	y, lag := s.spanned(l, x, span{-op.Pad[0], op.Stride, op.Length, 1})
	unpadded := *op
	unpadded.Pad = [2]int{}
	s.Add(l.Name, &unpadded, y.chunk, s.recall(x, lag, ramp(0, (y.rows()-1)*op.Stride+op.Length, 1)))
}

// pad moves the rows of x later. The padding itself is in the initial state of what reads it.
func (s *streamer) pad(l *Layer, op *Pad, x *signal) {
	before := op.Amounts[x.axis][0]
	if before > 0 {
		x = s.silenced(x)
	}
	y, _ := s.spanned(l, x, span{-before, 1, 1, 1})
	others := slices.Clone(op.Amounts)
	others[x.axis] = [2]int{}
	if slices.Equal(y.chunk.Shape, x.chunk.Shape) {
		y.chunk = x.chunk
		return
	}
	s.Add(l.Name, &Pad{Amounts: others}, y.chunk, x.chunk)
}

// pick adds a Take. In time it may pick one step, crop, skip evenly or repeat each step.
func (s *streamer) pick(l *Layer, op *Take, x *signal) {
	first, n := op.Indices[0], len(op.Indices)
	switch {
	case op.Axis != x.axis:
		s.stepwise(l, op, x.axis)
	case n == 1:
		s.signals[l.Output] = s.gathered(x, first, 1)
	case op.Indices[1] > first && slices.Equal(op.Indices, ramp(first, n, op.Indices[1]-first)):
		stride := op.Indices[1] - first
		if s.needMultiple(x, stride) {
			y, lag := s.spanned(l, x, span{first, stride, 1, 1})
			y.chunk = s.recall(x, lag, ramp(0, y.rows(), stride))
		}
	case n%x.steps() == 0 && slices.Equal(op.Indices, repeated(x.steps(), n/x.steps())):
		times := n / x.steps()
		y := x.resampled(l.Output, x.axis, times, 1)
		y.chunk = s.take(x.chunk, x.axis, repeated(x.rows(), times))
		s.signals[l.Output] = y
	default:
		s.refuse(l.Name, errors.New("it takes the steps out of order, as a layer that runs backwards does"))
	}
}

// repeated returns each of n positions so many times.
func repeated(n, times int) []int {
	positions := make([]int, n*times)
	for i := range positions {
		positions[i] = i / times
	}
	return positions
}
