package floatmodel

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"github.com/go-qat/qat/convert/internal/importer"
	"github.com/go-qat/qat/convert/onnx/internal/wire"
	"github.com/go-qat/qat/layers"
	"github.com/go-qat/qat/quantizers"
)

// A file in the QDQ form rounds a float model's tensors to grids. It is read as
// that model with the roundings in it, and quantizing it starts from the grids.

// A rounding is a step, and the least and the greatest multiple of it.
type rounding struct {
	step   float32
	lo, hi int
}

// passRounding notes that a node which only picks elements leaves them on their grid.
// A file rounds them again, which then needs no layer.
func (r *reader) passRounding() {
	if r.op != "MaxPool" && !slices.Contains(movers, r.op) {
		return
	}
	shared := r.rounded[r.name(0)]
	if r.op == "Concat" && slices.ContainsFunc(r.inputs, func(name string) bool { return r.rounded[name] != shared }) {
		return
	}
	if !strings.HasPrefix(r.op, "Cast") {
		for _, name := range r.outputs {
			r.rounded[name] = shared
		}
	}
}

// grid returns the node's scale and zero point, in a shape that broadcasts to x.
func (r *reader) grid(x value) (scale, zero *importer.Constant) {
	scale, zero = r.numbers(1), r.numbers(2)
	if len(zero.Values) == 0 {
		zero = importer.Scalar(0)
	}
	axis := r.int("axis", 1)
	if r.int("block_size", 0) != 0 || len(scale.Values) == 0 || x.Computed() && len(scale.Values) > 1 {
		r.Fail("want one scale, or one for each channel of a constant, got shape %v", scale.Shape)
		return importer.Scalar(1), importer.Scalar(0)
	}
	spread := func(c *importer.Constant) *importer.Constant {
		if len(c.Values) == 1 {
			return importer.Scalar(c.Values[0])
		}
		shape := slices.Repeat([]int{1}, r.Rank(x))
		for _, axis := range r.Axes([]int{axis}, len(shape)) {
			shape[axis] = len(c.Values)
		}
		return r.Reshape(value{Constant: c}, shape).Constant
	}
	return spread(scale), spread(zero)
}

func (r *reader) quantize() value {
	r.irrelevant("saturate") // which is for floats of 8 bits
	x := r.operand(0)
	scale, zero := r.grid(x)
	typ := cmp.Or(wire.DataType(r.int("output_dtype", 0)), r.types[r.name(2)], wire.Uint8)
	if !isNarrow(typ) {
		return r.refused("want integers of 4, 8 or 16 bits, got data type %d", typ)
	}
	r.setType(typ)
	lo, hi := codes[typ][0], codes[typ][1]
	if x.Constant != nil {
		return value{Constant: r.FoldNumbers(func(v []float32) float32 {
			return min(max(float32(math.RoundToEven(float64(v[0]/v[1])))+v[2], float32(lo)), float32(hi))
		}, x.Constant, scale, zero)}
	}
	step, z := scale.Values[0], zero.Ints()[0]
	wanted := rounding{step, lo - z, hi - z}
	if r.rounded[r.name(0)] != wanted {
		x = r.FakeQuantize(x, step, wanted.lo, wanted.hi)
	}
	return r.Scale(x, 1/float64(step), float64(z))
}

func (r *reader) dequantize() value {
	x := r.operand(0)
	scale, zero := r.grid(x)
	r.setType(wire.Float)
	if x.Computed() {
		step, z, limits := scale.Values[0], zero.Ints()[0], codes[r.types[r.name(0)]]
		if isNarrow(r.types[r.name(0)]) {
			r.rounded[r.output()] = rounding{step, limits[0] - z, limits[1] - z}
		}
		return r.Scale(x, float64(step), -float64(step)*float64(z))
	}
	steps := r.Combine(importer.Sub, x, value{Constant: zero}).Constant
	c := r.FoldNumbers(func(v []float32) float32 { return v[0] * v[1] }, steps, scale)
	c.Whole = false
	if isNarrow(r.types[r.name(0)]) && r.Err() == nil {
		lo, hi := min(slices.Min(steps.Values), -1), max(slices.Max(steps.Values), 1)
		used := quantizers.Format{Min: int32(lo), Max: int32(hi)}
		c.Grid = layers.WeightGrid{Bits: min(used.Bits(), 8), Steps: scale.Values}
	}
	return value{Constant: c}
}
