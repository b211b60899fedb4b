package integer_test

import (
	"flag"
	"slices"
	"strings"
	"testing"

	"gorgonia.org/tensor"

	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/nettest"
	"github.com/go-qat/qat/internal/shapes"
	"github.com/go-qat/qat/quantizers"
)

var streams = flag.Int("streams", 60, "random models to stream")

// stretch returns so many samples of the input, cut from a long recording from one step on.
func stretch(recording tensor.Tensor, in *integer.Tensor, first, samples int) tensor.Tensor {
	row := in.Bytes() / in.Shape[0]
	cut := tensor.New(tensor.Of(recording.Dtype()), tensor.WithShape(append([]int{samples}, in.Shape...)...))
	copy(cut.Raw, recording.(*tensor.Dense).Raw[first*row:])
	return cut
}

// checkStream compares the streaming model s with m, on the window that begins so many calls after a reset.
// Of a later window than the first, only the newest row counts.
func checkStream(t *testing.T, m, s *integer.Model, timing integer.Timing, shift int) {
	t.Helper()
	const windows = 4
	recording, calls := nettest.Inputs(shift, m, windows)[0], windows*timing.Window/timing.Frames
	got := must(must(integer.NewEngine(s)).Run(stretch(recording, s.Inputs[0], 0, calls)))
	want := must(must(integer.NewEngine(m)).Run(stretch(recording, m.Inputs[0], shift*timing.Frames, 1)))
	for i, y := range s.Outputs {
		whole := nettest.Codes(want[i])
		streamed := nettest.Codes(got[i])[(timing.Delays[i]+shift)*y.Size():][:len(whole)]
		if shift > 0 && y.Size() < len(whole) {
			newest := len(whole) - len(whole)/m.Outputs[i].Shape[0]
			streamed, whole = streamed[newest:], whole[newest:]
		}
		if !slices.Equal(streamed, whole) {
			t.Fatalf("%s, output %d, window %d:\n got %v\nwant %v", m.Name, i, shift, streamed, whole)
		}
	}
}

func TestStreamingKeepsTheIntegers(t *testing.T) {
	slid := 0
	for seed := range *streams {
		target := quantizers.Targets()[seed%3]
		m := nettest.Causal(seed, target, nettest.Options{Wide: target.MaxActivationBits() == 16 && seed%2 == 0})
		s, timing, err := m.Streaming(integer.StreamOptions{})
		if err == nil && seed%7 == 0 && 2*timing.Frames <= timing.Window {
			s, timing, err = m.Streaming(integer.StreamOptions{Frames: 2 * timing.Frames})
		}
		if err != nil {
			t.Fatalf("%s: %v", m.Name, err)
		}
		checkStream(t, m, s, timing, 0)
		if timing.Remembers == "" {
			checkStream(t, m, s, timing, 2)
			slid++
		}
	}
	if slid == 0 {
		t.Error("no model was tried on later windows")
	}
}

// sequence builds a model on an input of 16 steps and 2 channels.
func sequence(build func(b integer.Builder, x *integer.Tensor) *integer.Tensor) *integer.Model {
	x := &integer.Tensor{Name: "x", Shape: []int{16, 1, 2}, Format: quantizers.Format{Scale: 1, Min: -128, Max: 127}}
	b := integer.Builder{Model: &integer.Model{Target: "micro", Inputs: []*integer.Tensor{x}}}
	b.Output("y", build(b, x))
	return b.Model
}

// summing adds a convolution along time, by ones.
func summing(b integer.Builder, name string, x *integer.Tensor, taps, stride int, pad [2]int) *integer.Tensor {
	w, n := shapes.Point, x.Channels()
	w.Size[0], w.Stride[0], w.Pad[0] = taps, stride, pad
	channel := quantizers.Channel{Factor: 1, Scale: 1, Rescale: quantizers.NewRescale(0.25, 31, quantizers.Double)}
	op := &integer.Conv{Window: w, Groups: n, Weights: integer.Weights{
		Codes: slices.Repeat([]int8{1}, taps*n), Bits: 8, Bias: make([]int64, n),
		Channels: slices.Repeat([]quantizers.Channel{channel}, n),
	}}
	out := must(w.Output(x.Shape[0], x.Shape[1]))
	return b.Add(name, op, x.Like([]int{out[0], out[1], n}), x)
}

func TestStreamingComputesOnlyTheNewFrame(t *testing.T) {
	m := sequence(func(b integer.Builder, x *integer.Tensor) *integer.Tensor {
		return summing(b, "second", summing(b, "first", x, 4, 2, [2]int{}), 3, 1, [2]int{})
	})
	s, timing, err := m.Streaming(integer.StreamOptions{})
	if err != nil {
		t.Fatal(err)
	}
	// The first result needs 8 frames, and each layer keeps 2 rows of 2 codes.
	if timing.Frames != 2 || !slices.Equal(timing.Delays, []int{3}) || s.StateBytes() != 8 {
		t.Errorf("got %+v and %d bytes of state", timing, s.StateBytes())
	}
	for _, l := range s.Layers {
		if l.Weights() != nil && l.Output.Shape[0] != 1 {
			t.Errorf("%s computes %d rows a call, want 1", l.Name, l.Output.Shape[0])
		}
	}
}

