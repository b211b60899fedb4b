package layers

import (
	"encoding/json"
	"reflect"
	"slices"

	"github.com/go-qat/qat/internal/graph"
)

func init() { register(&Bidirectional{}) }

// Bidirectional runs a [SimpleRNN], an [LSTM] or a [GRU] both ways. Its initial
// states, and those that it returns, are the forward layer's and then the
// backward one's.
type Bidirectional struct {
	Base
	Layer Layer `keras:"layer"`
	// BackwardLayer is by default like Layer, with weights of its own.
	BackwardLayer Layer `keras:"backward_layer"`
	// MergeMode is "concat", the default, "sum", "ave", "mul", or "none" for two results.
	MergeMode MergeMode `keras:"merge_mode,default=concat"`
}

// A MergeMode says how a [Bidirectional] layer joins its two results.
type MergeMode string

// MarshalJSON implements [json.Marshaler]. Keras spells "none" as null.
func (m MergeMode) MarshalJSON() ([]byte, error) {
	if m == "none" {
		return []byte("null"), nil
	}
	return json.Marshal(string(m))
}

// Emit implements [Layer].
func (l *Bidirectional) Emit(b *Builder, x *Value) *Value {
	b.Argument(-1, "initial_state")
	forward, ok := l.Layer.(recurrent)
	if ok && l.BackwardLayer == nil {
		l.BackwardLayer = opposite(forward)
	}
	backward, both := l.BackwardLayer.(recurrent)
	if !ok || !both {
		return b.Errorf("want a SimpleRNN, an LSTM or a GRU for each direction")
	}
	f, r := forward.recurrence(), backward.recurrence()
	if f.GoBackwards == r.GoBackwards || f.ReturnSequences != r.ReturnSequences || f.ReturnState != r.ReturnState {
		return b.Errorf("want layers that go opposite ways and return the same")
	}
	f.ZeroOutputForMask, r.ZeroOutputForMask = f.ReturnSequences, f.ReturnSequences

	b.stepMask() // only to record whether the two layers read the mask
	states := b.Inputs()[1:]
	run := func(attribute string, l Layer, states []*Value) []*Value {
		return b.part(attribute, &Node{Layer: l}, append([]*Value{x}, states...))
	}
	there := run("forward_layer", forward, states[:len(states)/2])
	back := run("backward_layer", backward, states[len(states)/2:])
	if b.Failed() {
		return x
	}
	ends := []*Value{there[0], back[0]}
	if f.ReturnSequences {
		ends[1] = b.reverse(ends[1])
	}
	merges := map[MergeMode]graph.Op{"sum": graph.Add{}, "ave": graph.Add{Average: true}, "mul": graph.Mul{}}
	switch op := merges[l.MergeMode]; {
	case op != nil:
		ends = []*Value{b.apply(op, ends...)}
	case l.MergeMode == "concat":
		ends = []*Value{b.concat(len(ends[0].Shape)-1, ends)}
	case l.MergeMode != "none":
		return b.Errorf(`want the merge_mode "concat", "sum", "ave", "mul" or none, got %q`, l.MergeMode)
	}
	for i, y := range ends {
		ends[i] = b.masked(y, b.masks[there[0]])
	}
	return b.Outputs(slices.Concat(ends, there[1:], back[1:])...)
}

// opposite returns a layer with the same settings that goes the other way.
func opposite(l recurrent) Layer {
	v := reflect.New(reflect.TypeOf(l).Elem())
	v.Elem().Set(reflect.ValueOf(l).Elem())
	other := v.Interface().(recurrent)
	*other.Common() = Base{Frozen: l.Common().Frozen}
	name := l.Common().Name
	if name != "" {
		other.Common().Name = "backward_" + name
	}
	other.recurrence().GoBackwards = !l.recurrence().GoBackwards
	return other
}
