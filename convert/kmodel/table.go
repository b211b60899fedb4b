package kmodel

import "slices"

// poolFirst moves a max pool ahead of a rising table that it alone reads, so that
// the KPU may take the pool and the table has less to do.
func (g *graph) poolFirst() {
	uses := g.uses()
	g.rewrite(func(n *node) []*node {
		pool, isPool := n.Layer.(*QuantizedMaxPool)
		table, isTable := producedBy[*Requantize](n.in[0])
		if !isPool || !isTable || uses[n.in[0]] > 1 || !slices.IsSorted(table.Table[:]) {
			return nil
		}
		lookup := n.in[0].producer
		first := newNode(n.source, pool, lookup.in[0])
		second := newNode(lookup.source, &Requantize{elementwise(uint32(pool.To.size())), table.Table}, first.result())
		uses[second.result()] = uses[n.result()]
		return []*node{first, second}
	})
}

// tableInKPU makes a table that follows a convolution the activation of one more
// pass, if its segments can give every entry. The image then stays in the KPU.
func tableInKPU(n *node) []*node {
	table, isTable := n.Layer.(*Requantize)
	before, isConv := producedBy[*Conv](n.in[0])
	if !isTable || !isConv || int(table.Count) != before.To.size() || 2*before.To.inKPU() > kpuBytes {
		return nil
	}
	activation, ok := fitSegments(table.Table[:])
	if !ok {
		return nil
	}
	image, channels := before.To, int(before.To.Channels)
	upload := newNode(n.source, &Upload{Shape: image}, n.in[0])
	return []*node{upload, newNode(n.source, &Conv{
		Flags: toMain, From: image, To: image, Depthwise: true, Side: 3, PerInput: times(-128),
		Weights: slices.Repeat([]uint16{128, 128, 128, 128, 129, 128, 128, 128, 128}, channels),
		Norms:   slices.Repeat([]Linear{{Multiplier: codeWidth}}, channels), Activation: activation,
	}, upload.result())}
}

// A table's pass spreads its codes this far apart, so that a segment can start
// between two. The shift allows slopes below 4.
const (
	codeWidth    = 64
	segmentShift = 19
	maxSlope     = 1<<15 - 1
)

// fitSegments returns an activation that gives the table's entries, if it finds one.
func fitSegments(table []uint8) (activation [16]Segment, ok bool) {
	// A segment with a small slope can begin only where its line passes a whole number. So it may pay to
	// begin it a few codes before the previous one has to end.
	const overlap = 32
	var fitted []Segment
	for begun, done := -1, 0; done < len(table); {
		if len(fitted) == len(activation)-1 {
			return activation, false
		}
		var best Segment
		for code, earliest := done, max(done-overlap, begun+1); code >= earliest && done < len(table); code-- {
			s, length := longestSegment(table[code:])
			if code+length > done {
				s.Start += int64(code) * codeWidth
				best, begun, done = s, code, code+length
			}
		}
		fitted = append(fitted, best)
	}
	return segments(0, fitted...), true
}

// longestSegment returns the segment that gives the most entries from the first,
// which lies at 0. None of them is a tie, so any rule of rounding will do.
func longestSegment(entries []uint8) (best Segment, length int) {
	const half = 1 << (segmentShift - 1)
	for lead := int64(1); lead < codeWidth; lead++ {
		for add := int64(entries[0]); add >= max(int64(entries[0])-4, 0); add-- {
			least, most := int64(0), int64(maxSlope)
			for i, entry := range entries {
				x, y := lead+int64(i)*codeWidth, (int64(entry)-add)<<segmentShift
				if y > 0 {
					least = max(least, (y-half)/x+1)
				}
				most = min(most, (y+half-1)/x)
				if y < 0 || least > most {
					break
				}
				if i >= length {
					best, length = Segment{-lead, Linear{least, segmentShift, add}}, i+1
				}
			}
		}
	}
	return best, length
}
