package keras

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/go-qat/qat/internal/hdf5"
	"github.com/go-qat/qat/internal/kerasfile"
	"github.com/go-qat/qat/layers"
)

type object = kerasfile.Object

// maxNesting bounds the depth of layers and models within each other.
const maxNesting = 32

// A decoder turns a config of Keras 2 or 3 into layers.
type decoder struct {
	version     string
	keras2      bool
	ours        bool
	depth       int
	batch       float64 // if the file fixes it
	resetStates bool
	shared      map[float64]layers.Layer // by shared_object_id
	classes     map[layers.Layer]string  // as the file has them
	unknown     map[string][]string      // the layers of each class that is not registered

	substitutes map[string]object // by the name or the class of the layers that they replace
	substituted map[string]bool

	weights      *hdf5.Group
	translations map[layers.Layer]translation
	followers    map[layers.Layer][]layers.Layer // to apply to a layer's result
	renamed      map[layers.Layer]string         // once the references to them are resolved
	roundings    []rounding
	waiting      map[string][]*hdf5.Group // the weights of each class's layers still to come
}

func newDecoder(c *contents, root object) *decoder {
	version := cmp.Or(c.version, root.Text("keras_version"))
	return &decoder{
		version: version,
		keras2:  version < "3" && (version != "" || !bytes.Contains(c.config, []byte(`"batch_shape"`))), ours: c.ours,
		shared: map[float64]layers.Layer{}, classes: map[layers.Layer]string{}, unknown: map[string][]string{},
		weights: c.weights, waiting: map[string][]*hdf5.Group{}, renamed: map[layers.Layer]string{},
		translations: map[layers.Layer]translation{}, followers: map[layers.Layer][]layers.Layer{},
	}
}

func (d *decoder) model(root object) (*layers.Network, error) {
	switch class := root.Text("class_name"); {
	case class == "":
		return nil, errors.New("want the config of a Keras model, got JSON with no class_name")
	case strings.HasPrefix(cmp.Or(root.Text("keras_version"), "2"), "1."):
		return nil, errors.New("it is from Keras 1: load it in Keras 2 and save it again")
	case !isNetwork(root):
		return nil, fmt.Errorf("the model is of class %s, whose layers are joined in Python code, "+
			"and not a Sequential or functional one. %s", class, exportAdvice+exportModel)
	}
	l, err := d.layer(root)
	if len(d.unknown) > 0 {
		return nil, d.unknownLayers()
	}
	if err == nil && !d.ours { // or else they were made before it was saved
		err = d.checkSubstitutes()
	}
	if err != nil {
		return nil, err
	}
	for l, name := range d.renamed {
		l.Common().Name = name
	}
	n, ok := l.(*layers.Network)
	if !ok {
		return nil, fmt.Errorf("want a model, got a %s", layers.Class(l))
	}
	if n.States, ok = reread[layers.State](root.List(statesKey)); !ok {
		return nil, fmt.Errorf("want inputs and outputs by name in %s", statesKey)
	}
	return n, nil
}

// isNetwork also accepts a subclass that kept the config of a functional model.
func isNetwork(entry object) bool {
	return entry["class_name"] == "Sequential" || entry.Object("config")["output_layers"] != nil
}

// layer decodes an object with a class_name and a config.
func (d *decoder) layer(entry object) (layers.Layer, error) {
	id := entry.Number("shared_object_id")
	if d.shared[id] != nil && id != 0 {
		return d.shared[id], nil
	}
	d.depth++
	if d.depth > maxNesting {
		return nil, fmt.Errorf("layers are nested more than %d deep", maxNesting)
	}
	defer func() { d.depth-- }()

	source := entry
	if entry.Object(originalKey) != nil {
		source = entry.Object(originalKey)
	}
	substitute := d.substitute(entry)
	if substitute != nil {
		source = substitute
		// Its own layers are read as they are given.
		substitutes := d.substitutes
		d.substitutes = nil
		defer func() { d.substitutes = substitutes }()
	}
	class, config := source.Text("class_name"), maps.Clone(source.Object("config"))
	if config == nil {
		config = object{"layers": entry["config"]} // a Sequential before Keras 2.2.3
	}
	name := cmp.Or(entry.Text("name"), config.Text("name"))
	var l layers.Layer
	var err error
	switch {
	case class == "Sequential", class == "Pipeline":
		l, err = d.sequential(config)
	case isNetwork(source):
		l, err = d.functional(config)
	case class == "InputLayer":
		l, err = d.input(config)
	case class == "TFOpLambda", class == "SlicingOpLambda":
		l = d.tensorFlowOperation(name, config)
	case class == "TensorFlowOpLayer":
		l = d.tensorFlowNode(name, config)
	case strings.TrimPrefix(class, "Custom>") == "CustomScaleLayer" && layers.New("CustomScaleLayer") == nil:
		l, err = scaledSum(config)
	case class == "QuantizeAnnotate":
		l, err = d.tfmotAnnotation(class, config)
	case class == "QuantizeLayer":
		l, err = d.tfmotInput(name, config)
	case class == "QuantizeWrapper", class == "QuantizeWrapperV2":
		l, err = d.tfmotWrapper(class, name, config)
	case slices.Contains(qkerasClasses, strings.TrimPrefix(class, "qkeras>")):
		l, err = d.qkerasLayer(strings.TrimPrefix(class, "qkeras>"), name, config)
	default:
		// An .h5 file names no module, but only a layer says whether it is trainable.
		_, trainable := config["trainable"]
		unnamedOp := entry["module"] == nil && !d.keras2 && !trainable && layers.New(opsPrefix+class) != nil
		if unnamedOp || strings.HasPrefix(entry.Text("module"), "keras.src.ops") {
			class = opsPrefix + class
		}
		l, err = d.leaf(class, name, config)
	}
	if err != nil {
		if d.depth > 1 {
			err = fmt.Errorf("layer %q: %w", name, err)
		}
		return nil, err
	}
	l.Common().Name = name
	if n, ok := l.(*layers.Network); ok {
		d.setMaskRules(n, entry)
	}
	original := entry.Text(nameKey)
	if original != "" {
		d.renamed[l] = original
	}
	grid := entry[trainedKey]
	if grid != nil {
		text, _ := json.Marshal(grid) // it came from JSON
		if err := json.Unmarshal(text, &l.Common().Trained); err != nil {
			return nil, fmt.Errorf("layer %q: %s: %w", name, trainedKey, err)
		}
	}
	if n, ok := l.(*layers.Network); ok && config["trainable"] == false {
		// In Keras 3 a frozen model does not freeze a layer that was thawed since.
		n.Frozen = d.keras2 || d.ours || !slices.ContainsFunc(n.Layers, func(l layers.Layer) bool {
			_, input := l.(*layers.InputLayer)
			return !l.Common().Frozen && !input && !isOperation(layers.Class(l))
		})
	}
	d.shared[id], d.classes[l] = l, class
	if entry[originalKey] != nil || substitute != nil {
		d.classes[l] = entry.Text("class_name")
	}
	return l, nil
}

