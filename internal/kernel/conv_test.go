package kernel_test

import (
	"math/rand/v2"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/go-qat/qat/internal/kernel"
	"github.com/go-qat/qat/internal/kernel/kerneltest"
	"github.com/go-qat/qat/internal/parallel"
)

// slidGeometry returns a depthwise 3×3 convolution, of the kind that slides take or nearly so.
func slidGeometry(rng *rand.Rand) kernel.Geometry {
	channels := 8 * (1 + rng.IntN(5))
	g := kernel.Geometry{Height: 5 + rng.IntN(3), Width: 3 + rng.IntN(5), Channels: channels, Filters: channels, Groups: channels}
	g.Size, g.Dilation = [2]int{3, 3}, [2]int{1 + rng.IntN(2), 1}
	g.Stride = [][2]int{{1, 1}, {1, 1}, {2, 2}, {1, 3}}[rng.IntN(4)]
	g.Pad = [2][2]int{{rng.IntN(4), rng.IntN(4)}, {rng.IntN(3), rng.IntN(3)}}
	return g
}

// wideGeometry returns a convolution with enough filters to transpose its input, and often with runs of words.
func wideGeometry(rng *rand.Rand) kernel.Geometry {
	g := kernel.Geometry{Height: 3, Width: 7 + rng.IntN(4), Channels: 12 + 4*rng.IntN(8), Filters: 128 + 2*rng.IntN(2), Groups: 1}
	g.Size, g.Dilation = [2]int{1 + rng.IntN(2), 1 + 2*rng.IntN(2)}, [2]int{1, 1}
	g.Stride, g.Pad = [2]int{1, 1 + rng.IntN(4)/3}, [2][2]int{{rng.IntN(2), 0}, {rng.IntN(2), rng.IntN(2)}}
	g.Groups, g.Dilation[1] = 1+rng.IntN(4)/3, 1+rng.IntN(4)/3
	return g
}

func TestConvAndItsGradients(t *testing.T) {
	words := []kernel.Word{kernel.Float32, kernel.BFloat16, kernel.ScaledInt16, kernel.Int16, kernel.Uint8, kernel.Int8}
	kerneltest.OnEachPath(t, func(t *testing.T, rng *rand.Rand) {
		s := new(parallel.Scratch)
		for i := range 270 {
			if testing.Short() && i%5 != 0 {
				continue
			}
			g, images, zero := kerneltest.RandomGeometry(rng), 1+rng.IntN(3), rng.IntN(256)
			if i >= 250 {
				g = wideGeometry(rng)
			} else if i >= 150 {
				g = slidGeometry(rng)
			}
			x := kerneltest.Whole[float32](rng, images*g.Height*g.Width*g.Channels, -zero, 255-zero)
			w := kerneltest.Whole[float32](rng, g.Taps()*g.Channels/g.Groups*g.Filters, -128, 127)
			dz := kerneltest.Whole[float32](rng, images*g.Pixels()*g.Filters, -9, 9)
			z, dx, dw := make([]float32, len(dz)), make([]float32, len(x)), make([]float32, len(w))
			kerneltest.EachProduct(g, images, func(i, j, k int) {
				z[k] += x[i] * w[j]
				dx[i] += dz[k] * w[j]
				dw[j] += 2 * dz[k] * x[i]
			})
			check := func(what string, word kernel.Word, got, want []float32) {
				if !slices.Equal(got, want) {
					t.Fatalf("%s in word %d differs for %d images of %+v", what, word, images, g)
				}
			}
			for _, word := range words {
				c, got := kernel.NewConv(g, word, images+1), kerneltest.Guarded[float32](t, len(z))
				isInteger := word == kernel.Int16 || word == kernel.Uint8 || word == kernel.Int8
				if isInteger {
					c.Pack(parallel.Make[uint32](c.PackedWords()), w, int32(zero), s)
				} else {
					c.Pack(parallel.Make[uint32](c.PackedWords()), w, 0, s)
				}
				c.Forward(got, x, 1, s)
				check("the result", word, got, z)
				if isInteger {
					continue
				}
				input, got := kernel.NewInputGradient(g, word, images+1), kerneltest.Guarded[float32](t, len(x))
				input.Pack(parallel.Make[uint32](input.PackedWords()), w, s)
				input.Run(got, dz, s)
				check("the input's gradient", word, got, dx)

				weights, got := kernel.NewWeightGradient(g, word, images+1), kerneltest.Guarded[float32](t, len(w))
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
	kerneltest.OnEachPath(t, func(t *testing.T, rng *rand.Rand) {
		const rows, depth, columns = 101, 150, 150
		a, b := parallel.Make[float32](rows*depth), parallel.Make[float32](depth*columns)
		want := parallel.Make[float32](rows * columns)
		for i := range b {
			a[i%len(a)], b[i] = rng.Float32(), rng.Float32()
		}
		p := kernel.NewProduct(rows, depth, columns, kernel.Strides{RowA: depth, DepthA: 1, B: columns, C: columns})
		for row := range rows {
			p.RunPart(1, depth, want[row*columns:], a[row*depth:], b, false, new(parallel.Scratch))
		}
		for tasks := 1; tasks <= 3; tasks++ {
			var shared atomic.Bool
			parallel.For(tasks, func(_ int, s *parallel.Scratch) {
				got := parallel.Make[float32](len(want))
				parts := kernel.SharedParts(s)
				*parts = 0
				p.Run(got, a, b, false, s)
				if !slices.Equal(got, want) {
					t.Errorf("the product differs in %d parts", *parts)
				}
				shared.CompareAndSwap(false, *parts > 1)
			})
			if !shared.Load() {
				t.Errorf("none of %d tasks took help", tasks)
			}
		}
	})
}
