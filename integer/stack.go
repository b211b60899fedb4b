package integer

import "slices"

// stackHeight is enough rows for a product not to wait for its weights.
const stackHeight = 8

// stacked returns a model whose one sample is stackHeight of m's, so that its
// dense layers fetch their weights once for them all. It returns nil if none
// would gain, or if a layer cannot take another leading axis.
func (m *Model) stacked() *Model {
	twins := map[*Tensor]*Tensor{}
	stack := func(tensors ...*Tensor) (all []*Tensor) {
		for _, t := range tensors {
			if twins[t] == nil {
				twin := *t
				twins[t], twin.Shape = &twin, slices.Concat([]int{stackHeight}, t.Shape)
				if t.Constant != nil {
					twin.Constant = slices.Repeat(t.Constant, stackHeight)
				}
			}
			all = append(all, twins[t])
		}
		return all
	}
	s, gains := &Model{Target: m.Target, Inputs: stack(m.Inputs...), Outputs: stack(m.Outputs...)}, false
	for _, l := range m.Layers {
		twin := &Layer{Name: l.Name, Op: l.Op, Inputs: stack(l.Inputs...), Output: stack(l.Output)[0]}
		switch op := l.Op.(type) {
		case *Dense:
			gains = gains || l.Output.Size() == l.Output.Channels()
		case *Concat:
			twin.Op = &Concat{Axis: op.Axis + 1}
		case *Add, *Mul, *Extremum, *Table, *Requantize, *Softmax, *Lookup, *Reshape:
		default:
			return nil
		}
		s.Layers = append(s.Layers, twin)
	}
	if !gains {
		return nil
	}
	return s
}
