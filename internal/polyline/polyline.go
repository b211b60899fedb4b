package polyline

import "slices"

const (
	// BlockBits is the logarithm of a block's length, and Blocks their number.
	BlockBits = 8
	Blocks    = 1 << (16 - BlockBits)
	// MaxKnots is the most that a file stores as a polyline.
	MaxKnots = 4096

	blockLength = 1 << BlockBits
)

// A Polyline is a function that is linear between knots, and rounded with halves up.
type Polyline struct {
	// Shifts has the logarithm of the segments' length in each block, from the least code up.
	Shifts [Blocks]int
	// Knots has the value at the start of each segment, and then at the end of the last.
	Knots []int32
}

// Fit returns the polyline with the longest segments that is within a tolerance of a table,
// which has a value for each int16 from the least up.
func Fit(table []int32, tolerance int32) *Polyline {
	p := new(Polyline)
	table = append(slices.Clip(table), table[len(table)-1])
	for i := range p.Shifts {
		block, shift := table[i*blockLength:][:blockLength+1], BlockBits
		for !follows(block, shift, tolerance) {
			shift--
		}
		p.Shifts[i] = shift
		for at := 0; at < blockLength; at += 1 << shift {
			p.Knots = append(p.Knots, block[at])
		}
	}
	p.Knots = append(p.Knots, table[len(table)-1])
	return p
}

// follows reports whether segments of length 2^shift stay within a tolerance of a block.
func follows(block []int32, shift int, tolerance int32) bool {
	for at, want := range block[:blockLength] {
		start := at >> shift << shift
		miss := interpolate(block[start], block[start+1<<shift], at-start, shift) - want
		if max(miss, -miss) > tolerance {
			return false
		}
	}
	return true
}

func interpolate(base, next int32, distance, shift int) int32 {
	return base + ((next-base)*int32(distance)+1<<shift>>1)>>shift
}

// Starts returns the index of each block's first knot, and then that of the last knot.
func (p *Polyline) Starts() (starts [Blocks + 1]int) {
	for i, shift := range p.Shifts {
		starts[i+1] = starts[i] + blockLength>>shift
	}
	return starts
}

// Table returns the value at each int16, from the least up.
func (p *Polyline) Table() []int32 {
	table, knots := make([]int32, 0, Blocks*blockLength), p.Knots
	for _, shift := range p.Shifts {
		for range blockLength >> shift {
			for distance := range 1 << shift {
				table = append(table, interpolate(knots[0], knots[1], distance, shift))
			}
			knots = knots[1:]
		}
	}
	return table
}

// Of returns the polyline that equals a table, or nil if the table is of bytes or needs too many knots.
func Of(table []int32) *Polyline {
	if len(table) != Blocks*blockLength {
		return nil
	}
	p := Fit(table, 0)
	if len(p.Knots) > MaxKnots {
		return nil
	}
	return p
}
