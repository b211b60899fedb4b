package kernel

// A CodeSum adds codes as (x×A + y×B + Offset) >> Shift, saturated to Limits.
// The sum must fit in 32 bits, and as a [CodeOp] each factor in 23.
type CodeSum struct {
	A, B, Offset, Shift int32
	Limits              [2]int32
	// OneLess lists the pairs whose result is one less than that.
	OneLess [][2]int8
}

// Apply sets dst to the sums of x and y, leaving OneLess aside.
func (c *CodeSum) Apply(dst, x, y []int8) {
	n := vectors(len(dst), 16)
	if n > 0 {
		active.addCodes(at(dst, n), at(x, n), at(y, n), at(c.Limits[:], 2), n, 0, uint32(c.A), uint32(c.B), uint32(c.Offset), uint32(c.Shift))
	}
	for i := n; i < len(dst); i++ {
		dst[i] = int8(min(max((int32(x[i])*c.A+int32(y[i])*c.B+c.Offset)>>c.Shift, c.Limits[0]), c.Limits[1]))
	}
}
