package keras

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/go-qat/qat/layers"
)

// An encoder writes layers as Keras 3 does.
type encoder struct {
	standIns
	model   *layers.Model
	h5      bool // the config is for an .h5 file
	written map[*layers.Base]object
	shared  int
	// fixesBatch says that a layer is stateful, for which Keras must know the size of the batch.
	fixesBatch bool
}

func encodeModel(m *layers.Model, s standIns, h5 bool) (object, error) {
	e := &encoder{standIns: s, model: m, h5: h5, written: map[*layers.Base]object{}}
	layers.Walk(m.Network(), func(l layers.Layer) {
		e.fixesBatch = e.fixesBatch || m.Stateful() && layers.Config(l)["stateful"] == true
	})
	root, err := e.layer(m.Network())
	n := s.stock(m.Network()).(*layers.Network)
	if err == nil && n.Sequential {
		root["build_config"] = object{"input_shape": e.batchShape(n.Inputs[0])}
	}
	if err == nil && m.Compiled.Losses != nil && encodeCompiled(m) == nil {
		root[lossesKey] = m.Compiled.Losses
	}
	if err == nil && m.Compiled.OutputKeys != nil {
		root[outputKeysKey] = m.Compiled.OutputKeys
	}
	if err == nil && m.Network().States != nil {
		root[statesKey] = m.Network().States
	}
	if err == nil && !m.InputScaling.IsZero() {
		root[scalingKey] = m.InputScaling
	}
	if err == nil && m.Classes != nil {
		root[classesKey] = m.Classes
	}
	return root, err
}

func (e *encoder) layer(original layers.Layer) (entry object, err error) {
	if m, ok := original.(*layers.Model); ok {
		original = m.Network()
	}
	l := e.stock(original)
	class := layers.Class(l)
	entry = object{"module": "keras.layers", "class_name": class, "registered_name": nil}
	var config object
	switch l := l.(type) {
	case *layers.Network:
		entry["module"] = "keras"
		if !l.Sequential {
			entry["module"], entry["registered_name"] = "keras.src.models.functional", class
		}
		config, err = e.network(l, byDepth(l), e.stock)
	case *layers.MFCC: // which Keras finds among the custom objects
		entry["module"], entry["registered_name"] = nil, class
		config, err = e.leaf(l)
	case *layers.InputLayer:
		config = object{"batch_shape": e.batchShape(l), "dtype": cmp.Or(l.DType, "float32")}
	default:
		config, err = e.leaf(l)
	}
	if err != nil {
		return nil, err
	}
	if name, ok := strings.CutPrefix(class, opsPrefix); ok {
		entry["module"], entry["class_name"], entry["registered_name"] = operationModule(name), name, name
	}
	_, slopes := l.(*layers.PReLU) // which in a stand-in has not been built
	if len(layers.Variables(original)) == 0 && !slopes {
		delete(config, "trainable") // some such classes refuse it
	}
	if n, ok := original.(*layers.Network); ok && makesMasks(e.model) {
		entry[masksKey], entry[laterMasksKey] = fmt.Sprintf("%d.%d", n.Keras[0], n.Keras[1]), !n.FirstMasks
	}
	if l != original {
		if entry[originalKey], err = e.original(original); err != nil {
			return nil, err
		}
	}
	name := l.Common().Name
	if name != kerasName(l) {
		entry[nameKey] = name
	}
	grid := l.Common().Trained
	if grid.Bits != 0 {
		entry[trainedKey] = grid
	}
	config["name"], entry["config"] = kerasName(l), config
	if l.Common().Name == "" {
		delete(config, "name")
	}
	first := e.written[original.Common()]
	if first == nil {
		e.written[original.Common()] = entry
	} else {
		if first["shared_object_id"] == nil {
			e.shared++
			first["shared_object_id"] = e.shared
		}
		entry["shared_object_id"] = first["shared_object_id"]
	}
	return entry, nil
}

// original returns the entry of a layer that a stock one stands for.
func (e *encoder) original(l layers.Layer) (entry object, err error) {
	config := layers.Config(l)
	if n, ok := l.(*layers.Network); ok {
		// Its layers must have the order of the stand-in's, by which the weights go.
		own := map[layers.Layer]bool{}
		for _, l := range n.Layers {
			own[l] = true
		}
		order := slices.DeleteFunc(e.layout().layers(n), func(l layers.Layer) bool { return !own[l] })
		for _, l := range order {
			delete(own, l)
		}
		order = append(order, slices.DeleteFunc(slices.Clone(n.Layers), func(l layers.Layer) bool { return !own[l] })...)
		if config, err = e.network(n, order, func(l layers.Layer) layers.Layer { return l }); err != nil {
			return nil, err
		}
		config["name"] = n.Name
	}
	return object{"class_name": layers.Class(l), "config": config}, nil
}

