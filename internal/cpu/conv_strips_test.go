package cpu

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/go-qat/qat/internal/graph"
	"github.com/go-qat/qat/internal/kernel"
	"github.com/go-qat/qat/internal/shapes"
)

// transposedConv adds a convolution that reads only every so many rows of x. It has 36 rows of results.
func (s *sketch) transposedConv(x *graph.Value, size, spread int) *graph.Value {
	x, above := s.move(x, shapes.Take{Axis: 0, Indices: s.Perm(30)}), s.IntN(size)
	w := graph.Window{
		Size: [2]int{size, 3}, Stride: [2]int{1, 1}, Dilation: [2]int{1, 1},
		Pad: [2][2]int{{above, 5 + size - above}, {1, 1}},
	}
	const filters = 40
	weights := s.param(w.Taps()*x.Channels()*filters, 0, 0.1)
	return s.Apply(graph.Conv{Window: w, Groups: 1, Filters: filters, Kernel: weights, Spread: [2]int{spread, 2}}, x)
}

// A batch of one is cut into strips, and one of four is not.
func TestStripsEqualWholeImages(t *testing.T) {
	s, cut := sketch{Rand: rand.New(rand.NewPCG(1, 1))}, 0
	for i := range 60 {
		s.Graph = graph.Graph{}
		x := s.Input(32+s.IntN(10), 24, 16)
		size, stride := 1+s.IntN(5), 1+s.IntN(2)
		w := graph.Window{
			Size: [2]int{size, 3}, Stride: [2]int{stride, 1}, Dilation: [2]int{1 + s.IntN(2), 1},
			Pad: [2][2]int{{s.IntN(4), s.IntN(4)}, {1, 0}},
		}
		if i%3 == 0 {
			s.Outputs = []*graph.Value{s.transposedConv(x, 2+s.IntN(3), 2+s.IntN(2))}
		} else {
			s.Outputs = []*graph.Value{s.conv(s.Apply(graph.Clamp{Min: -1, Max: 1}, x), w, 1+s.IntN(2), 40)}
		}
		image, grad := s.normal(x.Size()), s.normal(s.Outputs[0].Size())

		var results [][]float32
		for _, batch := range []int{1, leastUnits} {
			p, err := Compile(graph.NewPlan(&s.Graph), Options{Batch: batch, Train: true, InputGradients: true})
			if err != nil {
				t.Fatal(err)
			}
			conv := p.stages[len(p.stages)-1].operator.(*convOperator)
			if conv.strips != nil && batch == 1 {
				cut++
			} else if conv.strips != nil {
				t.Fatalf("%+v: a full batch of small images is cut", w)
			}
			for range 2 { // the second run meets used memory
				copy(p.Inputs[0], image)
				if err := p.Backward(1, func(_, dy [][]float32) { copy(dy[0], grad) }); err != nil {
					t.Fatal(err)
				}
			}
			y, dx := p.Outputs[0][:len(grad)], p.InputGradients[0][:len(image)]
			results = append(results, slices.Concat(y, dx, p.Variables[0].Grad))
		}
		for i, want := range results[1] {
			// Sums of over a thousand terms of size 1 are taken in another order.
			got := results[0][i]
			if !(math.Abs(float64(got-want)) < 1e-3) {
				t.Fatalf("%+v on %v: value %d is %v, want %v", w, x.Shape, i, got, want)
			}
		}
	}
	if cut < 25 {
		t.Errorf("only %d convolutions were cut", cut)
	}
}

func TestLargeImagesAreCut(t *testing.T) {
	w := graph.Window{Size: [2]int{3, 3}, Stride: [2]int{1, 1}, Dilation: [2]int{1, 1}}.Same(400, 600)
	s := newStrips(kernel.Geometry{Window: w, Height: 400, Width: 600, Channels: 16, Filters: 16, Groups: 1}, 1, 64)
	if s == nil || s.Height != stripRows+2 {
		t.Errorf("got %+v", s)
	}
}
