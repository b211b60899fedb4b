package kernel

import (
	"math/rand/v2"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/go-qat/qat/internal/parallel"
	"github.com/go-qat/qat/internal/shapes"
)

// onEachPath runs a test on every path that the machine has.
func onEachPath(t *testing.T, test func(t *testing.T, rng *rand.Rand)) {
	before := Path()
	defer func() { _ = Use(before) }()
	for _, name := range Paths() {
		if err := Use(name); err != nil {
			t.Fatal(err)
		}
		t.Run(name, func(t *testing.T) { test(t, rand.New(rand.NewPCG(1, 2))) })
	}
}

// guarded returns a slice at an odd alignment whose neighbours must not change.
func guarded[T parallel.Number](t *testing.T, n int) []T {
	const guard, margin = 77, parallel.Slack + 3
	all := make([]T, n+2*margin)
	shapes.Fill(all, guard)
	t.Cleanup(func() {
		if slices.ContainsFunc(slices.Concat(all[:margin], all[margin+n:]), func(v T) bool { return v != guard }) {
			t.Errorf("a kernel wrote outside a slice of %d", n)
		}
	})
	return all[margin:][:n]
}

// whole returns small whole numbers, whose sums are exact in every word.
func whole[T parallel.Number](rng *rand.Rand, n, lo, hi int) []T {
	values := make([]T, n)
	for i := range values {
		values[i] = T(lo + rng.IntN(hi-lo+1))
	}
	return values
}

func randomGeometry(rng *rand.Rand) Geometry {
	for {
		g := Geometry{Height: 1 + rng.IntN(9), Width: 1 + rng.IntN(9), Channels: 1 + rng.IntN(40), Filters: 1 + rng.IntN(90), Groups: 1}
		for axis := range 2 {
			g.Size[axis], g.Stride[axis], g.Dilation[axis] = 1+rng.IntN(3), 1+rng.IntN(3), 1+rng.IntN(2)
			g.Pad[axis] = [2]int{rng.IntN(3), rng.IntN(3)}
		}
		switch rng.IntN(5) {
		case 0:
			g.Groups, g.Filters = g.Channels, g.Channels
		case 1:
			g.Groups = 2 + rng.IntN(3)
			g.Channels, g.Filters = g.Groups*(1+rng.IntN(5)), g.Groups*(1+rng.IntN(20))
		case 2:
			g.Window = shapes.Point
		}
		if _, err := g.Output(g.Height, g.Width); err == nil {
			return g
		}
	}
}

// eachProduct calls f with the input, weight and output of each multiplication.
func eachProduct(g Geometry, images int, f func(x, w, z int)) {
	sources, channels := g.Sources(g.Height, g.Width), g.Channels/g.Groups
	for image := range images {
		for i, source := range sources {
			for n := 0; source >= 0 && n < g.Filters*channels; n++ {
				filter, channel := n/channels, n%channels
				f((image*g.Height*g.Width+int(source))*g.Channels+filter/(g.Filters/g.Groups)*channels+channel,
					(i%g.Taps()*channels+channel)*g.Filters+filter,
					(image*g.Pixels()+i/g.Taps())*g.Filters+filter)
			}
		}
	}
}

func TestConvAndItsGradients(t *testing.T) {
	onEachPath(t, func(t *testing.T, rng *rand.Rand) {
		s := new(parallel.Scratch)
		for range 150 {
			g, images, zero := randomGeometry(rng), 1+rng.IntN(3), rng.IntN(256)
			x := whole[float32](rng, images*g.Height*g.Width*g.Channels, -zero, 255-zero)
			w := whole[float32](rng, g.Taps()*g.Channels/g.Groups*g.Filters, -128, 127)
			dz := whole[float32](rng, images*g.Pixels()*g.Filters, -9, 9)
			z, dx, dw := make([]float32, len(dz)), make([]float32, len(x)), make([]float32, len(w))
			eachProduct(g, images, func(i, j, k int) {
				z[k] += x[i] * w[j]
				dx[i] += dz[k] * w[j]
				dw[j] += 2 * dz[k] * x[i]
			})
			check := func(what string, word Word, got, want []float32) {
				if !slices.Equal(got, want) {
					t.Fatalf("%s in word %d differs for %d images of %+v", what, word, images, g)
				}
			}
			for _, word := range []Word{Float32, BFloat16, Int16, Uint8, Int8} {
				c, got := NewConv(g, word, images+1), guarded[float32](t, len(z))
				c.Pack(w, int32(zero*flag(word.integer())), s)
				c.Forward(got, x, 1, s)
				check("the result", word, got, z)
				if word.integer() {
					continue
				}
				input, got := NewInputGradient(g, word, images+1), guarded[float32](t, len(x))
				input.Pack(w, s)
				input.Run(got, dz, s)
				check("the input's gradient", word, got, dx)

				weights, got := NewWeightGradient(g, word, images+1), guarded[float32](t, len(w))
				weights.Run(got, x, dz, false, s)
				weights.Run(got, x, dz, true, s)
				check("the weights' gradient", word, got, dw)
			}
		}
	})
}

func TestIdleThreadsChangeNoBitOfAProduct(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(8))
	parallel.For(8, func(int, *parallel.Scratch) {}) // the pool notices the change when it looks for workers
	onEachPath(t, func(t *testing.T, rng *rand.Rand) {
		const rows, depth, columns = 101, 150, 150
		a, b, want := parallel.Make[float32](rows*depth), parallel.Make[float32](depth*columns), parallel.Make[float32](rows*columns)
		for i := range b {
			a[i%len(a)], b[i] = rng.Float32(), rng.Float32()
		}
		p := NewProduct(rows, depth, columns, Strides{depth, 1, columns, columns})
		for row := range rows {
			p.RunPart(1, depth, want[row*columns:], a[row*depth:], b, false, new(parallel.Scratch))
		}
		for tasks := 1; tasks <= 3; tasks++ {
			var shared atomic.Bool
			parallel.For(tasks, func(_ int, s *parallel.Scratch) {
				got := parallel.Make[float32](len(want))
				stateOf(s).shared.parts = 0
				if p.Run(got, a, b, false, s); !slices.Equal(got, want) {
					t.Errorf("the product differs in %d parts", stateOf(s).shared.parts)
				}
				shared.CompareAndSwap(false, stateOf(s).shared.parts > 1)
			})
			if !shared.Load() {
				t.Errorf("none of %d tasks took help", tasks)
			}
		}
	})
}
