package floatmodel

import (
	"math"
	"slices"

	"github.com/go-qat/qat/convert/internal/importer"
	"github.com/go-qat/qat/internal/shapes"
)

func (r *reader) batchNorm() value {
	r.irrelevant("is_test") // as the outputs tell
	statistics := slices.ContainsFunc(r.outputs[min(1, len(r.outputs)):], func(name string) bool { return name != "" })
	if r.flag("training_mode", 0) || statistics || !r.flag("spatial", 1) {
		r.Fail("want it in inference, with statistics for each channel")
	}
	return r.BatchNorm(r.tensor(0), 1, importer.Norm{
		Scale: r.numbers(1).Values, Offset: r.numbers(2).Values,
		Mean: r.numbers(3).Values, Variance: r.numbers(4).Values,
		Epsilon: r.float("epsilon", 1e-5), Momentum: r.float("momentum", 0.9),
	})
}

func (r *reader) epsilon() float64 {
	r.irrelevant("stash_type") // the least precision of the statistics
	return float64(r.float("epsilon", 1e-5))
}

func layerNorm(uncentred bool) operator {
	return func(r *reader) value {
		x := r.tensor(0)
		n := importer.Standardization{Epsilon: r.epsilon(), Uncentred: uncentred, Scale: r.numbers(1)}
		if !uncentred && r.name(2) != "" {
			n.Offset = r.numbers(2)
		}
		for _, first := range r.Axes([]int{r.int("axis", -1)}, r.Rank(x)) {
			n.Axes = importer.Ramp(r.Rank(x))[first:]
		}
		return r.Standardize(x, n)
	}
}

// groupNorm also reads InstanceNormalization, which has a group for each channel.
func (r *reader) groupNorm() value {
	x := r.tensor(0)
	shape := r.Shape(x)
	if len(shape) < 3 {
		return r.refused("want a batch with channels and pixels, got shape %s", importer.Text(shape))
	}
	groups := shape[1]
	if r.op == "GroupNormalization" {
		groups = r.int("num_groups", 0)
	}
	if groups < 1 || shape[1]%groups != 0 {
		return r.refused("want groups that divide %d channels, got %d", shape[1], groups)
	}
	grouped := r.Reshape(x, []int{shape[0], groups, shapes.Size(shape[1:]) / groups})
	y := r.Reshape(r.Standardize(grouped, importer.Standardization{Axes: []int{2}, Epsilon: r.epsilon()}), shape)
	// weight gives each channel its number. Before opset 21 a group has one.
	weight := func(i int) value {
		c := r.numbers(i)
		values := make([]float32, 0, shape[1])
		for _, v := range c.Values[:min(len(c.Values), shape[1])] {
			values = append(values, slices.Repeat([]float32{v}, shape[1]/len(c.Values))...)
		}
		byChannel := append([]int{shape[1]}, slices.Repeat([]int{1}, len(shape)-2)...)
		return r.Reshape(value{Constant: &importer.Constant{Shape: []int{len(values)}, Values: values}}, byChannel)
	}
	return r.Combine(importer.Add, r.Combine(importer.Mul, y, weight(1)), weight(2))
}

// length returns the p-norm of x along some axes, for a p of 1 or 2.
func (r *reader) length(p int, x value, axes []int, keep bool) value {
	if p == 1 {
		return r.Reduce(importer.Sum, r.Function(importer.Abs, x), axes, keep)
	}
	return r.Power(r.Result(r.Reduce(importer.Sum, r.Power(x, 2), axes, keep)), 0.5)
}

func (r *reader) lpNorm() value {
	x, p := r.tensor(0), r.int("p", 2)
	if p != 2 {
		return r.refused("want p of 2, got %d", p)
	}
	const shortest = 1e-12 // so that zeros stay zeros
	length := r.length(p, x, []int{r.int("axis", -1)}, true)
	return r.Combine(importer.Div, x, r.Clamp(length, shortest, math.MaxFloat32))
}

// responseNorm divides by a power of the mean square of neighbouring channels.
func (r *reader) responseNorm() value {
	x, size := r.tensor(0), r.int("size", 0)
	shape := r.Shape(x)
	if len(shape) < 3 {
		return r.refused("want a batch with channels and pixels, got shape %s", importer.Text(shape))
	}
	// The channels are pooled as the steps of a sequence.
	squares := r.Swap(r.Reshape(r.Power(x, 2), []int{shape[0], shape[1], shapes.Size(shape[2:])}))
	window := importer.Window{Size: []int{size}, Pads: []int{(size - 1) / 2, size / 2}}
	mean := r.Reshape(r.Swap(r.AveragePool(squares, importer.Pool{Window: window, CountPads: true})), shape)
	base := r.Scale(mean, float64(r.float("alpha", 1e-4)), float64(r.float("bias", 1)))
	return r.Combine(importer.Mul, x, r.Power(base, -float64(r.float("beta", 0.75))))
}