func (e *encoder) leaf(l layers.Layer) (object, error) {
	if layers.New(layers.Class(l)) == nil {
		return nil, fmt.Errorf("layer %q: its type %T has no class: call layers.Register", l.Common().Name, l)
	}
	config := layers.Config(l)
	for _, key := range sortedKeys(config) {
		if key != "name" && config[key] == layers.HardSigmoidKeras2 {
			config[key] = hardSigmoidKeras2()
		}
		if config[key] == "none" && slices.Contains(noneKeys, key) && strings.HasSuffix(layers.Class(l), "Spectrogram") {
			config[key] = nil
		}
		if inner, ok := config[key].(layers.Layer); ok {
			entry, err := e.layer(inner)
			if err != nil {
				return nil, err
			}
			// Keras would build an activation only in its first call, after the weights are loaded.
			seen := e.model.LayerShapes(l)
			if key == "activation" && seen != nil && len(layers.Variables(inner)) > 0 {
				entry["build_config"] = object{"input_shape": e.batchShape(layers.Input(seen[0]...))}
			}
			config[key] = entry
		}
	}
	return config, nil
}

// batchShape returns an input's shape, with nil for the batch and what is unknown.
func (e *encoder) batchShape(input *layers.InputLayer) []any {
	sizes := input.Shape
	seen := e.model.LayerShapes(input)
	if sizes == nil && seen != nil {
		sizes = seen[0]
	}
	if input.Scalar {
		sizes = nil
	}
	shape := make([]any, 1+len(sizes))
	if e.fixesBatch {
		shape[0] = 1
	}
	for i, n := range sizes {
		if n != 0 {
			shape[1+i] = n
		}
	}
	return shape
}

// network returns the config of a network, with its layers in the given order.
// seen maps each layer to the one that the file's reader will build.
func (e *encoder) network(n *layers.Network, order []layers.Layer, seen func(layers.Layer) layers.Layer) (object, error) {
	nodes, err := n.Nodes()
	if err != nil {
		return nil, err
	}
	config := object{"trainable": !n.Frozen}
	var entries []object
	if n.Sequential {
		input, _ := n.Inputs[0].Source()
		if len(e.batchShape(n.Inputs[0])) > 1 || n.Inputs[0].Scalar {
			nodes = slices.Insert(nodes, 0, input)
		}
		for _, node := range nodes {
			entry, err := e.layer(node.Layer)
			if err != nil {
				return nil, err
			}
			entries = append(entries, entry)
		}
		if e.h5 && n == e.model.Network() {
			delete(entries[0], "module") // without which Keras would not build the model
		}
		config["layers"] = entries
		return config, nil
	}

	numbers, calls := map[*layers.Node]int{}, map[*layers.Base][]*layers.Node{}
	for _, node := range nodes {
		base := node.Layer.Common()
		numbers[node] = len(calls[base])
		calls[base] = append(calls[base], node)
	}
	history := func(t layers.Tensor) []any {
		node, result := t.Source()
		return []any{kerasName(node.Layer), numbers[node], result}
	}
	taken := map[string]bool{}
	for _, l := range order {
		entry, err := e.layer(l)
		if err != nil {
			return nil, err
		}
		if taken[kerasName(l)] {
			return nil, fmt.Errorf("two layers would be named %q, as Keras 3 allows no slash in a name", kerasName(l))
		}
		taken[kerasName(l)] = true
		inbound := []any{}
		for _, node := range calls[l.Common()] {
			inbound = append(inbound, e.node(node, history))
		}
		entry["name"], entry["inbound_nodes"] = kerasName(l), inbound
		entries = append(entries, entry)
	}
	var inputs, outputs []any
	for _, t := range n.Inputs {
		inputs = append(inputs, history(t))
	}
	for _, t := range n.Outputs {
		reference := history(t)
		node, _ := t.Source()
		if countsFromOne(seen(node.Layer)) {
			reference[1] = numbers[node] + 1
		}
		outputs = append(outputs, reference)
	}
	config["layers"], config["input_layers"], config["output_layers"] = entries, singleOrList(inputs), singleOrList(outputs)
	return config, nil
}

// singleOrList returns the only item of a list, or else the list.
func singleOrList(list []any) any {
	if len(list) == 1 {
		return list[0]
	}
	return list
}

// arguments returns those of a call as Keras 3 takes them.
func arguments(node *layers.Node) ([]any, map[string]any) {
	args := node.Args
	_, nested := node.Layer.(*layers.Network)
	if nested || args == nil && node.Keywords == nil {
		args = nil
		byKeyword := map[layers.InputIndex]bool{}
		layers.MapArguments(node.Keywords, func(i layers.InputIndex) any { byKeyword[i] = true; return nil })
		for i := range layers.InputIndex(len(node.Inputs)) {
			if !byKeyword[i] {
				args = append(args, i)
			}
		}
		_, separate := node.Layer.(layers.Positional)
		if !separate {
			args = []any{singleOrList(args)}
		}
	}
	return withStatesByKeyword(node, args)
}

func (e *encoder) node(node *layers.Node, history func(layers.Tensor) []any) object {
	tensor := func(i layers.InputIndex) any {
		config := object{"shape": []any{}, "dtype": "float32", "keras_history": history(node.Inputs[i])}
		return object{"class_name": "__keras_tensor__", "config": config}
	}
	args, keywords := arguments(node)
	args, _ = layers.MapArguments(args, tensor).([]any)
	return object{"args": e.operands(node, args), "kwargs": layers.MapArguments(keywords, tensor)}
}
