package tflite

import (
	"slices"

	"github.com/go-qat/qat/convert/tflite/internal/dataflow"
	"github.com/go-qat/qat/convert/tflite/internal/schema"
	"github.com/go-qat/qat/integer"
)

// codesOf returns v, or what a float32 v is first quantized to.
func (r *reader) codesOf(v *dataflow.Value, g *dataflow.Graph) *dataflow.Value {
	if r.spend(len(g.Nodes)) && v.Type == schema.Float32 {
		i := slices.IndexFunc(g.Nodes, func(n *dataflow.Node) bool { return n.Op == schema.Quantize && n.Input(0) == v })
		if i >= 0 {
			return g.Nodes[i].Outputs[0]
		}
	}
	return v
}

// openState adds a state, which lacks its Output until [reader.closeState].
func (r *reader) openState(s dataflow.State, g *dataflow.Graph) {
	t := r.describe(r.codesOf(s.Input, g))
	t.Name, r.tensors[s.Input] = s.Name, t
	state := integer.State{Input: t}
	switch {
	case !r.spend(8*t.Size()) || s.Initial == nil:
	case s.Initial.Type == schema.Float32:
		for _, value := range schema.Numbers[float32](s.Initial.Data) {
			state.Initial = append(state.Initial, t.Quantize(value))
		}
	case s.Initial.Type == schema.Uint8:
		r.fail("variable %q: want int8, int16 or int32, got uint8", s.Name)
	default:
		state.Initial = convert[int32](s.Initial.Integers())
	}
	r.Model.States = append(r.Model.States, state)
}

// closeState gives a state the codes that its variable is assigned, as its next read takes them.
func (r *reader) closeState(state *integer.State, s dataflow.State) {
	r.name = s.Name + "_next"
	read := s.Input
	if read.Type == schema.Float32 {
		read = s.Output // which quantizeVariables has made like the codes of that read
	}
	state.Output = r.layer(&integer.Reshape{}, state.Input.Like(state.Input.Shape), r.aligned(s.Output, read))
}
