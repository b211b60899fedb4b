package keras

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/go-qat/qat/layers"
)

// inert lists the keys that never change what a layer computes. A dtype is a
// policy of precision, and all are computed in float32 here.
var inert = []string{"dtype", "seed", "batch_input_shape", "autocast", "lora_alpha"}

// renamed holds the keys of Keras 2 that Keras 3 calls otherwise.
var renamed = map[string][2]string{"LeakyReLU": {"alpha", "negative_slope"}}

// modernize turns a layer's config into what Keras 3 would write, and returns
// its class.
func (d *decoder) modernize(class string, config object) (string, error) {
	if policy := cmp.Or(config.text("dtype"), config.object("dtype").object("config").text("mode")); strings.Contains(policy, "_from_") || config.object("dtype").object("config")["mode"] != nil {
		return "", fmt.Errorf("Keras has quantized it to %s: load the float model", policy) //nolint:staticcheck // a proper noun
	}
	for _, key := range inert {
		delete(config, key)
	}
	if keys, ok := renamed[class]; ok && config[keys[0]] != nil {
		config[keys[1]] = config[keys[0]]
		delete(config, keys[0])
	}
	if class == "ReLU" && config["max_value"] == 0.0 {
		config["max_value"] = layers.Zero
	}
	return class, nil
}

func isOperation(class string) bool { return strings.HasPrefix(class, "ops.") }

// savedClass returns the class that stands for a layer in stock Keras 3.
func savedClass(l layers.Layer) string { return layers.Class(stock(l)) }

// stock returns a layer of stock Keras 3 that computes the same as l.
func stock(l layers.Layer) layers.Layer {
	switch l := l.(type) {
	case *layers.Model:
		return l.Network()
	case *layers.Add:
		if l.Average {
			return &layers.Average{Base: l.Base}
		}
	case *layers.ThresholdedReLU:
		return &layers.ReLU{Base: l.Base, Threshold: float64(float32(l.Theta))}
	}
	return l
}

// hardSigmoidKeras2 is that activation in layers that Keras 3 has.
func hardSigmoidKeras2() layers.Layer {
	n := layers.Stack(
		layers.Named("slope", &layers.Rescaling{Scale: layers.Numbers{0.2}, Offset: layers.Numbers{0.5}}),
		layers.Named("clip", &layers.ReLU{MaxValue: 1}))
	return layers.Named(layers.HardSigmoidKeras2, n)
}

// kerasName returns a layer's name without slashes, which Keras 3 refuses.
func kerasName(l layers.Layer) string { return strings.ReplaceAll(l.Common().Name, "/", "_") }
