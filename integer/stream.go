package integer

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync"
)

// StreamOptions adjust [Model.Streaming].
type StreamOptions struct {
	// Frames is how many steps of time each call takes. It must be a multiple of the fewest
	// that the model's strides allow, which 0 stands for.
	Frames int
	// Axis is that of time in the inputs. If it is nil, time is the first axis that is
	// longer than 1, and that the layers do not take as their channels.
	Axis *int
}

// A Timing says how the calls of a streaming model lie against the window that it was made from.
type Timing struct {
	// Each call takes Frames positions on this Axis of the inputs, where a window has Window of them.
	Axis, Frames, Window int
	// Delays has, for each output, how many calls come before its first that counts.
	Delays []int
	// Remembers names a layer by which an output's newest row depends on where the window begins: one that pads it,
	// or a recurrent one. If it is empty, that row is the window's in every call, and not only after a reset.
	Remembers string
}

// Streaming returns a model that takes m's window a few frames at a time, and keeps as state
// what later frames need of the earlier ones. It does not change m.
//
// After a reset, give it the window's frames in order. Once its delay has passed, an output that
// has a time axis gives the rows of m's output in turn, and any other gives m's output itself.
// The integers are the same. Later calls move on by Frames each, and see the real past where
// m sees the padding before its window, or the initial state of a recurrent layer.
//
// The error names the layer that cannot stream, such as one that pads the end of the window.
func (m *Model) Streaming(o StreamOptions) (*Model, Timing, error) {
	if err := m.Validate(); err != nil {
		return nil, Timing{}, err
	}
	if len(m.States) > 0 {
		return nil, Timing{}, fmt.Errorf("the model streams already: it keeps the state %q", m.States[0].Input.Name)
	}
	axes, err := timeAxes(m.Inputs[0], o.Axis)
	if err != nil {
		return nil, Timing{}, err
	}
	silent, made := sync.OnceValues(m.onSilence), map[*Tensor]*Layer{}
	for _, l := range m.Layers {
		made[l.Output] = l
	}
	var first error
	for _, axis := range axes {
		s := &streamer{window: m, made: made, silent: silent}
		s.Axis, s.Window = axis, m.Inputs[0].Shape[axis]
		err := s.search(o.Frames)
		if err == nil {
			return s.Model, s.Timing, nil
		}
		if !errors.Is(err, errChannels) {
			return nil, Timing{}, err
		}
		first = cmp.Or(first, err)
	}
	return nil, Timing{}, first
}

// timeAxes returns the axes of an input that may be time.
func timeAxes(in *Tensor, chosen *int) (axes []int, err error) {
	for axis, n := range in.Shape {
		if n > 1 && (chosen == nil || axis == *chosen) {
			axes = append(axes, axis)
		}
	}
	switch {
	case axes != nil:
		return axes, nil
	case chosen != nil:
		return nil, fmt.Errorf("input %q: want a time axis of several steps, got axis %d of shape %v",
			in.Name, *chosen, in.Shape)
	}
	return nil, fmt.Errorf("input %q: want several steps of time, got shape %v", in.Name, in.Shape)
}

// onSilence returns the codes of every computed tensor where the inputs are all zero.
func (m *Model) onSilence() (map[*Tensor][]int32, error) {
	exposed := *m
	exposed.Outputs = nil
	for _, l := range m.Layers {
		exposed.Outputs = append(exposed.Outputs, l.Output)
	}
	e, err := NewEngine(&exposed)
	if err != nil {
		return nil, err
	}
	s, codes := e.NewSession(), map[*Tensor][]int32{}
	for i, t := range m.Inputs {
		t.Type.store(s.Inputs[i], slices.Repeat([]int32{t.Zero}, t.Size()))
	}
	s.Run()
	for i, t := range exposed.Outputs {
		codes[t] = make([]int32, t.Size())
		t.Type.load(codes[t], s.Outputs[i])
	}
	return codes, nil
}

