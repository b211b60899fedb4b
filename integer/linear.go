package integer

// A LinearSum is an [Add] of int8 codes a and b in 32 bits. With v = a×A + b×B + Offset, the
// result is v >> Shift within the output's limits, provided that the bits shifted out are at
// least Doubt. Where they are less, it can be one too large.
type LinearSum struct{ A, B, Offset, Shift, Doubt int32 }

// Linear returns the layer's sum as a [LinearSum], if it has one that seldom is in doubt.
func (op *Add) Linear(l *Layer) (LinearSum, bool) {
	const exceptions = 512 // among the 65,536 pairs
	sum := op.linear(l, exceptions)
	if sum == nil {
		return LinearSum{}, false
	}
	s := LinearSum{A: sum.A, B: sum.B, Offset: sum.Offset, Shift: sum.Shift}
	for _, pair := range sum.OneLess {
		v := int32(pair[0])*s.A + int32(pair[1])*s.B + s.Offset
		s.Doubt = max(s.Doubt, v&(1<<s.Shift-1)+1)
	}
	return s, true
}
