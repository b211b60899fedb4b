package convert_test

import (
	"math/rand/v2"

	"github.com/go-qat/qat/internal/plans"
	"github.com/go-qat/qat/layers"
	"github.com/go-qat/qat/quantizers"
)

// A motif takes an image of 6×6×4 to another.
type motif func(x layers.Tensor, rng *rand.Rand) layers.Tensor

func oneOf[T any](rng *rand.Rand, choices ...T) T { return choices[rng.IntN(len(choices))] }

func pointwise(x layers.Tensor, activation string) layers.Tensor {
	return layers.Call(&layers.Dense{Units: 4, Activation: activation}, x)
}

// alongRows applies f to an image as a sequence of its rows, of 24 channels each.
func alongRows(x layers.Tensor, f func(rows layers.Tensor) layers.Tensor) layers.Tensor {
	y := f(layers.Call(&layers.Reshape{TargetShape: []int{6, 24}}, x))
	return layers.Chain(y, &layers.Dense{Units: 24}, &layers.Reshape{TargetShape: []int{6, 6, 4}})
}

// motifs use every op between them.
var motifs = []motif{
	func(x layers.Tensor, rng *rand.Rand) layers.Tensor {
		filter := &layers.Conv2D{Filters: 4, KernelSize: []int{3}, Padding: "same", Groups: oneOf(rng, 1, 2)}
		return layers.Chain(x, filter, &layers.BatchNormalization{}, &layers.ReLU{MaxValue: oneOf[float32](rng, 1, 6)})
	},
	func(x layers.Tensor, rng *rand.Rand) layers.Tensor {
		filter := &layers.DepthwiseConv2D{KernelSize: []int{3}, Padding: "same", DepthMultiplier: oneOf(rng, 1, 2)}
		return pointwise(layers.Call(filter, x), "linear")
	},
	func(x layers.Tensor, rng *rand.Rand) layers.Tensor {
		return layers.Call(&layers.Add{}, x, pointwise(x, oneOf(rng, "swish", "gelu", "hard_swish", "elu")))
	},
	func(x layers.Tensor, rng *rand.Rand) layers.Tensor {
		return layers.Call(&layers.Multiply{}, x, pointwise(x, oneOf(rng, "sigmoid", "tanh", "softplus")))
	},
	func(x layers.Tensor, rng *rand.Rand) layers.Tensor {
		merge := oneOf[layers.Layer](rng, &layers.Subtract{}, &layers.Average{}, &layers.Maximum{}, &layers.Minimum{})
		return layers.Call(merge, x, pointwise(x, "linear"))
	},
	func(x layers.Tensor, _ *rand.Rand) layers.Tensor {
		sum := layers.Call(&layers.Add{}, x, pointwise(x, "relu"))
		return pointwise(layers.Call(&layers.Concatenate{}, x, sum, pointwise(x, "tanh")), "linear")
	},
	func(x layers.Tensor, rng *rand.Rand) layers.Tensor {
		pool := oneOf[layers.Layer](rng, &layers.MaxPooling2D{}, &layers.AveragePooling2D{},
			&layers.AveragePooling2D{PoolSize: []int{3}, Strides: []int{2}, Padding: "same"})
		return layers.Chain(x, pool, &layers.UpSampling2D{}, &layers.Permute{Dims: []int{2, 1, 3}})
	},
	func(x layers.Tensor, rng *rand.Rand) layers.Tensor {
		norm := oneOf[layers.Layer](rng, &layers.LayerNormalization{}, &layers.RMSNormalization{})
		return alongRows(x, func(rows layers.Tensor) layers.Tensor { return layers.Call(norm, rows) })
	},
	func(x layers.Tensor, rng *rand.Rand) layers.Tensor {
		return alongRows(x, func(rows layers.Tensor) layers.Tensor {
			keywords := map[string]any{"use_causal_mask": oneOf(rng, false, true)}
			attended := attend(keywords, &layers.MultiHeadAttention{NumHeads: 2, KeyDim: 3}, rows)
			return layers.Call(&layers.Add{}, rows, attended)
		})
	},
	func(x layers.Tensor, rng *rand.Rand) layers.Tensor {
		cell := oneOf[layers.Layer](rng, &layers.LSTM{Recurrence: sequences(5)}, &layers.GRU{Recurrence: sequences(5)})
		return alongRows(x, func(rows layers.Tensor) layers.Tensor { return layers.Call(cell, rows) })
	},
	func(x layers.Tensor, _ *rand.Rand) layers.Tensor {
		return alongRows(x, func(rows layers.Tensor) layers.Tensor {
			return layers.Call(&layers.Dot{Axes: layers.Axes{2}}, rows, layers.Call(&layers.Dense{Units: 24}, rows))
		})
	},
	func(x layers.Tensor, _ *rand.Rand) layers.Tensor {
		return layers.Chain(x, &layers.Rescaling{Scale: 0.7, Offset: 0.2}, &layers.LeakyReLU{},
			&layers.Dropout{Rate: 0.1}, &layers.ZeroPadding2D{}, &layers.Conv2D{Filters: 4, KernelSize: []int{3}})
	},
	func(x layers.Tensor, _ *rand.Rand) layers.Tensor {
		return layers.Call(&layers.Multiply{}, x, layers.Call(&layers.Softmax{}, x))
	},
}

// mixedNetwork returns a float model of three motifs, and a configuration that gives 16 bits to
// a random share of its tensors. Consecutive seeds go through all the motifs and the targets.
func mixedNetwork(seed int) (*layers.Model, quantizers.Config) {
	rng, x := rand.New(rand.NewPCG(uint64(seed), 16)), layers.Input(6, 6, 3)
	y := pointwise(x, "linear")
	for _, s := range []motif{motifs[seed%len(motifs)], oneOf(rng, motifs...), oneOf(rng, motifs...)} {
		y = s(y, rng)
	}
	head := &layers.Dense{Units: 5, Activation: oneOf(rng, "softmax", "sigmoid", "linear")}
	m := must(layers.Functional([]*layers.InputLayer{x}, y, layers.Chain(y, &layers.GlobalAveragePooling2D{}, head)))

	c := quantizers.Config{
		Target: [...]string{"portable", "micro", "portable", "ethos-u"}[seed%4], ActivationBits: 8,
		WeightBits: oneOf(rng, 8, 8, 4), Layers: map[string]quantizers.LayerConfig{},
	}
	share := oneOf(rng, 0.2, 0.5, 0.8)
	for _, b := range plans.Of(must(layers.Quantize(m, c))).Blocks {
		if rng.Float64() < share {
			c.Layers[b.Layers[len(b.Layers)-1]] = quantizers.LayerConfig{OutputBits: 16}
		}
	}
	return m, c
}
