package layers

import (
	"math"
	"slices"
)

// A Taper is the window that a frame of sound is multiplied by: a slice with a number for each
// sample, or a name. The names are "hann", which is the default, "hamming", "blackman",
// "blackmanharris", "nuttall", "bartlett", and "boxcar" or "none" for all ones.
type Taper any

// cosineSums has the coefficients of each window that is a sum of cosines.
var cosineSums = map[string][]float64{
	"none":           {1},
	"boxcar":         {1},
	"hann":           {0.5, -0.5},
	"hamming":        {0.54, -0.46},
	"blackman":       {0.42, -0.5, 0.08},
	"blackmanharris": {0.35875, -0.48829, 0.14128, -0.01168},
	"nuttall":        {0.3635819, -0.4891775, 0.1365995, -0.0106411},
}

// taper returns the n values of a window. A periodic one is the start of the symmetric one of n + 1.
func (b *Builder) taper(t Taper, n int, periodic bool) []float32 {
	name, named := t.(string)
	if !named {
		shape, values, _ := flatten(t)
		if !slices.Equal(shape, []int{n}) {
			b.Errorf("want a name or %d numbers as the window, got %s", n, brief(t))
		}
		return values
	}
	if cosineSums[name] == nil && name != "bartlett" {
		b.Errorf("the window %q is not supported: give its %d values", name, n)
	}
	if n == 1 {
		return []float32{1}
	}
	period, window := float64(n-1), make([]float32, n)
	if periodic {
		period++
	}
	for i := range window {
		var sum float64
		for k, coefficient := range cosineSums[name] {
			sum += coefficient * math.Cos(2*math.Pi*float64(k*i)/period)
		}
		if name == "bartlett" {
			sum = 1 - math.Abs(2*float64(i)/period-1)
		}
		window[i] = float32(sum)
	}
	return window
}
