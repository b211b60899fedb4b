package convert_test

import (
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"gorgonia.org/tensor"

	"github.com/go-qat/qat/convert"
	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/cpu"
	"github.com/go-qat/qat/internal/graph"
	"github.com/go-qat/qat/internal/plans"
	"github.com/go-qat/qat/layers"
	"github.com/go-qat/qat/quantizers"
	"github.com/go-qat/qat/train"
	"github.com/go-qat/qat/train/data"
)

var draws = flag.Int("draws", 6, "random inputs for each layer and target in TestFrozenLayersAreWithinRounding")

// blockCases each make one block of an input of 4×4×3.
var blockCases = map[string]func() []layers.Layer{
	"normalization":    func() []layers.Layer { return []layers.Layer{&layers.Normalization{}} },
	"one mean for all": func() []layers.Layer { return []layers.Layer{&layers.Normalization{Axis: []int{}}} },
	"norm of rows":     func() []layers.Layer { return []layers.Layer{&layers.BatchNormalization{Axis: 1}} },
	"norm, ReLU":       func() []layers.Layer { return []layers.Layer{&layers.BatchNormalization{}, &layers.ReLU{}} },
	"rescaling":        func() []layers.Layer { return []layers.Layer{&layers.Rescaling{Scale: 0.37, Offset: -36}} },
	"clamp":            func() []layers.Layer { return []layers.Layer{&layers.ReLU{MaxValue: 97}} },
	"mean":             func() []layers.Layer { return []layers.Layer{&layers.GlobalAveragePooling2D{}} },
	"average pool, norm": func() []layers.Layer {
		return []layers.Layer{&layers.AveragePooling2D{}, &layers.BatchNormalization{}}
	},
	"padded average": func() []layers.Layer {
		return []layers.Layer{&layers.AveragePooling2D{PoolSize: []int{3}, Padding: "same"}}
	},
	"max pool": func() []layers.Layer { return []layers.Layer{&layers.MaxPooling2D{}} },
	"dense":    func() []layers.Layer { return []layers.Layer{&layers.Dense{Units: 5}} },
	"dense, norm": func() []layers.Layer {
		return []layers.Layer{&layers.Dense{Units: 5}, &layers.BatchNormalization{}}
	},
	"convolution, norm": func() []layers.Layer { return []layers.Layer{conv("conv", 4), &layers.BatchNormalization{}} },
	"depthwise, norm": func() []layers.Layer {
		return []layers.Layer{&layers.DepthwiseConv2D{KernelSize: []int{2}}, &layers.BatchNormalization{}}
	},
	"tanh":    func() []layers.Layer { return []layers.Layer{&layers.Activation{Activation: "tanh"}} },
	"SiLU":    func() []layers.Layer { return []layers.Layer{&layers.Activation{Activation: "silu"}} },
	"softmax": func() []layers.Layer { return []layers.Layer{&layers.Softmax{}} },
	"standardize": func() []layers.Layer {
		// A large epsilon keeps float32's noise small.
		return []layers.Layer{&layers.LayerNormalization{NoCenter: true, NoScale: true, Epsilon: 1}}
	},
}

// offCentre returns samples whose channels lie up to 1,000 deviations from zero.
func offCentre(rng *rand.Rand) *tensor.Dense {
	mean, deviation := 97.0, 2.0
	if rng.IntN(4) > 0 {
		deviation = math.Pow(10, 3*rng.Float64()-1)
		mean = deviation * math.Pow(10, 4*rng.Float64()-1) * float64(1-2*rng.IntN(2))
	}
	x := make([]float32, samples*48)
	for i := range x {
		x[i] = float32(mean + deviation*(float64(i%3)+rng.NormFloat64()*float64(1+i%3)))
	}
	return tensor.New(tensor.WithShape(samples, 4, 4, 3), tensor.WithBacking(x))
}

// adapt gives the model's norm the moments of what reaches it, and gains of both signs.
func adapt(m *layers.Model, x *tensor.Dense, rng *rand.Rand) {
	plan := plans.Of(m)
	for _, b := range plan.Blocks {
		if b.Norm == nil || b.Norm.Mean == nil {
			continue
		}
		norm, clamp := b.Norm, b.Clamp
		b.Norm, b.Clamp = nil, graph.Clamp{Min: float32(math.Inf(-1)), Max: float32(math.Inf(1))}
		program := must(cpu.Compile(plan.WithOutputs(b.Out), cpu.Options{Batch: samples, Float: true}))
		copy(program.Inputs[0], x.Float32s())
		if err := program.Forward(samples); err != nil {
			panic(err)
		}
		b.Norm, b.Clamp = norm, clamp
		values, n := program.Outputs[0], len(norm.Mean.Data)
		for c := range n {
			var sum, squares float64
			for i := c; i < len(values); i += n {
				sum, squares = sum+float64(values[i]), squares+float64(values[i])*float64(values[i])
			}
			count := float64(len(values) / n)
			norm.Mean.Data[c], norm.Variance.Data[c] = float32(sum/count), float32(squares/count-sum*sum/count/count)
			if norm.Gamma != nil {
				norm.Gamma.Data[c], norm.Beta.Data[c] = (0.5+rng.Float32())*float32(1-2*rng.IntN(2)), rng.Float32()-0.5
			}
		}
	}
}

