package integer

import (
	"fmt"
	"slices"
)

// A Builder appends layers to a model. It checks nothing: call [Model.Validate] at the end.
type Builder struct {
	Model *Model
	// Numbered puts a layer's position after the name of its output, as in "conv:3".
	Numbered bool
}

// Add appends a layer and returns its output, which takes the layer's name if it has none.
func (b Builder) Add(name string, op Op, out *Tensor, in ...*Tensor) *Tensor {
	if out.Name == "" {
		out.Name = name
		if b.Numbered {
			out.Name = fmt.Sprint(name, ":", len(b.Model.Layers))
		}
	}
	b.Model.Layers = append(b.Model.Layers, &Layer{Name: name, Op: op, Inputs: in, Output: out})
	return out
}

// Reshape returns x in the given shape. It adds a layer only if the shape changes.
func (b Builder) Reshape(name string, x *Tensor, shape []int) *Tensor {
	if slices.Equal(x.Shape, shape) {
		return x
	}
	return b.Add(name, &Reshape{}, x.Like(shape), x)
}

// Output makes t the model's next output, under the given name.
// A tensor that is already an input or an output keeps its name, and is copied.
func (b Builder) Output(name string, t *Tensor) {
	if slices.Contains(b.Model.Inputs, t) || slices.Contains(b.Model.Outputs, t) {
		t = b.Add(name, &Reshape{}, t.Like(t.Shape), t)
	}
	t.Name = name
	b.Model.Outputs = append(b.Model.Outputs, t)
}

// DropUnused removes the layers that no output or state needs.
func (b Builder) DropUnused() {
	m, needed := b.Model, map[*Tensor]bool{}
	_, next := m.stateTensors()
	for _, t := range slices.Concat(m.Outputs, next) {
		needed[t] = true
	}
	for _, l := range slices.Backward(m.Layers) {
		for _, t := range l.Inputs {
			needed[t] = needed[t] || needed[l.Output]
		}
	}
	m.Layers = slices.DeleteFunc(m.Layers, func(l *Layer) bool { return !needed[l.Output] })
}

// Like returns a nameless tensor of the given shape, with the type and format of t.
// Scales for each channel are repeated to fill the new last axis.
func (t *Tensor) Like(shape []int) *Tensor {
	like := &Tensor{Shape: shape, Type: t.Type, Format: t.Format}
	if t.Scales != nil {
		like.Scales = make([]float32, like.Channels())
		for c := range like.Scales {
			like.Scales[c] = t.Channel(c).Scale
		}
	}
	return like
}

// NewTable returns the table of f at every code of the type in, which is Int8 or Int16.
func NewTable(function string, in Type, f func(code int32) int32) *Table {
	lo, hi := in.Limits()
	table := &Table{Function: function, Codes: make([]int32, hi-lo+1)}
	for i := range table.Codes {
		table.Codes[i] = f(lo + int32(i))
	}
	return table
}
