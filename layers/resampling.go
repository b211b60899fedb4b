package layers

import (
	"math"

	"github.com/go-qat/qat/internal/graph"
	"github.com/go-qat/qat/internal/shapes"
)

// resize samples an image at the centres of the new pixels.
func (b *Builder) resize(x *Value, size [2]int, interpolation string) *Value {
	switch {
	case interpolation != "nearest" && interpolation != "bilinear":
		return b.filter(x, size, interpolation, false)
	case b.Failed():
		return x
	}
	shape := x.Shape
	if interpolation == "bilinear" && size[0]%shape[0] == 0 && size[1]%shape[1] == 0 {
		return b.enlarge(x, [2]int{size[0] / shape[0], size[1] / shape[1]})
	}
	for axis, n := range size {
		if interpolation == "nearest" {
			x = b.take(x, axis, n, func(i int) int { return (2*i + 1) * shape[axis] / (2 * n) })
		} else if n != shape[axis] && b.reserveConstants(n) {
			x = b.interpolate(x, axis, n)
		}
	}
	return x
}

// enlarge is bilinear interpolation by whole factors. It repeats each pixel, and then
// takes a moving mean as wide as the factor. An even factor leaves the result half
// a pixel off centre, which a second mean of width 2 corrects.
func (b *Builder) enlarge(x *Value, factor [2]int) *Value {
	shape, wide, narrow := x.Shape, shapes.Point, shapes.Point
	for axis, f := range factor {
		x = b.take(x, axis, shape[axis]*f+f/2*2, func(i int) int { return min(max(i-f/2, 0)/f, shape[axis]-1) })
		wide.Size[axis], narrow.Size[axis] = f, 2-f%2
	}
	for _, w := range []graph.Window{wide, narrow} {
		if w != shapes.Point {
			x = b.apply(mean(w), x)
		}
	}
	return x
}

// interpolate gives one axis n positions, each a mix of its two neighbours.
func (b *Builder) interpolate(x *Value, axis, n int) *Value {
	last := float64(x.Shape[axis] - 1)
	position := func(i int) float64 { return min(max((float64(i)+0.5)*(last+1)/float64(n)-0.5, 0), last) }
	return b.mix(x, axis, n, 2, func(i, side int) (int, float64) {
		return min(int(position(i))+side, int(last)), math.Abs(float64(1-side) - (position(i) - math.Floor(position(i))))
	})
}

// mix gives one axis n positions. Position i is the sum of share × x[source] over
// the taps k, where tap(i, k) returns source and share.
func (b *Builder) mix(x *Value, axis, n, taps int, tap func(i, k int) (source int, share float64)) *Value {
	var terms []*Value
	for k := 0; k == 0 || k < taps && !b.Failed(); k++ {
		shares := make([]float64, n)
		neighbours := b.take(x, axis, n, func(i int) (source int) {
			source, shares[i] = tap(i, k)
			return source
		})
		terms = append(terms, b.along(neighbours, []int{axis}, func(x *Value) *Value { return b.rescale(x, shares, 0) }))
	}
	return b.merge(graph.Add{}, terms)
}

// A filter weighs a pixel by its distance, which is less than the radius.
type filter struct {
	radius float64
	weight func(distance float64) float64
}

var filters = map[string]filter{
	"bilinear": {1, func(d float64) float64 { return 1 - d }},
	"bicubic":  cubic(-0.5),
	"lanczos3": lanczos(3), "lanczos5": lanczos(5),
}

// cubic returns Keys's filter with the coefficient a.
func cubic(a float64) filter {
	return filter{2, func(d float64) float64 {
		if d < 1 {
			return ((a+2)*d-(a+3))*d*d + 1
		}
		return ((a*d-5*a)*d+8*a)*d - 4*a
	}}
}

func lanczos(radius float64) filter {
	return filter{radius, func(d float64) float64 {
		d = math.Pi * max(d, 1e-9)
		return radius * math.Sin(d) * math.Sin(d/radius) / (d * d)
	}}
}

// filter resamples an image by the named filter. With antialias, the filter widens
// as the image shrinks. The weights of the pixels inside the image sum to 1.
func (b *Builder) filter(x *Value, size [2]int, name string, antialias bool) *Value {
	const maxTaps = 64
	f, ok := filters[name]
	if !ok {
		return b.Errorf(`want the interpolation "nearest", "bilinear", "bicubic", "lanczos3" or "lanczos5", got %q`, name)
	}
	for axis, n := range size {
		if b.Failed() || n == x.Shape[axis] || !b.reserveConstants(n) {
			continue
		}
		from, width := x.Shape[axis], 1.0
		if antialias {
			width = max(float64(from)/float64(n), 1)
		}
		taps := min(int(math.Ceil(2*f.radius*width)), from)
		if taps > maxTaps {
			return b.Errorf("want at most %d pixels under the filter, got %d", maxTaps, taps)
		}
		x = b.mix(x, axis, n, taps, func(i, k int) (int, float64) {
			centre := (float64(i)+0.5)*float64(from)/float64(n) - 0.5
			first := min(max(int(math.Floor(centre-f.radius*width))+1, 0), from-taps)
			weights, total := [maxTaps]float64{}, 0.0
			for j := range taps {
				d := math.Abs(float64(first+j)-centre) / width
				if d < f.radius {
					weights[j] = f.weight(d)
				}
				total += weights[j]
			}
			return first + k, weights[k] / total
		})
	}
	return x
}
