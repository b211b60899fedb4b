package train

import (
	"encoding/json"
	"slices"

	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/graph"
	"github.com/go-qat/qat/internal/plans"
	"github.com/go-qat/qat/internal/shapes"
	"github.com/go-qat/qat/layers"
	"github.com/go-qat/qat/train/data"
	"github.com/go-qat/qat/train/losses"
)

// Ports describes a model's two ends, as data must match them. Channels come first where
// the model moves them from there or to there, as one from ONNX does.
type Ports struct {
	Inputs, Outputs []data.Field
	// Regression is for [data.Options].
	Regression []bool
	// Stateful says that the model keeps state, and so takes [data.Recordings].
	Stateful bool
	// Softmax says that some output is that of a softmax.
	Softmax bool
}

// PortsOf returns those of a model.
func PortsOf(m *layers.Model) Ports { return newPorts(inputsOf(m), outputsOf(m), m.Stateful()) }

// FrozenPorts returns those of a frozen model.
func FrozenPorts(m *integer.Model) Ports {
	var inputs []data.Field
	layoutOps := frozenLayoutOps(m)
	for _, t := range m.Inputs {
		inputs = append(inputs, data.Field{
			Name: t.Name, Shape: t.Shape, ChannelsFirst: layoutOps.movesChannelsFrom(t), SampleRate: m.SampleRate(),
		})
	}
	outputs, _ := frozenOutputs(m)
	return newPorts(inputs, outputs, len(m.States) > 0)
}

func newPorts(inputs []data.Field, outputs []output, stateful bool) Ports {
	p := Ports{Inputs: inputs, Outputs: fieldsOf(outputs), Stateful: stateful}
	p.Softmax = slices.ContainsFunc(outputs, func(out output) bool { return out.activation == "softmax" && !out.cut })
	for _, out := range outputs {
		loss, err := losses.New(out.saved, nil)
		if err != nil && out.activation == "" && out.Size() > 1 { // logits, or measurements
			p.Regression = nil
			break
		}
		p.Regression = append(p.Regression, out.activation == "" && (err != nil || loss.Task == losses.Values))
	}
	return p
}

// An output describes one of a model's outputs.
type output struct {
	data.Field
	activation string // "softmax", "sigmoid" or ""
	// turned says that the channels, though first in the output, are last in its logits.
	turned bool
	// direct says that nothing follows the activation, and cut that the output is its logits instead.
	direct, cut bool
	linear      bool // it is a layer's sums, and so no probability
	saved       layers.Loss
	carried     bool // saved comes from a frozen model, and so does not say if it reads logits
	// pieces, if the output is a concatenation, has the end of each piece within a run of them all.
	pieces []int
	key    string // in the dict that the model returns, if any
}

func fieldsOf(outputs []output) (all []data.Field) {
	for _, out := range outputs {
		all = append(all, out.Field)
	}
	return all
}

func inputsOf(m *layers.Model) []data.Field {
	inputs, layoutOps := fields(m.InputNames(), m.InputShapes()), planLayoutOps(plans.Float(m))
	for i, v := range plans.Float(m).OwnInputs() {
		inputs[i].ChannelsFirst, inputs[i].SampleRate = layoutOps.movesChannelsFrom(v), m.SampleRate()
	}
	return inputs
}

func outputsOf(m *layers.Model) []output {
	outputs, _ := planOutputs(plans.Float(m))
	for i, name := range m.OutputNames() {
		outputs[i].Name = name
		if i < len(m.Compiled.Losses) {
			outputs[i].saved = m.Compiled.Losses[i]
		}
		if i < len(m.Compiled.OutputKeys) {
			outputs[i].key = m.Compiled.OutputKeys[i]
		}
	}
	return outputs
}

// planOutputs returns a plan's outputs, and what goes into the activation of each.
// That is the output itself if it has none.
func planOutputs(plan *graph.Plan) (outputs []output, logits []*graph.Value) {
	layoutOps := planLayoutOps(plan)
	for _, v := range plan.Outputs {
		out, last := describeOutput(layoutOps, v, v.Shape)
		activation, before := plan.Activation(last)
		b := plan.Producer(last)
		if b != nil {
			out.pieces = piecesOf(b)
			out.linear = b.Op.Role() == graph.Weighted && !(b.Clamp.Min >= 0 && b.Clamp.Max <= 1)
		}
		if !out.setActivation(activation, last.Shape) {
			before = v
		}
		outputs, logits = append(outputs, out), append(logits, before)
	}
	return outputs, logits
}

// piecesOf returns the [output.pieces] of a block's result.
func piecesOf(b *graph.Block) (ends []int) {
	concat, ok := b.Op.(graph.Concat)
	if !ok {
		return nil
	}
	end := 0
	for _, v := range b.In {
		end += shapes.Size(v.Shape[concat.Axis:])
		ends = append(ends, end)
	}
	return ends
}

// frozenOutputs is planOutputs for a frozen model.
func frozenOutputs(m *integer.Model) (outputs []output, logits []*integer.Tensor) {
	layoutOps := frozenLayoutOps(m)
	var saved []layers.Loss
	if json.Unmarshal([]byte(m.Losses), &saved) != nil {
		saved = nil
	}
	for i, t := range m.Outputs {
		out, last := describeOutput(layoutOps, t, t.Shape)
		if len(saved) == len(m.Outputs) {
			out.saved, out.carried = saved[i], true
		}
		activation, before := m.Activation(last)
		out.Name = t.Name
		if !out.setActivation(activation, last.Shape) {
			before = t
		}
		outputs, logits = append(outputs, out), append(logits, before)
	}
	return outputs, logits
}

// describeOutput returns the output t, and the tensor of which it is a mere rearrangement.
func describeOutput[T comparable](all layoutOps[T], t T, shape []int) (out output, last T) {
	out.Shape, out.direct, last = shape, true, t
	rearranged := true
	for h := all.into(t); h != nil; h = all.into(h.from) {
		turns := !out.ChannelsFirst && h.putsChannelsFirst() && h.out[0] == shape[0] && len(shape) > 1
		if h.order != nil && !turns {
			break
		}
		out.ChannelsFirst = out.ChannelsFirst || turns
		rearranged = rearranged && !h.pointwise
		if rearranged {
			last, out.direct, out.turned = h.from, false, out.ChannelsFirst
		}
	}
	return out, last
}

// setActivation notes the activation behind the output, whose result has that shape, and
// reports whether there is one. A softmax counts only if its classes are the output's.
func (out *output) setActivation(name string, shape []int) bool {
	classes := out.Shape[len(out.Shape)-1]
	if out.turned {
		classes = out.Shape[0]
	}
	if name == "" || name == "softmax" && classes != shape[len(shape)-1] {
		out.turned = false
		return false
	}
	out.activation = name
	return true
}
