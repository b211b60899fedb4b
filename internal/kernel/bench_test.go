package kernel

import (
	"fmt"
	"testing"

	"github.com/go-qat/qat/internal/parallel"
	"github.com/go-qat/qat/internal/shapes"
)

func BenchmarkConv(b *testing.B) {
	same := func(size, channels, groups int) Geometry {
		w := shapes.Window{Size: [2]int{3, 3}, Stride: [2]int{1, 1}, Dilation: [2]int{1, 1}}.Same(size, size)
		return Geometry{w, size, size, channels, channels, groups}
	}
	for name, g := range map[string]Geometry{
		"32x32x16":           same(32, 16, 1),
		"16x16x32":           same(16, 32, 1),
		"8x8x256":            same(8, 256, 1),
		"depthwise32x32x144": same(32, 144, 144),
		"depthwise8x8x384":   same(8, 384, 384),
		"pointwise":          {shapes.Point, 256, 1, 24, 144, 1},
	} {
		const images = 2
		x := parallel.Make[float32](images * g.Height * g.Width * g.Channels)
		z := parallel.Make[float32](images * g.Pixels() * g.Filters)
		w, s := parallel.Make[float32](g.Taps()*g.Channels/g.Groups*g.Filters), new(parallel.Scratch)
		for _, values := range [][]float32{x, z, w} {
			shapes.Fill(values, 1) // untouched pages all alias one, which confuses the cache
		}
		run := func(pass string, word Word, f func()) {
			b.Run(fmt.Sprint(name, "/", pass, "/", word), func(b *testing.B) {
				for b.Loop() {
					f()
				}
				b.ReportMetric(float64(b.N*images*g.Pixels()*len(w))/float64(b.Elapsed().Nanoseconds()), "GMAC/s")
			})
		}
		for _, word := range []Word{Float32, IntegerWord()} {
			c := NewConv(g, word, images)
			c.Pack(parallel.Make[uint32](c.PackedWords()), w, 0, s)
			run("forward", word, func() { c.Forward(z, x, 1, s) })
		}
		input, weights := NewInputGradient(g, GradientWord(), images), NewWeightGradient(g, GradientWord(), images)
		input.Pack(parallel.Make[uint32](input.PackedWords()), w, s)
		run("input", GradientWord(), func() { input.Run(x, z, s) })
		run("weights", GradientWord(), func() { weights.Run(w, x, z, true, s) })
	}
}

func BenchmarkSweeps(b *testing.B) {
	for _, n := range []int{1 << 12, 1 << 16, 1 << 20, 1 << 24} {
		x, y := parallel.Make[float32](n), parallel.Make[float32](n)
		a, sums := Activation{Table: NewTable[float32](2, 32), Max: 6, Scale: 1, Round: true}, NewTable[float32](3, 32)
		for name, f := range map[string]func(){
			"activate": func() { a.Apply(y, x) },
			"gradient": func() { a.Gradient(y, x, sums) },
		} {
			b.Run(fmt.Sprint(name, "/", n), func(b *testing.B) {
				shapes.Fill(x, 1)
				shapes.Fill(y, 1)
				b.SetBytes(8 * int64(n))
				for b.Loop() {
					f()
				}
			})
		}
	}
}
