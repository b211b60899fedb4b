package kernel

// A Requantizer turns 32-bit sums into int8 codes. With the rows of its table
// named as below, a sum s becomes
//
//	x = s × Pre, which must fit in 32 bits
//	y = (x × Multiplier + Carry) >> 32
//	(y + Half − (uint32(x) >> Sign)) >> Shift + Zero, saturated to Min and Max.
//
// A Sign of 31 rounds negative halves down, and one of 32 rounds them up.
type Requantizer struct {
	Table[int32]
	Carry          uint32
	Zero, Min, Max int32
	// Lean promises that each Pre is 1 and each Sign 32.
	Lean bool
}

// The rows of a [Requantizer].
const (
	Pre = iota
	Multiplier
	Half
	Sign
	Shift
	RequantizerRows
)

// packOrder undoes the interleaving of vector packs, by the number of lanes.
var packOrder = [...][]int32{4: {0, 1, 2, 3}, 8: {0, 4, 1, 5, 2, 6, 3, 7}, 16: {0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15}}

// Apply sets dst to the codes of the sums, which need Slack.
func (r *Requantizer) Apply(dst []int8, sums []int32, s *Scratch) {
	if active.lanes == 0 {
		r.plain(dst, sums)
		return
	}
	sweep := active.requantize
	if r.Lean {
		sweep = active.requantizeLean
	}
	run := func(dst []int8, from int) {
		sweep(at(dst, len(dst)), at(sums[from:cap(sums)], len(dst)), at(r.data[from%r.period:], len(r.data)-r.period), at(packOrder[active.lanes], 1),
			len(dst), r.period, r.Carry, uint32(uint8(r.Min))*0x01010101, uint32(uint8(r.Max))*0x01010101, uint32(uint16(r.Zero))*0x00010001)
	}
	n := vectors(len(dst), 64)
	if n > 0 {
		run(dst[:n], 0)
	}
	if n < len(dst) {
		run(s.tail[:], n)
		copy(dst[n:], s.tail[:])
	}
}

func (r *Requantizer) plain(dst []int8, sums []int32) {
	for i, j := 0, 0; i < len(dst); i, j = i+1, r.next(j) {
		t := r.data[j:]
		x := sums[i] * t[Pre*r.period]
		y := int32((int64(x)*int64(t[Multiplier*r.period]) + int64(r.Carry)) >> 32)
		y = (y + t[Half*r.period] - int32(uint32(x)>>t[Sign*r.period])) >> t[Shift*r.period]
		dst[i] = int8(min(max(y+r.Zero, r.Min), r.Max))
	}
}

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
