package keras

import (
	"errors"
	"fmt"
	"slices"

	"github.com/go-qat/qat/internal/kerasfile"
	"github.com/go-qat/qat/layers"
)

// A call is a node whose inputs are not yet resolved.
type call struct {
	*layers.Node
	references []kerasfile.Reference
	keywords   object // which Keras 2 attaches to the tensors
}

// collect copies an argument, replacing each tensor by its index among the inputs.
func (c *call) collect(value any) any {
	if list, ok := value.([]any); ok && len(list) >= 3 && list[0] == "_CONSTANT_VALUE" {
		keywords := kerasfile.AsObject(list[len(list)-1])
		if keywords != nil {
			c.keywords = keywords
		}
		return list[2]
	}
	if r, keywords, ok := kerasfile.AsReference(value); ok {
		if keywords != nil {
			c.keywords = keywords
		}
		c.references = append(c.references, r)
		return layers.InputIndex(len(c.references) - 1)
	}
	switch value := value.(type) {
	case []any:
		list := make([]any, len(value))
		for i, item := range value {
			list[i] = c.collect(item)
		}
		return list
	case map[string]any:
		table := map[string]any{}
		for _, key := range sortedKeys(value) {
			table[key] = c.collect(value[key])
		}
		return table
	}
	return value
}

func (d *decoder) call(l layers.Layer, inbound any) *call {
	c := &call{Node: &layers.Node{Layer: l}}
	node := kerasfile.AsObject(inbound)
	if node["args"] != nil {
		c.Args, _ = c.collect(node["args"]).([]any)
		c.keywords = node.Object("kwargs")
		if !d.ours && !d.since(16) {
			delete(c.keywords, "training") // Keras 3 recorded the default, and overrode it in fit
		}
	} else {
		first := c.collect(inbound)
		list, _ := first.([]any)
		if len(list) == 1 && len(c.references) == 1 {
			first = list[0]
		}
		c.Args = []any{first}
	}
	c.Keywords = kerasfile.AsObject(c.collect(map[string]any(c.keywords)))
	return c
}

func (d *decoder) functional(config object) (*layers.Network, error) {
	entries := withoutBatchSizes(config.List("layers"))
	all, err := d.layers(entries)
	if err != nil {
		return nil, err
	}
	inputs, outputs := &call{Node: new(layers.Node)}, &call{Node: new(layers.Node)}
	inputs.collect(config["input_layers"])
	outputs.collect(config["output_layers"])

	calls := []*call{inputs, outputs}
	nodes := map[string][]*layers.Node{}
	for i, l := range all {
		name := l.Common().Name
		_, twice := nodes[name]
		if twice {
			return nil, fmt.Errorf("two layers are named %q", name)
		}
		nodes[name] = nil
		if input, ok := l.(*layers.InputLayer); ok {
			node, _ := input.Source()
			nodes[name] = []*layers.Node{node}
			continue
		}
		for _, inbound := range kerasfile.AsObject(entries[i]).List("inbound_nodes") {
			c := d.call(l, inbound)
			if t, ok := d.translations[l]; ok {
				if err := t.apply(c.Node); err != nil {
					return nil, err
				}
			}
			d.openBatch(l)
			last, _ := layers.Chain(c.Node, d.followers[l]...).Source()
			calls, nodes[name] = append(calls, c), append(nodes[name], last)
		}
	}
	for i, r := range outputs.references {
		candidates := nodes[r.Layer]
		if !d.keras2 && len(candidates) > 0 && countsFromOne(candidates[0].Layer) {
			outputs.references[i].Node = max(r.Node-1, 0)
		}
	}
	if err := resolve(calls, nodes); err != nil {
		return nil, err
	}
	for _, c := range calls {
		transposeOperands(c)
	}
	n := &layers.Network{Outputs: outputs.Inputs, Layers: d.withFollowers(all)}
	for _, t := range inputs.Inputs {
		node, _ := t.Source()
		input, ok := node.Layer.(*layers.InputLayer)
		if !ok {
			return nil, errors.New("an input of the model is not an InputLayer")
		}
		n.Inputs = append(n.Inputs, input)
	}
	return n, nil
}

// countsFromOne reports whether Keras 3 numbers a layer's calls from 1 among a
// model's outputs, though from 0 elsewhere.
func countsFromOne(l layers.Layer) bool { return layers.Class(l) == "Functional" }

// resolve gives each call its inputs. Where a layer's calls start counting
// depends on its class and on the version of Keras, but each call is used, so
// the order of the numbers is enough.
func resolve(calls []*call, nodes map[string][]*layers.Node) error {
	used := map[string][]int{}
	for _, c := range calls {
		for _, r := range c.references {
			used[r.Layer] = append(used[r.Layer], r.Node)
		}
	}
	for name, numbers := range used {
		slices.Sort(numbers)
		used[name] = slices.Compact(numbers)
	}
	for _, c := range calls {
		for _, r := range c.references {
			candidates, i := nodes[r.Layer], r.Node
			if len(candidates) == 1 {
				i = 0
			} else if len(used[r.Layer]) == len(candidates) {
				i, _ = slices.BinarySearch(used[r.Layer], r.Node)
			}
			if i < 0 || i >= len(candidates) {
				return fmt.Errorf("the config refers to call %d of layer %q, which has %d",
					r.Node, r.Layer, len(candidates))
			}
			c.Inputs = append(c.Inputs, candidates[i].Output(r.Result))
		}
	}
	return nil
}