func TestStreamingSaysWhatRemembers(t *testing.T) {
	// The padding reaches the first two of 16 rows, so a sum of the last 14 is free of it.
	for taps, want := range map[int]string{14: "", 15: "causal", 16: "causal"} {
		m := sequence(func(b integer.Builder, x *integer.Tensor) *integer.Tensor {
			return summing(b, "head", summing(b, "causal", x, 3, 1, [2]int{2, 0}), taps, 1, [2]int{})
		})
		_, timing, err := m.Streaming(integer.StreamOptions{})
		if err != nil || timing.Remembers != want {
			t.Errorf("%d taps: got %q and error %v, want %q", taps, timing.Remembers, err, want)
		}
	}
}

func TestStreamingFindsTimeAfterTheChannels(t *testing.T) {
	m := sequence(func(b integer.Builder, x *integer.Tensor) *integer.Tensor {
		x.Shape = []int{2, 1, 16}
		image := b.Add("transpose", &integer.Transpose{Order: []int{2, 1, 0}}, x.Like([]int{16, 1, 2}), x)
		return summing(b, "conv", image, 3, 1, [2]int{2, 0})
	})
	if _, timing, err := m.Streaming(integer.StreamOptions{}); err != nil || timing.Axis != 2 {
		t.Errorf("got axis %d and error %v, want axis 2", timing.Axis, err)
	}
}

// checkFrontEnd compares a streaming model with its two parts, each of which keeps its own states.
func checkFrontEnd(t *testing.T, s *integer.Model) {
	t.Helper()
	front, rest := s.FrontEnd()
	samples := nettest.Inputs(0, s, 8)
	features := must(must(integer.NewEngine(front)).Run(samples...))
	got, want := must(must(integer.NewEngine(rest)).Run(features...)), must(must(integer.NewEngine(s)).Run(samples...))
	if !slices.Equal(nettest.Codes(got[0]), nettest.Codes(want[0])) || len(front.States)+len(rest.States) != len(s.States) {
		t.Errorf("%s: its parts give %v, want %v", s.Name, got, want)
	}
}

func TestStreamingTakesSamples(t *testing.T) {
	streamed := 0
	for seed := range 24 {
		m := nettest.Sound(seed, 16)
		s, timing, err := m.Streaming(integer.StreamOptions{})
		if err != nil {
			if m.Layers[0].Op.(*integer.Spectrogram).Framewise() || !strings.Contains(err.Error(), "layer") {
				t.Errorf("%s: %v", m.Name, err)
			}
			continue
		}
		checkStream(t, m, s, timing, 0)
		checkFrontEnd(t, s)
		streamed++
	}
	if streamed < 3 {
		t.Errorf("only %d front ends stream", streamed)
	}
}

func TestStreamingRefuses(t *testing.T) {
	same := sequence(func(b integer.Builder, x *integer.Tensor) *integer.Tensor {
		return summing(b, "valid", summing(b, "same", x, 3, 1, [2]int{1, 1}), 3, 1, [2]int{})
	})
	backwards := sequence(func(b integer.Builder, x *integer.Tensor) *integer.Tensor {
		return b.Add("flip", &integer.Take{Indices: []int{2, 1, 0}}, x.Like([]int{3, 1, 2}), x)
	})
	excited := sequence(func(b integer.Builder, x *integer.Tensor) *integer.Tensor {
		return b.Add("gate", &integer.Extremum{}, x.Like(x.Shape), x, summing(b, "mean", x, 16, 1, [2]int{}))
	})
	positional := sequence(func(b integer.Builder, x *integer.Tensor) *integer.Tensor {
		positions := x.Like(x.Shape)
		positions.Constant = append(make([]int32, x.Size()-1), 1)
		return b.Add("place", &integer.Extremum{}, x.Like(x.Shape), x, positions)
	})
	unflattened := sequence(func(b integer.Builder, x *integer.Tensor) *integer.Tensor {
		return summing(b, "conv", b.Reshape("back", b.Reshape("flat", x, []int{x.Size()}), x.Shape), 4, 4, [2]int{})
	})
	strided := sequence(func(b integer.Builder, x *integer.Tensor) *integer.Tensor {
		return summing(b, "conv", x, 4, 4, [2]int{})
	})
	var usual integer.StreamOptions
	for _, test := range []struct {
		model   *integer.Model
		options integer.StreamOptions
		want    string
	}{
		{same, usual, `layer "same" cannot stream: it pads the end`},
		{backwards, usual, `layer "flip" cannot stream: it takes the steps out of order`},
		{excited, usual, `layer "gate" cannot stream: it gives each step what "mean" makes`},
		{positional, usual, `layer "place" cannot stream: it takes a constant that depends on the position`},
		{unflattened, usual, `layer "flat" cannot stream: it needs the whole window, so "conv" would run whole`},
		{nettest.Tangled(quantizers.Targets()[0]), usual, "streams already"},
		{strided, integer.StreamOptions{Frames: 6}, "want a multiple of 4 frames a call"},
		{strided, integer.StreamOptions{Axis: new(2)}, `"conv" cannot stream: it takes the time axis as its channels`},
		{strided, integer.StreamOptions{Axis: new(3)}, `input "x": want a time axis of several steps, got axis 3`},
	} {
		_, _, err := test.model.Streaming(test.options)
		if err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("got %v, want %q", err, test.want)
		}
	}
}
