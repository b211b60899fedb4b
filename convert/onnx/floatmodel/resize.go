package floatmodel

import (
	"cmp"
	"math"
	"slices"

	"github.com/go-qat/qat/convert/internal/importer"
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
func (r *reader) stretches(x value) []stretch {
	shape, first := r.Shape(x), 2
	if r.opset < 11 || r.op == "Upsample" {
		first = 1
	}
	scales, sizes, axes := r.numbers(first).Values, r.constant(3).Ints(), r.ints("axes")
	if r.op == "Upsample" && r.has("scales") { // before opset 9
		scales = r.floats("scales")
	}
	policy := r.choice("keep_aspect_ratio_policy", "stretch", "not_larger", "not_smaller")
	if axes == nil {
		axes = importer.Ramp(len(shape))
	}
	axes = r.Axes(axes, len(shape))
	if len(scales)+len(sizes) != len(axes) || len(scales)*len(sizes) != 0 {
		r.Fail("want either a scale or a size for each of %d axes, got %d and %d", len(axes), len(scales), len(sizes))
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
		s := &all[axis]
		switch {
		case len(scales) > 0:
			s.scale, s.to = scales[i], int(min(scales[i]*float32(s.from), importer.Farthest))
		case policy == "stretch":
			s.scale, s.to = ratios[i], sizes[i]
		default:
			s.scale = slices.Min(ratios)
			if policy == "not_smaller" {
				s.scale = slices.Max(ratios)
			}
			s.to = int(min(math.Round(float64(s.scale*float32(s.from))), importer.Farthest))
		}
	}
	// A file with an open batch may still state the size that it was exported with.
	stated := len(sizes) > 0 && policy == "stretch" && r.Batch == importer.OpenBatch && all[0].to == 1
	if len(shape) < 2 || shape[0] != r.Batch || all[0].scale != 1 && !stated {
		r.Fail("want the batch of shape %s to keep its size", importer.Text(shape))
		return nil
	}
	for _, s := range all[1:] {
		if s.to < 1 || s.to > shapes.MaxElements || !r.Spend(s.to) {
			r.Fail("cannot resize a length of %d by %v", s.from, s.scale)
		}
	}
	return all[1:]
}

func (r *reader) resize() value {
	x, mode := r.tensor(0), r.choice("mode", "nearest", "linear", "cubic")
	var in layers.Interpolation
	transform, rounding := "asymmetric", "floor"
	if r.opset >= 11 && r.op == "Resize" {
		transform = r.choice("coordinate_transformation_mode",
			"half_pixel", "pytorch_half_pixel", "half_pixel_symmetric",
			"asymmetric", "align_corners", "tf_half_pixel_for_nn")
		rounding = r.choice("nearest_mode", "round_prefer_floor", "round_prefer_ceil", "floor", "ceil")
		in.ExcludeOutside = r.flag("exclude_outside", 0)
		if mode == "cubic" {
			in.Cubic = cmp.Or(float64(r.float("cubic_coeff_a", -0.75)), math.SmallestNonzeroFloat64) // 0 is linear
		}
		r.irrelevant("cubic_coeff_a", "extrapolation_value") // which is for crops, as the next input is
		r.use(1)
	}
	all, antialias := r.stretches(x), r.flag("antialias", 0)
	shrinks := slices.ContainsFunc(all, func(s stretch) bool { return s.scale < 1 })
	switch {
	case r.Err() != nil:
		return x
	case mode != "nearest":
		return r.interpolate(x, all, transform, in, antialias)
	case shrinks && (antialias || r.opset < 11):
		return r.refused("cannot shrink to the nearest with antialias, or before opset 11")
	}
	positions := make([][]int, len(all))
	for axis, s := range all {
		for i := range s.to {
			at := roundings[rounding](float64(s.source(i, transform)))
			positions[axis] = append(positions[axis], int(s.inside(at)))
		}
	}
	return r.Nearest(x, positions)
}

func (s stretch) inside(at float64) float64 { return min(max(at, 0), float64(s.from-1)) }

func (r *reader) interpolate(x value, all []stretch, transform string, in layers.Interpolation, antialias bool) value {
	if isInteger(r.types[r.name(0)]) {
		return r.refused("want float32 to interpolate, got uint8 or another integer")
	}
	axes := make([]importer.Sampling, len(all))
	for axis, s := range all {
		axes[axis].Interpolation = in
		if antialias {
			axes[axis].Width = 1 / float64(s.scale)
		}
		for i := range s.to {
			axes[axis].Positions = append(axes[axis].Positions, float64(s.source(i, transform)))
		}
	}
	return r.Interpolate(x, axes)
}
