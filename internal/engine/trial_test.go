package engine

import (
	"math"
	"math/rand/v2"
	"slices"

	"github.com/go-qat/qat/internal/kernel"
	"github.com/go-qat/qat/internal/kernel/kerneltest"
	"github.com/go-qat/qat/internal/shapes"
)

// A tensor is an image with the codes that it should hold.
type tensor struct {
	Image
	codes []int8
}

// A trial builds a random pipeline, and works out each result directly.
type trial struct {
	*rand.Rand
	pipeline   *Pipeline
	narrow     bool
	weightBits int // if not 0, weights take the ends of that width
}

func geometry(w shapes.Window, height, width, channels, filters, groups int) kernel.Geometry {
	return kernel.Geometry{Window: w, Height: height, Width: width, Channels: channels, Filters: filters, Groups: groups}
}

// unitWindow returns a window of stride 1, with the same padding on each side.
func unitWindow(height, width, pad int) shapes.Window {
	w := shapes.Point
	w.Size, w.Pad = [2]int{height, width}, [2][2]int{{pad, pad}, {pad, pad}}
	return w
}

func (r trial) between(lo, hi int) int32 { return int32(lo + r.IntN(hi-lo+1)) }

func (r trial) image(height, width, channels int) Image {
	m := Image{Height: height, Width: width, Channels: channels, Min: math.MinInt8, Max: math.MaxInt8}
	if r.narrow {
		m.Min = r.between(-128, 111)
		m.Max = m.Min + r.between(14, 16)
	} else if r.IntN(3) == 0 {
		m.Min, m.Max = r.between(-128, 0), r.between(0, 127)
	}
	m.Zero = m.Min
	if r.IntN(2) == 0 {
		m.Zero = r.between(int(m.Min), int(m.Max))
	}
	return m
}

// codes returns random ones, or often only the extremes, which test for overflow.
func (r trial) codes(n int, lo, hi int32) []int8 {
	codes := kerneltest.Whole[int8](r.Rand, n, int(lo), int(hi))
	for i, extreme := 0, r.IntN(3) == 0; i < n && extreme; i++ {
		codes[i] = int8(lo + r.between(0, 1)*(hi-lo))
	}
	return codes
}

// conv returns a convolution of x whose results spread over y's codes.
func (r trial) conv(g kernel.Geometry, x tensor) (*Conv, tensor) {
	largest, out := int32(127), g.OutputSize()
	if r.narrow {
		largest = r.between(6, 9)
	}
	weights := r.codes(g.Taps()*g.Channels/g.Groups*g.Filters, -largest-r.between(0, 1), largest)
	bias := kerneltest.Whole[int32](r.Rand, g.Filters, -300, 300)
	if r.weightBits > 0 {
		largest = 1<<(r.weightBits-1) - 1
		weights = r.codes(len(weights), max(-largest-1, -127), largest)
		for i := 0; i < len(weights); i += g.Filters {
			weights[i], weights[i+1] = int8(largest), int8(max(-largest-1, -127))
		}
	}
	sums := slices.Repeat(bias, g.Pixels())
	kerneltest.EachProduct(g, 1, func(i, j, k int) { sums[k] += (int32(x.codes[i]) - x.Zero) * int32(weights[j]) })

	y := tensor{Image: r.image(out[0], out[1], g.Filters)}
	bound, kind := max(slices.Max(sums), -slices.Min(sums), 1), r.IntN(3)
	q := Requantizer{Zero: y.Zero, Min: y.Min, Max: y.Max, Carry: uint32(kind/2) << 31}
	for range g.Filters {
		// The first kind divides by an odd number, which a float32 can do.
		divisor := float64(max(bound/(y.Max-y.Min+1)/r.between(1, 3), 4) | 1)
		if kind > 0 {
			divisor += r.Float64()
		}
		fraction, exponent := math.Frexp(1 / divisor)
		k := Rescaling{Pre: 1, Multiplier: int32(fraction * (1 << 31)), Sign: 32, Shift: int32(-exponent - 1)}
		if kind == 2 {
			k.Pre, k.Sign, k.Shift = r.between(1, 3), r.between(31, 32), k.Shift+1
		}
		k.Half, k.Bound = 1<<k.Shift>>1, bound
		q.Channels = append(q.Channels, k)
	}
	for i, sum := range sums {
		y.codes = append(y.codes, int8(min(max(q.Channels[i%g.Filters].apply(sum, q.Carry)+y.Zero, y.Min), y.Max)))
	}
	return NewConv(g, weights, bias, q), y
}

func (r trial) sum(a, b tensor) (*Sum, tensor) {
	y := tensor{r.image(a.Height, a.Width, a.Channels), make([]int8, len(a.codes))}
	c := &Sum{CodeSum: kernel.CodeSum{
		A: r.between(-1<<21, 1<<21), B: r.between(-1<<21, 1<<21), Offset: r.between(-1<<26, 1<<26),
		Shift: 21, Limits: [2]int32{y.Min, y.Max},
	}}
	c.Apply(y.codes, a.codes, b.codes)
	for i := range y.codes {
		pair := [2]int8{a.codes[i], b.codes[i]}
		if i < 2 && int32(y.codes[i]) > y.Min && r.IntN(2) == 0 && (i == 0 || pair != [2]int8{a.codes[0], b.codes[0]}) {
			c.OneLess = append(c.OneLess, pair)
		}
		y.codes[i] -= int8(flag(slices.Contains(c.OneLess, pair)))
	}
	return c, y
}

func (r trial) largest(x tensor) (MaxPool, tensor) {
	g := r.geometry(x.Image)
	g.Groups, g.Filters = g.Channels, g.Channels
	y := tensor{Image: r.image(g.OutputSize()[0], g.OutputSize()[1], g.Channels)}
	y.codes = slices.Repeat([]int8{int8(y.Min)}, g.Pixels()*g.Channels)
	kerneltest.EachProduct(g, 1, func(i, _, k int) { y.codes[k] = min(max(y.codes[k], x.codes[i]), int8(y.Max)) })
	return MaxPool(g), y
}

// geometry returns one for the image, often of a kind with microkernels of its own.
func (r trial) geometry(x Image) kernel.Geometry {
	for {
		g := kerneltest.RandomGeometry(r.Rand)
		g.Height, g.Width, g.Channels = x.Height, x.Width, x.Channels
		switch r.IntN(6) {
		case 0, 3:
			g.Size, g.Stride, g.Dilation, g.Groups = [2]int{3, 3}, shapes.Point.Stride, shapes.Point.Dilation, 1
		case 1:
			g.Size[0], g.Dilation[0], g.Groups, g.Filters = 3, 1, g.Channels, g.Channels
		case 2:
			g.Groups, g.Filters = 1, 1<<r.IntN(7)
		}
		if x.Height*x.Width == 1 && r.IntN(4) > 0 {
			g.Window, g.Groups, g.Filters = shapes.Point, 1, 1+r.IntN(400)
		}
		if _, err := g.Output(g.Height, g.Width); err == nil && g.Channels%g.Groups == 0 {
			return g
		}
	}
}
