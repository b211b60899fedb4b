package keras

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/go-qat/qat/internal/hdf5"
	"github.com/go-qat/qat/internal/kerasfile"
	"github.com/go-qat/qat/layers"
)

// qkerasClasses lists the layers of QKeras that are Keras's with quantizers.
var qkerasClasses = strings.Fields(`QDense QConv1D QConv2D QDepthwiseConv2D QSeparableConv1D QSeparableConv2D
	QConv2DBatchnorm QDepthwiseConv2DBatchnorm QBatchNormalization QActivation`)

// qkerasWeights gives the weight of each quantizer that is not named after it.
var qkerasWeights = map[string]string{
	"depthwise": "depthwise_kernel", "pointwise": "pointwise_kernel", "mean": "moving_mean", "variance": "moving_variance",
}

// qkerasLayer decodes the Keras layer inside a layer of QKeras, rounds its
// weights, and follows it with a FakeQuant for a quantized activation.
func (d *decoder) qkerasLayer(class, name string, config object) (layers.Layer, error) {
	quantizers := map[string]qkerasQuantizer{}
	for _, key := range sortedKeys(config) {
		stem, isQuantizer := strings.CutSuffix(key, "_quantizer")
		kind, settings := parseQKeras(config[key])
		switch {
		case kind != "" && (isQuantizer || key == "activation"):
			q, err := newQKerasQuantizer(kind, settings)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", key, err)
			}
			quantizers[stem] = q
			delete(config, key)
		case strings.HasSuffix(key, "_range"),
			config.Object(key)["class_name"] == "Clip", config.Object(key)["class_name"] == "QInitializer":
			delete(config, key) // the quantizer's range, again
		}
	}
	var activation []layers.Layer
	var err error
	if q, ok := quantizers["activation"]; ok {
		activation, err = q.activation()
		delete(quantizers, "activation")
	}
	class, folded := strings.CutSuffix(class, "Batchnorm")
	if folded && err == nil {
		err = d.foldBatchNorm(name, config)
	}
	if err != nil {
		return nil, err
	}
	var l layers.Layer
	if activation != nil && class == "QActivation" {
		l, activation = activation[0], activation[1:]
	} else if l, err = d.leaf(strings.TrimPrefix(class, "Q"), name, config); err != nil {
		return nil, err
	}
	for i, next := range activation {
		d.follow(l, name+"_activation"+strings.Repeat("_", i), next)
	}
	for _, stem := range sortedKeys(quantizers) {
		q, weight := quantizers[stem], cmp.Or(qkerasWeights[stem], stem)
		bits, round, err := q.weights()
		if err == nil && q.auto != "" && !strings.HasSuffix(weight, "kernel") {
			err = errors.New("an automatic alpha is supported only for a kernel")
		}
		if err != nil {
			return nil, fmt.Errorf("%s_quantizer: %w", stem, err)
		}
		d.roundings = append(d.roundings, rounding{layer: l, weight: weight, bits: bits, round: round})
	}
	return l, nil
}

// foldBatchNorm turns the stored weights and the config of a convolution that
// holds its own batch norm into those of a plain one, which is what QKeras rounds.
func (d *decoder) foldBatchNorm(name string, config object) error {
	g := d.weights.Group(name)
	arrays, _, err := weightsByName(g)
	weights := cmp.Or(arrays["kernel"], arrays["depthwise_kernel"])
	if err != nil || weights == nil || arrays["moving_mean"] == nil {
		return cmp.Or(err, errors.New("want its weights under its name in an .h5 file"))
	}
	n := arrays["moving_mean"].Len()
	vector := func(name string, absent float32) []float32 {
		if arrays[name] == nil || err != nil {
			return slices.Repeat([]float32{absent}, n)
		}
		var values []float32
		values, err = read(arrays[name], []int{n})
		return values
	}
	gain, beta, bias := vector("gamma", 1), vector("beta", 0), vector("bias", 0)
	mean, variance := vector("moving_mean", 0), vector("moving_variance", 1)
	kernel, errKernel := read(weights, weights.Shape)
	if err != nil || errKernel != nil || n == 0 {
		return cmp.Or(err, errKernel, errors.New("its batch norm has no channel"))
	}
	for c := range n {
		gain[c] /= float32(math.Sqrt(float64(variance[c]) + config.Number("epsilon")))
		bias[c] = gain[c]*(bias[c]-mean[c]) + beta[c]
	}
	for i := range kernel {
		kernel[i] *= gain[i%n]
	}
	g.SetDataset("folded_kernel", hdf5.NewNumbers(weights.Shape, kernel))
	g.SetDataset("folded_bias", hdf5.NewNumbers([]int{n}, bias))
	kerasfile.SetNames(g, "weight_names", []string{"folded_kernel", "folded_bias"})

	for key := range layers.Config(&layers.BatchNormalization{}) {
		if key != "name" && key != "trainable" {
			delete(config, key)
		}
	}
	delete(config, "ema_freeze_delay")
	delete(config, "folding_mode")
	config["use_bias"] = true
	return nil
}
