package keras

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-qat/qat/internal/shapes"
	"github.com/go-qat/qat/layers"
)

// inert lists the keys that never change what a layer computes. A dtype is a
// policy of precision, and all are computed in float32 here.
var inert = []string{"dtype", "seed", "batch_input_shape", "autocast"}

// noneKeys lists the settings of a spectrogram that have a default and can also be None, which is "none" here.
var noneKeys = []string{"window", "scaling"}

// modernize turns a layer's config into what Keras 3 would write, and returns its class there.
func (d *decoder) modernize(class string, config object) (string, error) {
	cell := config.Object("cell")
	kind, isCell := strings.CutSuffix(cell.Text("class_name"), "Cell")
	if class == "RNN" && isCell && slices.Contains([]string{"SimpleRNN", "LSTM", "GRU"}, kind) {
		delete(config, "cell")
		for key, value := range cell.Object("config") {
			class = kind
			if key != "name" && key != "trainable" {
				config[key] = value
			}
		}
	}
	if config["stateful"] == true && d.resetStates {
		config["stateful"] = false
	}
	policy := config.Object("dtype").Object("config")
	if policy["mode"] != nil || strings.Contains(config.Text("dtype")+policy.Text("name"), "_from_") {
		return "", errors.New("it was quantized by Keras's own quantize: load the float model")
	}
	for _, key := range inert {
		if class != opsPrefix+"Cast" {
			delete(config, key)
		}
	}
	switch axis, hasAxis := config["axis"]; {
	case class == "LeakyReLU" && config["alpha"] != nil:
		config["negative_slope"] = config["alpha"]
		delete(config, "alpha")
	case class == "GRU" && config["reset_after"] == nil:
		config["reset_after"] = false
	case class == "Bidirectional" && config["merge_mode"] == nil:
		config["merge_mode"] = "none"
	case class == "MelSpectrogram", class == "STFTSpectrogram":
		for _, key := range noneKeys {
			value, given := config[key]
			if given && value == nil {
				config[key] = "none"
			}
		}
		array := config.Object("window").Object("config")
		if array["value"] != nil {
			config["window"] = array["value"]
		}
	case class == "Normalization" && hasAxis && axis == nil:
		config["axis"] = []any{}
	case class == "RandomCrop" && !d.ours && !d.since(8):
		config["resize"] = true
	case class == "RandomHeight", class == "RandomWidth": // which stretch an image, and only in training
		config["height_factor"], config["width_factor"] = 0.0, 0.0
		config[strings.ToLower(class[len("Random"):])+"_factor"], class = config["factor"], "RandomZoom"
		delete(config, "factor")
	}
	return class, nil
}

// Keys that we add to a layer's entry, and that Keras passes over.
const (
	originalKey   = "qat_layer"       // the layer that a stock one stands for
	trainedKey    = "qat_trained"     // its WeightGrid
	masksKey      = "qat_masks"       // a network's Keras
	laterMasksKey = "qat_later_masks" // the opposite of its FirstMasks
	statesKey     = "qat_states"      // a model's States
	nameKey       = "qat_name"        // its name, if that has a slash
)

// standIns is what [layers.Model.ExplicitMasks] returns.
type standIns map[layers.Layer]layers.Layer

// stock returns a layer of stock Keras 3 that computes the same as l.
func (s standIns) stock(l layers.Layer) layers.Layer {
	same := s[l]
	switch l := l.(type) {
	case *layers.Model:
		return s.stock(l.Network())
	case *layers.Add:
		if l.Average {
			same = &layers.Average{}
		}
	case *layers.RandomCrop:
		if l.Resize {
			same = l.Resizing()
		}
	case *layers.ThresholdedReLU:
		theta, _ := layers.Config(l)["theta"].(float64)
		same = &layers.ReLU{Threshold: float64(float32(theta))}
	case *layers.LayerScale:
		same = &layers.EinsumDense{Equation: "...c,c->...c", OutputShape: []*int{&l.ProjectionDim}}
		same.Common().Frozen = l.Frozen
	case *layers.StochasticDepth:
		same = &layers.Dropout{Rate: l.DropPathRate, NoiseShape: []*int{nil, new(1), new(1), new(1)}}
	case *layers.Parameter:
		same = parameterStandIn(l)
	case *layers.FakeQuant:
		same = layers.Stack(
			&layers.Rescaling{Scale: 1 / l.Step}, &layers.Activation{Activation: roundFunction},
			&layers.Rescaling{Offset: -l.Min}, &layers.ReLU{MaxValue: float64(l.Max - l.Min)},
			&layers.Rescaling{Offset: l.Min}, &layers.Rescaling{Scale: l.Step})
	}
	if same == nil {
		return l
	}
	return layers.Named(l.Common().Name, same)
}

// parameterStandIn holds the tensor as the slopes of a PReLU, whose inputs are all −1.
func parameterStandIn(l *layers.Parameter) layers.Layer {
	return layers.Stack(
		&layers.Reshape{TargetShape: []int{-1, 1}}, &layers.GlobalMaxPooling1D{},
		&layers.Rescaling{Scale: 0, Offset: -1}, &layers.RepeatVector{N: shapes.Size(l.Shape)},
		&layers.Reshape{TargetShape: l.Shape}, &layers.PReLU{Base: layers.Base{Frozen: l.Frozen}},
		&layers.Rescaling{Scale: -1})
}

// parameterFolder is where the weight of a [parameterStandIn] lies within it.
const parameterFolder = "layers/p_re_lu"

// scaledSum returns the CustomScaleLayer of InceptionResNetV2, which adds a multiple of its second input.
func scaledSum(config object) (layers.Layer, error) {
	scale, ok := config["scale"].(float64)
	if !ok {
		return nil, fmt.Errorf("want a number as the scale, got %v", config["scale"])
	}
	x, branch := &layers.InputLayer{}, &layers.InputLayer{}
	sum := layers.Call(&layers.Add{}, x, layers.Call(&layers.Rescaling{Scale: scale}, branch))
	return &layers.Network{Inputs: []*layers.InputLayer{x, branch}, Outputs: []layers.Tensor{sum}}, nil
}

var roundFunction = object{"module": "keras.ops", "class_name": "function", "config": "round", "registered_name": "round"}

// hardSigmoidKeras2 is that activation in layers that Keras 3 has.
func hardSigmoidKeras2() layers.Layer {
	stack := layers.Stack(&layers.Rescaling{Scale: 0.2, Offset: 0.5}, &layers.ReLU{MaxValue: 1})
	return layers.Named(layers.HardSigmoidKeras2, stack)
}

// kerasName returns a layer's name without slashes, which Keras 3 refuses.
func kerasName(l layers.Layer) string { return strings.ReplaceAll(l.Common().Name, "/", "_") }

// parseVersion returns the major and the minor number, or zeros.
func parseVersion(text string) (version [2]int) {
	if _, err := fmt.Sscanf(text, "%d.%d", &version[0], &version[1]); err != nil {
		return [2]int{}
	}
	return version
}

// since reports whether the file is from a version of Keras 3 or a later one.
func (d *decoder) since(minor int) bool {
	version := parseVersion(d.version)
	return slices.Compare(version[:], []int{3, minor}) >= 0
}