func (d *decoder) leaf(class, name string, config object) (layers.Layer, error) {
	if class == "Lambda" {
		l := layers.New(name)
		if l != nil {
			return l, nil
		}
	}
	class, err := d.modernize(class, config)
	if err != nil {
		return nil, err
	}
	l := cmp.Or(layers.New(class), layers.New(class[strings.LastIndex(class, ">")+1:]))
	if l == nil {
		return d.unsupported(class, name), nil
	}
	for _, key := range sortedKeys(config) {
		if strings.HasSuffix(key, "activation") {
			config[key], err = d.activation(config[key])
		} else if strings.HasSuffix(key, "layer") && config.Object(key) != nil {
			config[key], err = d.layer(config.Object(key))
		}
		if err != nil {
			return nil, err
		}
	}
	return l, layers.Configure(l, config)
}

// unsupported notes a layer for the one error that names them all, and returns a
// stand-in.
func (d *decoder) unsupported(class, name string) layers.Layer {
	d.unknown[class] = append(d.unknown[class], fmt.Sprintf("%q", name))
	return &layers.Identity{}
}

// activation decodes a name, a serialized function, or a layer.
func (d *decoder) activation(value any) (any, error) {
	switch entry := kerasfile.AsObject(value); {
	case entry["class_name"] == "function":
		return d.activation(strings.TrimSuffix(entry.Text("config"), "_v2")) // as TensorFlow names its softmax
	case entry.Object("config")["name"] == layers.HardSigmoidKeras2, value == "hard_sigmoid" && d.keras2:
		return layers.HardSigmoidKeras2, nil
	case entry != nil:
		return d.layer(entry)
	}
	return value, nil
}

func (d *decoder) input(config object) (*layers.InputLayer, error) {
	if config["sparse"] == true || config["ragged"] == true {
		return nil, errors.New("sparse and ragged inputs are not supported")
	}
	input := &layers.InputLayer{}
	dtype := config.Text("dtype")
	if strings.Contains(dtype, "int") || dtype == "bool" {
		input.DType = dtype
	} else if dtype == "string" {
		return nil, errors.New("want an input of numbers, got one of strings")
	}
	shape := append(config.List("batch_shape"), config.List("batch_input_shape")...)
	for _, size := range shape[min(len(shape), 1):] {
		n, ok := size.(float64)
		if size != nil && (!ok || n < 1 || n != float64(int32(n))) {
			return nil, fmt.Errorf("want a shape of positive whole numbers, got %v", shape)
		}
		input.Shape = append(input.Shape, int(n))
	}
	if len(shape) == 1 {
		input.Shape, input.Scalar = []int{1}, true
	}
	if len(shape) > 0 && d.batch == 0 {
		d.batch, _ = shape[0].(float64)
	}
	return input, nil
}

func (d *decoder) sequential(config object) (*layers.Network, error) {
	entries := config.List("layers")
	if len(entries) == 0 {
		return nil, errors.New("the Sequential model has no layers")
	}
	all, err := d.layers(entries)
	if err != nil {
		return nil, err
	}
	stack := d.withFollowers(all)
	n := layers.Stack(stack...)
	n.Layers = stack
	if stack[0] != n.Inputs[0] {
		n.Layers = slices.Insert(stack, 0, layers.Layer(n.Inputs[0]))
	}
	// Without an input layer, the shape is with the first layer or with the model.
	first := kerasfile.AsObject(entries[0]).Object("config")
	for _, source := range []object{first, {"batch_shape": config["build_input_shape"]}} {
		if input, err := d.input(source); err == nil && n.Inputs[0].Shape == nil {
			n.Inputs[0].Shape, n.Inputs[0].Scalar = input.Shape, input.Scalar
		}
	}
	if inner, ok := stack[0].(*layers.Network); ok && n.Inputs[0].Shape == nil {
		n.Inputs[0].Shape = inner.Inputs[0].Shape
	}
	return n, nil
}

// layers goes on after an error, so as to find every unknown class.
func (d *decoder) layers(entries []any) (all []layers.Layer, first error) {
	for _, entry := range entries {
		l, err := d.layer(kerasfile.AsObject(entry))
		all, first = append(all, l), cmp.Or(first, err)
	}
	return all, first
}

func (d *decoder) withFollowers(some []layers.Layer) (all []layers.Layer) {
	for _, l := range some {
		all = append(append(all, l), d.followers[l]...)
	}
	return all
}
