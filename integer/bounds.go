package integer

import "slices"

// A bound holds every code that one channel of a tensor can take.
type bound struct{ lo, hi int32 }

func (b bound) with(code int32) bound { return bound{min(b.lo, code), max(b.hi, code)} }

// bounds returns a bound for each channel of each tensor. They hold for any input,
// even one that does not keep to its format's range.
func (m *Model) bounds() map[*Tensor][]bound {
	all := map[*Tensor][]bound{}
	for _, l := range m.Layers {
		for _, x := range l.Inputs {
			if all[x] == nil {
				all[x] = anyCodes(x)
			}
		}
		all[l.Output] = l.bounds(all[l.Inputs[0]])
	}
	return all
}

func anyCodes(t *Tensor) []bound {
	lo, hi := t.Type.Limits()
	return slices.Repeat([]bound{{lo, hi}}, t.Channels())
}

// bounds returns those of the layer's output, given those of its first input.
func (l *Layer) bounds(in []bound) []bound {
	x, y := l.Inputs[0], l.Output
	out := anyCodes(y)
	switch op := l.Op.(type) {
	case *Conv:
		return op.bounds(l, in, op.Groups, l.padded())
	case *Dense:
		return op.bounds(l, in, 1, false)
	case *MaxPool:
		return poolBounds(l, op.Window, in)
	case *AveragePool:
		return poolBounds(l, op.Window, in)
	case *Table:
		least, _ := x.Type.Limits()
		for c, b := range in {
			if x.Type == Int8 || b.lo == b.hi {
				codes := op.Codes[b.lo-least : b.hi-least+1]
				out[c] = bound{slices.Min(codes), slices.Max(codes)}
			}
		}
	case *Reshape:
		if len(out)%len(in) == 0 {
			return slices.Repeat(in, len(out)/len(in))
		}
	case *Pad:
		if op.Amounts[len(op.Amounts)-1] == [2]int{} {
			for c, b := range in {
				out[c] = b.with(y.Zero)
			}
		}
	}
	return out
}

// padded reports whether the layer is a convolution that reads padding.
func (l *Layer) padded() bool {
	conv, ok := l.Op.(*Conv)
	return ok && conv.Pad != [2][2]int{}
}

func poolBounds(l *Layer, w Window, in []bound) []bound {
	y := l.Output
	out := anyCodes(y)
	for axis, pad := range w.Pad {
		if pad != [2]int{} && (w.Dilation[axis] > 1 || max(pad[0], pad[1]) >= w.Size[axis]) {
			return out // a window may hold nothing but padding
		}
	}
	for c, b := range in {
		out[c] = bound{min(max(b.lo, y.Min), y.Max), min(max(b.hi, y.Min), y.Max)}
	}
	return out
}

func (w *Weights) bounds(l *Layer, in []bound, groups int, padded bool) []bound {
	x, y, n := l.Inputs[0], l.Output, len(w.Channels)
	depth, filters := len(in)/groups, n/groups
	least, most := slices.Clone(w.Bias), slices.Clone(w.Bias)
	for row := range len(w.Codes) / n {
		for group := range groups {
			b := in[group*depth+row%depth]
			if padded {
				b = b.with(x.Zero)
			}
			lo, hi := int64(b.lo)-int64(x.Zero), int64(b.hi)-int64(x.Zero)
			for c := group * filters; c < (group+1)*filters; c++ {
				code := int64(w.Codes[row*n+c])
				least[c] += min(code*lo, code*hi)
				most[c] += max(code*lo, code*hi)
			}
		}
	}
	out := anyCodes(y)
	for c, channel := range w.Channels {
		// A rescale never falls, unless its product overflows.
		r, factor := channel.Rescale, int64(channel.Factor)
		if float64(factor)*float64(max(-least[c], most[c]))*float64(r.Multiplier) < 1<<62 {
			out[c] = bound{y.Saturate(r.Apply(factor * least[c])), y.Saturate(r.Apply(factor * most[c]))}
		}
	}
	return out
}
