package layers

func init() { register(&TimeDistributed{}) }

// TimeDistributed applies a layer to each step of a sequence.
type TimeDistributed struct {
	Base
	Layer Layer `keras:"layer"`
}

// Emit implements [Layer].
func (l *TimeDistributed) Emit(b *Builder, x *Value) *Value {
	if len(x.Shape) < 2 {
		return b.Errorf("want a sequence, got shape %v", x.Shape)
	}
	if onLastAxis(l.Layer) {
		return b.Call("layer", l.Layer, x)
	}
	var steps []*Value
	for t := 0; t < x.Shape[0] && !b.Failed(); t++ {
		y := b.Call("layer", l.Layer, b.reshape(b.slice(x, 0, t, 1, 1), x.Shape[1:]...))
		steps = append(steps, b.reshape(y, append([]int{1}, y.Shape...)...))
	}
	return b.concat(0, steps)
}

// onLastAxis reports whether a layer treats all axes but the last as a batch.
func onLastAxis(l Layer) bool {
	switch l := l.(type) {
	case *Dense, *Activation, *ReLU, *LeakyReLU, *ELU:
		return true
	case *Dropout:
		return l.NoiseShape == nil
	case *BatchNormalization:
		return l.Axis == 0 || l.Axis == -1
	}
	return false
}
