package integer

import (
	"reflect"
	"slices"
)

// An unrolling is a Concat of the same layers on each position of a source, as TimeDistributed makes it.
type unrolling struct {
	made   map[*Tensor]*Layer
	source *Tensor
	axis   int // of the source
	alike  map[[2]*Tensor]bool
}

// unrolling returns what a layer joins, or nil if it is no such Concat.
func (s *streamer) unrolling(l *Layer) *unrolling {
	join, ok := l.Op.(*Concat)
	if !ok || len(l.Inputs) < 2 || l.Output.Shape[join.Axis] != len(l.Inputs) {
		return nil
	}
	u := &unrolling{made: s.made}
	for position := 1; position < len(l.Inputs); position++ {
		u.alike = map[[2]*Tensor]bool{}
		if !u.repeats(l.Inputs[position], l.Inputs[0], position) {
			return nil
		}
	}
	if u.source == nil || u.source.Shape[u.axis] != len(l.Inputs) {
		return nil
	}
	return u
}

// repeats reports whether t is made of a position of the source as first is of position 0.
func (u *unrolling) repeats(t, first *Tensor, position int) bool {
	if u.alike[[2]*Tensor{t, first}] {
		return true
	}
	renamed := *t
	renamed.Name = first.Name
	l, model := u.made[t], u.made[first]
	switch {
	case !reflect.DeepEqual(&renamed, first):
		return false
	case l == nil || model == nil:
		return t.Constant != nil
	case len(l.Inputs) != len(model.Inputs):
		return false
	}
	if take, ok := l.Op.(*Take); ok && l.Inputs[0] == model.Inputs[0] && slices.Equal(take.Indices, []int{position}) {
		if u.source == nil {
			u.source, u.axis = l.Inputs[0], take.Axis
		}
		return take.Axis == u.axis && u.begins(model)
	}
	repeats := func(t, first *Tensor) bool { return u.repeats(t, first, position) }
	same := reflect.DeepEqual(l.Op, model.Op) && slices.EqualFunc(l.Inputs, model.Inputs, repeats)
	u.alike[[2]*Tensor{t, first}] = same
	return same
}

// begins reports whether a layer takes position 0 of the source.
func (u *unrolling) begins(l *Layer) bool {
	return l.Inputs[0] == u.source && reflect.DeepEqual(l.Op, &Take{Axis: u.axis, Indices: []int{0}})
}

// unrolled adds the layers of an unrolling once for each row that a call has of its source x.
func (s *streamer) unrolled(l *Layer, u *unrolling, x *signal) {
	var parts []*Tensor
	for row := range x.rows() {
		copies := map[*Tensor]*Tensor{}
		var copyOf func(t *Tensor) *Tensor
		copyOf = func(t *Tensor) *Tensor {
			switch model := u.made[t]; {
			case model == nil:
				return t
			case copies[t] != nil:
			case u.begins(model):
				copies[t] = s.take(x.chunk, x.axis, []int{row})
			default:
				var inputs []*Tensor
				for _, in := range model.Inputs {
					inputs = append(inputs, copyOf(in))
				}
				copies[t] = s.Add(model.Name, model.Op, t.clone(), inputs...)
			}
			return copies[t]
		}
		parts = append(parts, copyOf(l.Inputs[0]))
	}
	y := *x
	y.whole, y.axis, y.chunk = l.Output, l.Op.(*Concat).Axis, parts[0]
	if len(parts) > 1 {
		y.chunk = s.Add(l.Name, l.Op, l.Output.resized(y.axis, len(parts)), parts...)
	}
	s.signals[l.Output] = &y
}
