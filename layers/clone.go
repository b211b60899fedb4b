package layers

import (
	"maps"
	"reflect"
	"slices"

	"github.com/go-qat/qat/internal/memory"
)

// Clone returns a copy that shares no weight, layer or quantizer with m. It
// fails only if a layer's settings have been spoiled since m was built.
func (m *Model) Clone() (*Model, error) {
	clone, err := m.rebuild(m.quantization != nil)
	if err != nil {
		return nil, err
	}
	clone.History, clone.Attachment = maps.Clone(m.History), m.Attachment
	if m.quantization == nil {
		return clone, nil
	}
	if err := clone.quantize(*m.quantization); err != nil {
		return nil, err
	}
	return clone, clone.SetQuantizerState(m.QuantizerState())
}

func (m *Model) rebuild(quantizing bool) (*Model, error) {
	if err := memory.Check("copying the model", m.plans.Float.KernelBytes()); err != nil {
		return nil, err
	}
	clone, err := newModel(m.cloneNetwork(), m.built.options, quantizing)
	if err != nil {
		return nil, err
	}
	clone.Compiled, clone.InputScaling = m.Compiled.clone(), m.InputScaling
	clone.Classes = slices.Clone(m.Classes)
	return clone, nil
}

func (m *Model) cloneNetwork() *Network {
	return cloner{map[*Base]Layer{}, map[*Node]*Node{}}.layer(m.network).(*Network)
}

// A cloner copies each layer and node once, so that what was shared stays so.
type cloner struct {
	layers map[*Base]Layer
	nodes  map[*Node]*Node
}

func (c cloner) layer(l Layer) Layer {
	l = unwrap(l)
	if clone, ok := c.layers[l.Common()]; ok {
		return clone
	}
	v := reflect.New(reflect.TypeOf(l).Elem())
	v.Elem().Set(reflect.ValueOf(l).Elem())
	clone := v.Interface().(Layer)
	c.layers[l.Common()] = clone

	base := clone.Common()
	base.variables, base.parts = base.Variables(), base.Parts()
	for i, v := range base.variables {
		base.variables[i] = v.clone()
	}
	for i, p := range base.parts {
		base.parts[i].Layer = c.layer(p.Layer)
	}
	for f, field := range v.Elem().Fields() {
		if f.IsExported() && !f.Anonymous {
			c.detach(field)
		}
	}
	if input, ok := clone.(*InputLayer); ok {
		input.node = Node{Layer: input}
	}
	return clone
}

// detach replaces what a field refers to by a copy.
func (c cloner) detach(field reflect.Value) {
	if field.IsZero() {
		return
	}
	switch item := field.Interface().(type) {
	case Layer:
		field.Set(reflect.ValueOf(c.layer(item)))
	case Tensor:
		field.Set(reflect.ValueOf(c.tensor(item)))
	default:
		if field.Kind() == reflect.Slice {
			field.Set(reflect.AppendSlice(reflect.MakeSlice(field.Type(), 0, field.Len()), field))
			for i := range field.Len() {
				c.detach(field.Index(i))
			}
		}
	}
}

func (c cloner) tensor(t Tensor) Tensor {
	node, index := t.Source()
	if input, ok := node.Layer.(*InputLayer); ok {
		return c.layer(input).(*InputLayer)
	}
	if c.nodes[node] == nil {
		clone := &Node{Layer: c.layer(node.Layer), Args: node.Args, Keywords: node.Keywords}
		for _, input := range node.Inputs {
			clone.Inputs = append(clone.Inputs, c.tensor(input))
		}
		c.nodes[node] = clone
	}
	return c.nodes[node].Output(index)
}
