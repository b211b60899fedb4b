package kerneltest

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/go-qat/qat/internal/kernel"
	"github.com/go-qat/qat/internal/parallel"
	"github.com/go-qat/qat/internal/shapes"
)

// OnEachPath runs a test on every path that the machine has.
func OnEachPath(t *testing.T, test func(t *testing.T, rng *rand.Rand)) {
	before := kernel.Path()
	defer func() { _ = kernel.Use(before) }()
	for _, name := range kernel.Paths() {
		if err := kernel.Use(name); err != nil {
			t.Fatal(err)
		}
		t.Run(name, func(t *testing.T) { test(t, rand.New(rand.NewPCG(1, 2))) })
	}
}

// Guarded returns a slice at an odd alignment whose neighbours must not change.
func Guarded[T parallel.Number](t *testing.T, n int) []T {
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

// Whole returns small whole numbers, whose sums are exact in every word.
func Whole[T parallel.Number](rng *rand.Rand, n, lo, hi int) []T {
	values := make([]T, n)
	for i := range values {
		values[i] = T(lo + rng.IntN(hi-lo+1))
	}
	return values
}

// RandomGeometry returns a small convolution: plain, depthwise, grouped or pointwise.
func RandomGeometry(rng *rand.Rand) kernel.Geometry {
	for {
		g := kernel.Geometry{Height: 1 + rng.IntN(9), Width: 1 + rng.IntN(9), Groups: 1}
		g.Channels, g.Filters = 1+rng.IntN(40), 1+rng.IntN(90)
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

// EachProduct calls f with the input, weight and output of each multiplication.
func EachProduct(g kernel.Geometry, images int, f func(x, w, z int)) {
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
