package floatmodel

import (
	"math"
	"slices"

	"github.com/go-qat/qat/internal/shapes"
	"github.com/go-qat/qat/layers"
)

// A stretch is what a Resize does to one axis.
type stretch struct {
	from, to int
	scale    float32
}

// source returns where output position i lies in the input. It rounds to float32
// as ONNX Runtime does, which decides between two neighbours at a half.
func (s stretch) source(i int, transform string) float32 {
	x, centre := float32(i), float32(float32(i)+0.5)/s.scale
	switch {
	case s.from == s.to && s.scale == 1:
		return x
	case transform == "asymmetric":
		return x / s.scale
	case transform == "tf_half_pixel_for_nn":
		return centre
	case s.to == 1 && (transform == "align_corners" || transform == "pytorch_half_pixel"):
		return 0
	case transform == "align_corners":
		return float32(x*float32(s.from-1)) / float32(s.to-1)
	case transform == "half_pixel_symmetric":
		adjustment := float32(s.to) / float32(s.scale*float32(s.from))
		return float32(float32(s.from)/2*(1-adjustment)) + centre - 0.5
	}
	return centre - 0.5
}

var roundings = map[string]func(float64) float64{
	"round_prefer_floor": func(x float64) float64 { return math.Ceil(x - 0.5) },
	"round_prefer_ceil":  func(x float64) float64 { return math.Floor(x + 0.5) },
	"floor":              math.Floor,
	"ceil":               math.Ceil,
}

// stretches returns one for each axis of a sample of x.
func (r *reader) stretches(x tensor) []stretch {
	shape, first := r.full(x), 2
	if r.opset < 11 {
		first = 1
	}
	scales, sizes, axes := r.numbers(first).values, r.constant(3).ints(), r.ints("axes")
	policy := r.choice("keep_aspect_ratio_policy", "stretch", "not_larger", "not_smaller")
	if axes == nil {
		axes = ramp(len(shape))
	}
	if axes = r.resolve(axes, len(shape)); len(scales)+len(sizes) != len(axes) || len(scales)*len(sizes) != 0 {
		r.fail("want either a scale or a size for each of %d axes, got %d and %d", len(axes), len(scales), len(sizes))
		return nil
	}
	all, ratios := make([]stretch, len(shape)), make([]float32, len(sizes))
	for axis, n := range shape {
		all[axis] = stretch{n, n, 1}
	}
	for i, size := range sizes {
		ratios[i] = float32(size) / float32(shape[axes[i]])
	}
	for i, axis := range axes {
		switch s := &all[axis]; {
		case len(scales) > 0:
			s.scale, s.to = scales[i], int(min(scales[i]*float32(s.from), farthest))
		case policy == "stretch":
			s.scale, s.to = ratios[i], sizes[i]
		default:
			if s.scale = slices.Min(ratios); policy == "not_smaller" {
				s.scale = slices.Max(ratios)
			}
			s.to = int(min(math.Round(float64(s.scale*float32(s.from))), farthest))
		}
	}
	// A file with an open batch may still state the size that it was exported with.
	stated := len(sizes) > 0 && policy == "stretch" && r.batch == openBatch && all[0].to == 1
	if len(shape) < 2 || x.unbatched || all[0].scale != 1 && !stated {
		r.fail("want the batch of shape %s to keep its size", shapeText(shape))
		return nil
	}
	for _, s := range all[1:] {
		if s.to < 1 || s.to > shapes.MaxElements || !r.spend(s.to) {
			r.fail("cannot resize a length of %d by %v", s.from, s.scale)
		}
	}
	return all[1:]
}

func (r *reader) resize() {
	x, linear := r.tensor(0), r.choice("mode", "nearest", "linear") == "linear"
	transform, rounding := "asymmetric", "floor"
	if r.opset >= 11 {
		transform = r.choice("coordinate_transformation_mode",
			"half_pixel", "pytorch_half_pixel", "half_pixel_symmetric", "asymmetric", "align_corners", "tf_half_pixel_for_nn")
		rounding = r.choice("nearest_mode", "round_prefer_floor", "round_prefer_ceil", "floor", "ceil")
		// These serve cubic filters and crops. A line that leaves out what is outside has its edge there.
		r.irrelevant("cubic_coeff_a", "extrapolation_value", "exclude_outside")
		r.use(1)
	}
	all, antialias := r.stretches(x), r.flag("antialias", 0)
	shrinks := slices.ContainsFunc(all, func(s stretch) bool { return s.scale < 1 })
	switch {
	case r.err != nil:
	case shrinks && (antialias || r.opset < 11):
		r.fail("cannot shrink with antialias, or before opset 11")
	case linear:
		r.define(r.interpolate(x, all, transform))
	default:
		r.define(r.nearest(x, all, transform, roundings[rounding]))
	}
}

// resized applies Keras's resizing, which samples at the centres of the new pixels.
func (r *reader) resized(x tensor, all []stretch, interpolation string) tensor {
	height, width := all[1], all[2]
	var l layers.Layer = &layers.Resizing{Height: height.to, Width: width.to, Interpolation: interpolation}
	if height.to%height.from == 0 && width.to%width.from == 0 {
		l = &layers.UpSampling2D{Size: []int{height.to / height.from, width.to / width.from}, Interpolation: interpolation}
	}
	return r.apply(l, r.layout(x, true)).shaped([]int{x.shape[0], height.to, width.to})
}

// movesPixels reports whether the stretches are those of an image whose channels stay.
func movesPixels(all []stretch) bool {
	return len(all) == 3 && all[0].from == all[0].to && all[0].scale == 1
}

func (r *reader) nearest(x tensor, all []stretch, transform string, round func(float64) float64) tensor {
	positions, centred := make([][]int, len(all)), true
	for axis, s := range all {
		for i := range s.to {
			at := int(min(max(round(float64(s.source(i, transform))), 0), float64(s.from-1)))
			positions[axis] = append(positions[axis], at)
			centred = centred && at == (2*i+1)*s.from/(2*s.to)
		}
	}
	if centred && movesPixels(all) {
		return r.resized(x, all, "nearest")
	}
	if last := all[len(all)-1]; centred && len(all) == 2 && all[0].to == all[0].from && last.to%last.from == 0 {
		return r.apply(&layers.UpSampling1D{Size: last.to / last.from}, r.layout(x, true)).shaped([]int{x.shape[0], last.to})
	}
	for axis := range all {
		x = r.take(x, axis, positions[axis])
	}
	return x
}

func (r *reader) interpolate(x tensor, all []stretch, transform string) tensor {
	centred := movesPixels(all) && !r.bytes[r.name(0)]
	for _, s := range all {
		inside := func(at float64) float64 { return min(max(at, 0), float64(s.from-1)) }
		for i := 0; i < s.to && centred; i++ {
			centre := (float64(i)+0.5)*float64(s.from)/float64(s.to) - 0.5
			centred = math.Abs(inside(float64(s.source(i, transform)))-inside(centre)) <= 0x1p-21*float64(s.from) // float32's error
		}
	}
	if !centred {
		r.fail("want linear resizing of a float32 image at the centres of its pixels, got %s with the lengths and scales %v", transform, all)
		return x
	}
	return r.resized(x, all, "bilinear")
}
