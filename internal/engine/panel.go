package engine

import (
	"slices"

	"github.com/go-qat/qat/internal/parallel"
)

// A term is the weights by which some columns of a product, from the first,
// multiply the input at an offset.
type term[W int8 | int16] struct {
	offset, first int
	weights       []W
}

// A panel is so many vectors of a product's columns, from the first.
type panel struct {
	first, vectors int
	rows           int // about how many it is multiplied by

	tiles        []tile // that the weights are packed for
	paired       bool
	words        int // at each offset of the depth
	constants    []byte
	header, size int // in bytes, for each matrix
	depth        []int32
}

// loneRowVectors is the width of the widest product of one row.
const loneRowVectors = 8

// panels deals out the columns of a product with so many rows. Each group of
// them reads inputs of its own.
func (p *Pipeline) panels(columns, group, rows int) (all []panel) {
	total, widest := ceilDiv(columns, p.lanes), min(p.widest(), ceilDiv(group, p.lanes))
	for done := 0; done < total; {
		// Panels are equally wide, since a narrow one is slow.
		left := total - done
		vectors := ceilDiv(left, ceilDiv(left, widest))
		if rows == 1 && group == columns && left >= loneRowVectors {
			vectors = loneRowVectors
		}
		all = append(all, panel{first: done * p.lanes, vectors: vectors, rows: rows})
		done += vectors
	}
	return all
}

// depthOf returns the offsets of pieces of so many bytes that cover the terms.
func depthOf[W int8 | int16](terms []term[W], bytes int) (depth []int32) {
	for _, t := range terms {
		if depth == nil || t.offset >= int(depth[len(depth)-1])+bytes {
			depth = append(depth, int32(t.offset))
		}
	}
	return depth
}

// choose gives a panel the depth for its terms, and the tiles that suit
// them. It returns the bytes of weights at each offset of the depth.
func choose[W int8 | int16](p *Pipeline, n *panel, w wordType, terms []term[W]) int {
	kernels, row, depth := p.words[w], n.vectors*p.bytes(), depthOf(terms, 4)
	n.tiles, n.words = kernels.products, 1
	if pairs := depthOf(terms, 8); n.vectors == 1 && kernels.crossed != nil && 5*len(pairs) < 3*len(depth) {
		n.tiles, n.words, depth, row = kernels.crossed, 2, pairs, 2*row
	} else if n.vectors == kernels.packed.vectors && n.rows == 1 && packs(w, weightsOf(terms), len(depth)) {
		n.tiles, row = []tile{kernels.packed}, row/2
	}
	n.depth = p.table(depth)
	return row
}

// The words of packed weights whose sums still fit 32 bits, when shifted to the high half.
const deepestNibbles, deepestBytes = 1 << 14, 1 << 7

// packs reports whether so many words of such weights can share their elements.
func packs(w wordType, weights interval, words int) bool {
	if w == int16Word {
		return weights.within(interval{-127, 127})
	}
	return weights.within(interval{-8, 7}) && words < deepestNibbles
}

// within returns the terms' weights for columns from first up to end, counted from first.
func within[W int8 | int16](terms []term[W], first, end int) []term[W] {
	inside := make([]term[W], 0, len(terms))
	for _, t := range terms {
		if lo, hi := max(t.first, first), min(t.first+len(t.weights), end); lo < hi {
			inside = append(inside, term[W]{t.offset, lo - first, t.weights[lo-t.first : hi-t.first]})
		}
	}
	return inside
}

// pack gives a panel its depth and, for each matrix in turn, so many empty rows
// of header and the weights. Each has terms at the same offsets, in order.
func pack[W int8 | int16](p *Pipeline, n *panel, w wordType, headerRows int, matrices ...[]term[W]) {
	var row int
	columns := make([]int, n.vectors*p.lanes)
	for j := range columns {
		columns[j] = packedColumn(p.lanes, n.vectors, j)
	}
	for m, terms := range matrices {
		if terms = within(terms, n.first, n.first+len(columns)); m == 0 {
			row, n.header = choose(p, n, w, terms), headerRows*4*len(columns)
			n.size = n.header + (len(n.depth)-1)*row
			n.constants = p.constants(len(matrices) * n.size)
		}
		k := 0
		for _, t := range terms {
			if t.offset >= int(n.depth[k])+4*n.words {
				k++
			}
			at := t.offset - int(n.depth[k])
			vectors, element := n.constants[m*n.size+n.header+k*row:], at%4/w.size()
			for j, weight := range t.weights {
				switch column := columns[t.first+j]; {
				case row < 4*len(columns) && w == int16Word:
					parallel.View[int16](vectors)[2*column%(row/2)+element] += int16(weight) << (8 * flag(4*column < row))
				case row < 4*len(columns) && 4*column < row:
					vectors[4*column+element] |= byte(weight) << 4
				case row < 4*len(columns):
					vectors[4*column+element-row] |= byte(weight) & 15
				case n.words == 2 && column%2 != at/4:
					p.setWeight(vectors, w, p.lanes+(column^1), element, int16(weight))
				default:
					p.setWeight(vectors, w, column, element, int16(weight))
				}
			}
		}
	}
	if w == int16Word && row < 4*len(columns) {
		var segments []int32
		for segment := range slices.Chunk(n.depth[:len(n.depth)-1], deepestBytes) {
			segments = append(append(segments, segment...), -1)
		}
		n.depth = p.table(segments)
	}
}

// product returns the call that multiplies the rows by a panel, and ends them so.
// A paired one needs the place of their correction.
func (p *Pipeline) product(n panel, rows []address, correction int, e epilogue) call {
	t, _ := fastestTile(n.tiles, len(rows), n.vectors)
	width := n.vectors * p.bytes()
	if e.flags&flagCodes != 0 {
		width /= 4
	}
	stride, flags := regularity(rows, t.rows, width)
	if e.flags |= flags; n.paired {
		rows, t.rows = withCorrections(rows, t.rows, correction), t.rows+1
	}
	c := p.call(t.run, rows, 2, t.rows)
	c.constants, c.header, c.depth, c.srcStride, c.epilogue = n.constants, n.header, n.depth, stride, e
	return c
}

// regularity returns the stride and the flags that hold for all tiles of rows, which store
// so many bytes each. Fetching each row's places takes a narrow tile as long as its products.
func regularity(rows []address, height, width int) (stride int, flags uint32) {
	stride = rows[min(1, len(rows)-1)].src - rows[0].src
	even, adjacent := len(rows)%height == 0, len(rows)%height == 0
	for i := 1; i < len(rows); i++ {
		if i%height != 0 {
			even, adjacent = even && rows[i].src-rows[i-1].src == stride, adjacent && rows[i].dst-rows[i-1].dst == width
		}
	}
	return stride, uint32(flagEven*flag(even) | flagAdjacent*flag(adjacent))
}
