package onnx

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"gorgonia.org/tensor"

	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/nettest"
	"github.com/go-qat/qat/quantizers"
)

func codes(scale float32, zero int32, shape ...int) *integer.Tensor {
	return &integer.Tensor{Shape: shape, Format: quantizers.Format{Scale: scale, Zero: zero, Min: -128, Max: 127}}
}

// single returns a model of one layer.
func single(name string, op integer.Op, out *integer.Tensor, in ...*integer.Tensor) *integer.Model {
	return &integer.Model{
		Name: name, Target: portable.Name(), Inputs: in, Outputs: []*integer.Tensor{out},
		Layers: []*integer.Layer{{Name: name, Op: op, Inputs: in, Output: out}},
	}
}

// everyCode runs a model on all 256 codes along the long axis of each input.
func everyCode(t *testing.T, m *integer.Model) nettest.Case {
	t.Helper()
	c := nettest.NewCase(t, m, 2, writeCodes)
	for _, batch := range c.Inputs {
		for i := range batch.Size() {
			batch.Data().([]int8)[i] = int8(i)
		}
	}
	c.Want = must(must(integer.NewEngine(m)).Run(c.Inputs...))
	return c
}

func TestEveryPairOfCodes(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	var cases []nettest.Case
	for i := range 60 {
		target := []quantizers.Target{portable, portable, fixedPoint}[i%3]
		draw := func(octaves float64, shape ...int) *integer.Tensor {
			step := float32(math.Exp2(-octaves * random.Float64()))
			return &integer.Tensor{Shape: shape, Format: target.Format(step, random.Int32N(256), 8)}
		}
		a, b, sum, product := draw(4, 256, 1), draw(4, 1, 256), draw(float64(i%10), 256, 256), draw(0, 256, 256)
		add, mul := new(integer.Add), new(integer.Mul)
		var err error
		if add.Sum, sum.Scale, err = target.Sum(a.Format, b.Format, sum.Format); err != nil {
			t.Fatal(err)
		}
		if mul.Rescale, product.Scale, err = target.Product(a.Format, b.Format, product.Format); err != nil {
			t.Fatal(err)
		}
		cases = append(cases, everyCode(t, single(fmt.Sprint("add", i), add, sum, a, b)))
		if i < 9 {
			cases = append(cases, everyCode(t, single(fmt.Sprint("mul", i), mul, product, a, b)))
		}
	}
	agree(t, cases...)
}

// One input and a weight of 1 sweep 256 accumulators around each bias.
func TestExtremeMultipliersAndBiases(t *testing.T) {
	var cases []nettest.Case
	biases := []int64{0, 1000, -1000, 1 << 24, -1 << 24, math.MaxInt32 - 300, math.MinInt32 + 300}
	for _, target := range quantizers.Targets() { // micro's multipliers are not safe in float32
		for _, step := range []float64{1e-9, 1e-5, 0.01, 0.25, 0.6, 1, 3, 200, 1e6} {
			in, out := codes(0.5, 3, 256, 1), codes(0.5, -7, 256, len(biases))
			op := &integer.Dense{Weights: integer.Weights{
				Codes: slices.Repeat([]int8{1}, len(biases)), Bits: 8, Bias: biases,
				Channels: slices.Repeat([]quantizers.Channel{target.Channel(in.Format, out.Format, step, 127)},
					len(biases)),
			}}
			cases = append(cases, everyCode(t, single(fmt.Sprint(target.Name(), step), op, out, in)))
		}
	}
	agree(t, cases...)
}

func TestSoftmax(t *testing.T) {
	var cases []nettest.Case
	for _, n := range []int{1, 2, 3, 16, 1000, 5000} {
		for _, scale := range []float32{1e-4, 0.01, 0.1, 2} {
			shape := []int{20000 / n, n}
			out := &integer.Tensor{Shape: shape, Format: integer.Probability}
			m := single(fmt.Sprint(n, "×", scale), integer.NewSoftmax(float64(scale)), out, codes(scale, 0, shape...))
			cases = append(cases, nettest.NewCase(t, m, 2, writeCodes))
		}
	}
	agree(t, cases...)
}

