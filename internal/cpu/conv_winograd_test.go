package cpu

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/go-qat/qat/internal/graph"
	"github.com/go-qat/qat/internal/kernel"
	"github.com/go-qat/qat/internal/kernel/kerneltest"
	"github.com/go-qat/qat/internal/parallel"
	"github.com/go-qat/qat/quantizers"
)

// winogradGeometry returns a convolution that suits the method on so many axes.
func (s sketch) winogradGeometry(axes int) kernel.Geometry {
	for {
		window := graph.Window{
			Size: [2]int{3, 1 + s.IntN(4)}, Stride: [2]int{1, 1 + s.IntN(2)}, Dilation: [2]int{1, 1 + s.IntN(2)},
			Pad: [2][2]int{{s.IntN(3), s.IntN(3)}, {s.IntN(3), s.IntN(3)}},
		}
		g := kernel.Geometry{
			Window: window, Height: 4 + s.IntN(12), Width: 7 + s.IntN(6),
			Channels: 8 + s.IntN(40), Filters: 8 + s.IntN(40), Groups: 1,
		}
		if suitsWinograd(g) && (axes == 1 || suitsWinograd(alongColumns(g))) {
			return g
		}
	}
}

func TestWinogradEqualsThePlainProducts(t *testing.T) {
	usual := mostJoined
	kerneltest.OnEachPath(t, func(t *testing.T, rng *rand.Rand) {
		s, scratch := sketch{Rand: rng}, new(parallel.Scratch)
		for i := range 12 {
			axes, images := 1+i%2, 1+s.IntN(3)
			setLimit(t, &mostJoined, usual*min(i%3, 1))
			g := s.winogradGeometry(axes)
			random := func(n int) []float32 { return s.fill(parallel.Make[float32](n), 0, 1) }
			x, dz := random(images*g.Height*g.Width*g.Channels), random(images*g.Pixels()*g.Filters)
			weights := random(g.Taps() * g.Channels * g.Filters)
			for i, w := range weights {
				weights[i] = float32(math.Round(30 * float64(w)))
			}
			products := func(m method) [3][]float32 {
				z, dx, dw := random(len(dz)), random(len(x)), random(len(weights))
				forward, input, weight := m.newForward(g, 3), m.newInput(g, 3), m.newWeight(g, 3)
				forward.Pack(parallel.Make[uint32](forward.PackedWords()), weights, 0, scratch)
				forward.Forward(z, x, 1, scratch)
				input.Pack(parallel.Make[uint32](input.PackedWords()), weights, scratch)
				input.Run(dx, dz, scratch)
				weight.Run(dw, x, dz, false, scratch)
				weight.Run(dw, x, dz, true, scratch)
				return [3][]float32{z, dx, dw}
			}
			want := products(method{word: kernel.Float32})
			// The transforms amplify rounding. In int16 that leaves what bfloat16 errs by without them.
			for word, share := range map[kernel.Word]float64{kernel.Float32: 5e-6, kernel.ScaledInt16: 3e-3} {
				if word == kernel.ScaledInt16 && !word.HasTiles() {
					continue
				}
				for k, got := range products(method{word, axes}) {
					miss := relativeError(got, want[k])
					if !(miss <= share) {
						t.Fatalf("%+v, word %v on %d axes: product %d is off by %v", g, word, axes, k, miss)
					}
				}
			}
		}
	})
}

// One component of the codes that is rounded would err by more than the codes themselves do.
func TestWinogradKeepsCodesExact(t *testing.T) {
	if !kernel.ScaledInt16.HasTiles() {
		t.Skip("this path never chooses scaled words")
	}
	s, scratch := sketch{Rand: rand.New(rand.NewPCG(1, 1))}, new(parallel.Scratch)
	g := kernel.Geometry{Height: 8, Width: 8, Channels: 1024, Filters: 16, Groups: 1}
	g.Window = graph.Window{Size: [2]int{3, 3}, Stride: [2]int{1, 1}, Dilation: [2]int{1, 1}}.Same(g.Height, g.Width)
	x, weights := parallel.Make[float32](g.Height*g.Width*g.Channels), make([]float32, g.Taps()*g.Channels*g.Filters)
	for i := range x {
		x[i] = float32(255 * s.IntN(2))
	}
	for i := range weights { // all taps agree, which gives the largest components
		weights[i] = float32(127 - 254*s.IntN(2))
		weights[i] = weights[i%(g.Channels*g.Filters)]
	}
	var z [2][]float32
	for i, m := range []method{{word: kernel.IntegerWord()}, {kernel.ScaledInt16, 2}} {
		forward := m.newForward(g, 1)
		forward.Pack(parallel.Make[uint32](forward.PackedWords()), weights, 0, scratch)
		z[i] = parallel.Make[float32](g.Pixels() * g.Filters)
		forward.Forward(z[i], x, 1, scratch)
	}
	// The whole sums are joined in float32.
	miss := relativeError(z[1], z[0])
	if !(miss < 5e-6) {
		t.Errorf("the result is off by %v", miss)
	}
}

// Kernels that are packed late share the arena with the tensors, and with each other.
func TestPackingLateChangesNothing(t *testing.T) {
	usual := leastPackedLate
	for _, quantized := range []bool{false, true} {
		s := &sketch{Rand: rand.New(rand.NewPCG(1, 1))}
		x := s.Input(8, 8, 64)
		for range 3 {
			x = s.Apply(graph.Add{}, x, s.conv(x, window(3, 1, 1, x), 1, 64))
		}
		s.Outputs = []*graph.Value{s.dense(x, 2)}
		plan, o := graph.NewPlan(&s.Graph), Options{Batch: 16, Train: true}
		if quantized {
			plan = calibrated(t, plan, quantizers.Config{})
		}
		setLimit(t, &leastPackedLate, usual)
		early := compile(t, plan, o)
		leastPackedLate = 0
		late := compile(t, plan, o)
		if late.Bytes() >= early.Bytes() {
			t.Errorf("packing late takes %d bytes, and early %d", late.Bytes(), early.Bytes())
		}
		for _, rows := range []int{2, 1} {
			trainOnce(t, early, rows)
			trainOnce(t, late, rows)
			if !slices.Equal(gradientsOf(late), gradientsOf(early)) {
				t.Errorf("quantized %v, %d rows: packing late changes the gradients", quantized, rows)
			}
			for _, v := range late.Variables { // which both programs share
				kernel.Scale(v.Data, 1.1, v.Data)
			}
		}
	}
}
