package kernel

// A CodeSum adds codes as (x×A + y×B + Offset) >> Shift, saturated to Limits.
// The sum must fit in 32 bits.
type CodeSum struct {
	A, B, Offset, Shift int32
	Limits              [2]int32
}

// Apply sets dst to the sums of x and y.
func (c *CodeSum) Apply(dst, x, y []int8) {
	n := vectors(len(dst), 16)
	if n > 0 {
		active.addCodes(at(dst, n), at(x, n), at(y, n), at(c.Limits[:], 2), n, 0, uint32(c.A), uint32(c.B), uint32(c.Offset), uint32(c.Shift))
	}
	for i := n; i < len(dst); i++ {
		dst[i] = int8(min(max((int32(x[i])*c.A+int32(y[i])*c.B+c.Offset)>>c.Shift, c.Limits[0]), c.Limits[1]))
	}
}

// MaxCodes raises each element of dst to that of x.
func MaxCodes(dst, x []int8) {
	n := vectors(len(dst), 16)
	if n > 0 {
		active.maxCodes(at(dst, n), at(x, n), nil, nil, n, 0, 0, 0, 0, 0)
	}
	for i := n; i < len(dst); i++ {
		dst[i] = max(dst[i], x[i])
	}
}