func TestPoolingWindows(t *testing.T) {
	var cases []nettest.Case
	for _, w := range []integer.Window{
		{Size: [2]int{4, 6}, Stride: [2]int{1, 1}, Dilation: [2]int{1, 1}},
		{Size: [2]int{4, 6}, Stride: [2]int{1, 2}, Dilation: [2]int{1, 1}, Pad: [2][2]int{{1, 2}, {2, 2}}},
		{Size: [2]int{2, 3}, Stride: [2]int{1, 1}, Dilation: [2]int{5, 2}, Pad: [2][2]int{{2, 3}, {3, 0}}},
	} {
		size := must(w.Output(4, 6))
		for _, op := range []integer.Op{&integer.MaxPool{Window: w}, &integer.AveragePool{Window: w}} {
			m := single(fmt.Sprintf("%T%v", op, w), op, codes(1, 5, size[0], size[1], 40), codes(1, 5, 4, 6, 40))
			cases = append(cases, nettest.NewCase(t, m, 3, writeCodes))
		}
	}
	agree(t, cases...)
}

func TestFloatEdges(t *testing.T) {
	var models []*integer.Model
	for seed := range 16 {
		models = append(models, nettest.Network(seed, quantizers.Targets()[seed%2], nettest.Options{Steps: 1 + seed/4}))
	}
	models = append(models, single("identity", &integer.Reshape{}, codes(0.3, 9, 999), codes(0.3, 9, 999)))
	random := rand.New(rand.NewPCG(1, 1))
	var cases []nettest.Case
	for _, m := range models {
		c := nettest.NewCase(t, m, 4, func(w io.Writer, m *integer.Model) error {
			return Write(w, m, Options{FloatIO: true})
		})
		for i, in := range m.Inputs {
			reals := make([]float32, c.Inputs[i].Size())
			for j := range reals { // on and beside the halves, and out of range
				x := in.Scale * float32(random.IntN(800)-400) / 2
				reals[j] = math.Nextafter32(x, x+float32(random.IntN(3)-1))
			}
			copy(reals, []float32{1e30, float32(math.Inf(-1))})
			c.Inputs[i] = tensor.New(tensor.WithShape(c.Inputs[i].Shape()...), tensor.WithBacking(reals))
		}
		c.Want = must(must(integer.NewEngine(m)).Predict(c.Inputs...))
		cases = append(cases, c)
	}
	agree(t, cases...)
}

func TestNamesAndOddOutputs(t *testing.T) {
	x, y, fixed, doubled := codes(0.25, -3, 2), codes(0.25, -3, 2), codes(0.25, -3, 2), codes(0.25, -3, 2)
	x.Name, y.Name, fixed.Constant = "图 \"x\"", "flat/Reshape", []int32{-5, 90}
	m := single("flat", &integer.Reshape{}, y, x)
	m.Layers = append(m.Layers, &integer.Layer{
		Name: "flat", Op: &integer.Extremum{}, Inputs: []*integer.Tensor{fixed, fixed}, Output: doubled,
	})
	m.Outputs = append(m.Outputs, y, x, fixed, doubled)

	seen := agree(t, nettest.NewCase(t, m, 3, writeCodes), nettest.NewCase(t, m, 1, writeCodes))[0]
	want := []string{x.Name, y.Name, y.Name + "_1", x.Name + "_1", "output", "output_1"}
	if !slices.Equal(seen.Edges, want) {
		t.Errorf("got edges %q, want %q", seen.Edges, want)
	}
	p := seen.Properties
	if p[x.Name+".scale"] != "0.25" || p["output.zero_point"] != "-3" {
		t.Errorf("got properties %v", p)
	}
}

func TestRefusals(t *testing.T) {
	micro := quantizers.Targets()[2]
	huge := quantizers.Rescale{Multiplier: math.MaxInt32}
	overflow := &integer.Add{Sum: quantizers.Sum{LeftShift: 20, A: huge, B: huge, Out: huge}, Subtract: true}
	refused := map[string]*integer.Model{
		"the micro target cannot be":        nettest.Network(0, micro, nettest.Options{}),
		`layer "big": its arithmetic could`: single("big", overflow, codes(1, 0, 1), codes(1, 0, 1), codes(1, 0, 1)),
		`layer "bad": cannot reshape`:       single("bad", &integer.Reshape{}, codes(1, 0, 2), codes(1, 0, 3)),
	}
	for _, want := range slices.Sorted(maps.Keys(refused)) {
		var file bytes.Buffer
		if err := writeCodes(&file, refused[want]); err == nil || !strings.Contains(err.Error(), want) || file.Len() > 0 {
			t.Errorf("got %v and %d bytes, want %q", err, file.Len(), want)
		}
	}
}