// A streamer builds a streaming model. It keeps its first error, and its methods return usable tensors even then.
type streamer struct {
	Builder
	Timing
	window *Model
	made   map[*Tensor]*Layer // by its output
	silent func() (map[*Tensor][]int32, error)

	name    string // of the layer being streamed
	done    map[*Tensor]bool
	signals map[*Tensor]*signal
	buffers []buffer
	flags   map[flagKey]*Tensor
	err     error
}

func (s *streamer) fail(err error) { s.err = cmp.Or(s.err, err) }

// refuse fails on account of a layer.
func (s *streamer) refuse(layer string, reason error) {
	s.fail(fmt.Errorf("layer %q cannot stream: %w", layer, reason))
}

// tooFewFrames is the error of an attempt that needs so many times its frames.
type tooFewFrames int

func (n tooFewFrames) Error() string { return fmt.Sprintf("want %d times the frames", int(n)) }

// search builds the model for the fewest frames that it can take, and then for those that are wanted, if any.
func (s *streamer) search(wanted int) error {
	fewest := 1
	for s.build(fewest); s.err != nil; s.build(fewest) {
		factor, ok := errors.AsType[tooFewFrames](s.err)
		if !ok {
			return s.err
		}
		fewest *= int(factor)
	}
	if wanted < 0 || wanted%fewest != 0 || wanted > s.Window {
		return fmt.Errorf("want a multiple of %d frames a call, as the model's strides need, and at most its %d; got %d",
			fewest, s.Window, wanted)
	}
	if wanted > fewest {
		s.build(wanted)
	}
	if s.err != nil {
		return s.err
	}
	s.DropUnused()
	return s.Model.Validate()
}

// build makes the model anew, for so many frames a call.
func (s *streamer) build(frames int) {
	m := *s.window
	m.Inputs, m.Outputs, m.Layers = nil, nil, nil
	s.Model, s.Frames, s.Delays, s.Remembers, s.err = &m, frames, nil, "", nil
	s.done, s.signals, s.buffers, s.flags = map[*Tensor]bool{}, map[*Tensor]*signal{}, nil, map[flagKey]*Tensor{}
	for _, t := range s.window.Inputs {
		if len(t.Shape) <= s.Axis || t.Shape[s.Axis] != s.Window {
			s.fail(fmt.Errorf("input %q: want the first input's %d steps on axis %d, got shape %v",
				t.Name, s.Window, s.Axis, t.Shape))
			return
		}
		s.signals[t] = &signal{whole: t, chunk: t.resized(s.Axis, frames), axis: s.Axis, causal: s.Window}
		m.Inputs = append(m.Inputs, s.signals[t].chunk)
	}
	for _, t := range s.window.Outputs {
		s.compute(t)
		if s.err != nil {
			return
		}
		s.name = t.Name
		s.output(t)
	}
}

// compute adds what stands for the layers that t needs, unless it is there.
func (s *streamer) compute(t *Tensor) {
	l := s.made[t]
	if l == nil || s.done[t] || s.err != nil {
		return
	}
	s.done[t] = true
	u := s.unrolling(l)
	if u != nil {
		s.compute(u.source)
		if x, ok := s.signals[u.source]; ok && x.axis == u.axis {
			s.name = l.Name
			s.unrolled(l, u, x)
			return
		}
	}
	for _, in := range l.Inputs {
		s.compute(in)
	}
	if s.err == nil {
		s.name = l.Name
		s.layer(l)
	}
}

// output adds an output, whose first row begins a call.
func (s *streamer) output(t *Tensor) {
	x := s.signals[t]
	switch {
	case x == nil:
		s.Model.Outputs, s.Delays = append(s.Model.Outputs, t), append(s.Delays, 0)
		return
	case x.summarizes():
	case x.lag < 0:
		s.fail(fmt.Errorf("output %q cannot stream: it begins with padding, which no frame gives", t.Name))
	default:
		s.needCausal(x, x.steps())
		x = s.delayed(x, roundUp(x.lag, x.rows()))
	}
	if x.start.rows > 0 && (x.summarizes() || x.start.rows >= x.steps()) {
		s.Remembers = cmp.Or(s.Remembers, x.start.layer)
	}
	s.Output(t.Name, x.chunk)
	s.Delays = append(s.Delays, x.lag/x.rows())
}