// allowance returns how many codes a model of one block may be from its float
// form, for codes of the input that both are given.
func allowance(frozen *integer.Model, b *graph.Block) float64 {
	allowed := 1.25 // half a code for the result, half for the constants, and a quarter for rounding twice
	for _, l := range frozen.Layers {
		if _, ok := l.Op.(*integer.Standardize); ok {
			allowed++ // its mean and its root are whole numbers
		}
		w := l.Weights()
		if w != nil {
			allowed += weightsAllowance(w, l, b, frozen.Target)
		}
	}
	return allowed
}

func weightsAllowance(w *integer.Weights, l *integer.Layer, b *graph.Block, target string) (most float64) {
	for c, channel := range w.Channels {
		// The bias is a whole number of the accumulator's units, and each weight within half of one.
		unit := float64(channel.Factor) * channel.Rescale.Real()
		allowed, perWeight := unit/2, unit/2
		if target == "fixedpoint" {
			// Its biases have 7 bits and a sign, and a short multiplier moves the end codes.
			allowed += unit * math.Abs(float64(w.Bias[c])) / 128
			perWeight *= 1 + 127/float64(channel.Rescale.Multiplier)
			if channel.Scale < 1.02e-6 {
				// At QuantizeML's least scale, a weight must still take one.
				allowed += unit * 127 * float64(l.Inputs[0].Reach())
			}
		}
		switch weights, _ := b.Kernel(); {
		case weights != nil:
			allowed += perWeight * float64(len(w.Codes)/len(w.Channels)) * float64(l.Inputs[0].Reach())
		case target == "portable" || target == "fixedpoint":
			allowed += float64(l.Output.Reach()) / 100 // the gain is a ratio of two bytes
		}
		most = max(most, allowed)
	}
	return most
}

func TestFrozenLayersAreWithinRounding(t *testing.T) {
	configs := []quantizers.Config{{}, {Target: "micro"}, {Target: "fixedpoint"}, {Target: "k210"}}
	for _, target := range []string{"portable", "micro"} {
		configs = append(configs, quantizers.Config{
			Target: target, Layers: map[string]quantizers.LayerConfig{"x": {OutputBits: 8}},
		})
	}
	for name, chain := range blockCases {
		t.Run(name, func(t *testing.T) {
			for seed := range *draws {
				rng, input := rand.New(rand.NewPCG(uint64(seed), 7)), layers.Input(4, 4, 3)
				input.Name = "x"
				m, x := must(layers.Sequential(append([]layers.Layer{input}, chain()...)...)), offCentre(rng)
				adapt(m, x, rng)
				for _, c := range configs {
					if err := withinRounding(t, m, c, x); err != nil {
						t.Errorf("seed %d, %s %v: %v", seed, c.Target, c.Layers, err)
					}
				}
			}
		})
	}
}

func withinRounding(t *testing.T, m *layers.Model, c quantizers.Config, x *tensor.Dense) error {
	q := must(layers.Quantize(m, c))
	if err := train.CalibrateRanges(t.Context(), q, must(data.FromTensors([]tensor.Tensor{x}, nil)), 0); err != nil {
		return err
	}
	frozen, err := convert.Freeze(q)
	if err != nil {
		return err
	}
	rounded := frozen.Inputs[0].Real(must(frozen.Quantize(x))[0])
	got, out := floats(must(must(integer.NewEngine(frozen)).Predict(x))), frozen.Outputs[0]
	blocks := plans.Of(q).Blocks
	allowed := allowance(frozen, blocks[slices.IndexFunc(blocks, func(b *graph.Block) bool { return !b.IsInput() })])
	if out.Type == integer.Int16 {
		allowed += 4 // a norm of raw features sums in 14 bits
	}
	for i, want := range floats(must(m.Predict(rounded))) {
		want = min(max(want, out.Dequantize(out.Min)), out.Dequantize(out.Max))
		miss := math.Abs(float64((got[i] - want) / out.Scale))
		if !(miss <= allowed) {
			return fmt.Errorf("element %d is %v, want %v: %.2f codes off, of %.2f allowed",
				i, got[i], want, miss, allowed)
		}
	}
	return nil
}
