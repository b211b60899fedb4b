package engine

import (
	"slices"

	"github.com/go-qat/qat/internal/parallel"
)

// A term is a row of a product's matrix: the weights by which the columns from
// first on multiply the input at an offset.
type term[W weight] struct {
	offset, first int
	weights       []W
}

// A panel is some vectors of a product's columns, with their packed weights.
type panel struct {
	first   int // column
	vectors int
	rows    int // about how many it is multiplied by

	wideInputs, wideResults bool

	tiles  []tile // that the weights are packed for
	paired bool
	depth  []int32
	words  int // that a tile loads at each offset of the depth

	// constants has a header and the weights, for each of one or more matrices.
	constants    []byte
	header, size int // the bytes of a header, and of a matrix with its header
}

// column returns which of the panel's columns makes its result j.
func (pn *panel) column(lanes, j int) int {
	if pn.wideResults {
		return j
	}
	return packedColumn(lanes, pn.vectors, j)
}

// loneRowVectors is the width of the widest product of one row.
const loneRowVectors = 8

// panels cuts the columns of a product into panels. Each group of that many
// columns reads inputs of its own, so a panel is no wider than it needs for one.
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

// productTime returns the time of a product for each word of its depth.
func (p *Pipeline) productTime(w wordType, rows, columns int) (time int) {
	for _, pn := range p.panels(columns, columns, rows) {
		_, cost := fastestTile(p.words[w].products, rows, pn.vectors)
		time += cost
	}
	return time
}

// depthOf returns the offsets of the loads, of that many bytes each, that cover the terms.
func depthOf[W weight](terms []term[W], bytes int) (depth []int32) {
	for _, t := range terms {
		if depth == nil || t.offset >= int(depth[len(depth)-1])+bytes {
			depth = append(depth, int32(t.offset))
		}
	}
	return depth
}

// choose gives a panel the depth for its terms, and the tiles that suit
// them. It returns the bytes of weights at each offset of the depth.
func choose[W weight](p *Pipeline, pn *panel, w wordType, terms []term[W]) int {
	kernels, row, depth := p.words[w], pn.vectors*p.bytes(), depthOf(terms, 4)
	pn.tiles, pn.words = kernels.products, 1
	pairs, loneBytes := depthOf(terms, 8), pn.rows == 1 && !pn.wideInputs
	if pn.vectors == 1 && kernels.crossed != nil && 5*len(pairs) < 3*len(depth) {
		pn.tiles, pn.words, depth, row = kernels.crossed, 2, pairs, 2*row
	} else if pn.vectors == kernels.packed.vectors && loneBytes && packs(w, weightsOf(terms), len(depth)) {
		pn.tiles, row = []tile{kernels.packed}, row/2
	}
	pn.depth = p.table(depth)
	return row
}

// The most words that a packed tile can sum in 32 bits, with weights of 4 bits and of 8.
const deepestNibbles, deepestBytes = 1 << 14, 1 << 7

// packs reports whether that many words of such weights suit [wordKernels.packed].
func packs(w wordType, weights interval, words int) bool {
	if w == int16Word {
		return weights.within(interval{-127, 127})
	}
	return weights.within(interval{-8, 7}) && words < deepestNibbles
}

// within returns the terms' weights for columns from first up to end, counted from first.
func within[W weight](terms []term[W], first, end int) []term[W] {
	inside := make([]term[W], 0, len(terms))
	for _, t := range terms {
		lo, hi := max(t.first, first), min(t.first+len(t.weights), end)
		if lo < hi {
			inside = append(inside, term[W]{t.offset, lo - first, t.weights[lo-t.first : hi-t.first]})
		}
	}
	return inside
}

// pack gives a panel its depth and its constants: for each matrix, headerRows
// empty rows and then the weights. All matrices have terms at the same rising offsets.
func pack[W weight](p *Pipeline, pn *panel, w wordType, headerRows int, matrices ...[]term[W]) {
	var row int
	columns := make([]int, pn.vectors*p.lanes)
	for j := range columns {
		columns[j] = pn.column(p.lanes, j)
	}
	for m, terms := range matrices {
		terms = within(terms, pn.first, pn.first+len(columns))
		if m == 0 {
			row, pn.header = choose(p, pn, w, terms), headerRows*4*len(columns)
			pn.size = pn.header + (len(pn.depth)-1)*row
			pn.constants = p.constants(len(matrices) * pn.size)
		}
		halved, k := row < 4*len(columns), 0
		for _, t := range terms {
			if t.offset >= int(pn.depth[k])+4*pn.words {
				k++
			}
			at := t.offset - int(pn.depth[k])
			vectors, element := pn.constants[m*pn.size+pn.header+k*row:], at%4/w.size()
			if !halved && pn.words == 1 {
				setWeights(p.kernelSet, vectors, w, columns[t.first:], element, t.weights)
				continue
			}
			for j, weight := range t.weights {
				column := columns[t.first+j]
				switch {
				case halved:
					addHalf(vectors[:row], w, column, element, int16(weight))
				case column%2 != at/4: // a crossed tile sums this in the neighbouring lane
					p.setWeight(vectors, w, p.lanes+(column^1), element, int16(weight))
				default:
					p.setWeight(vectors, w, column, element, int16(weight))
				}
			}
		}
	}
	if w == int16Word && row < 4*len(columns) {
		var segments []int32
		for segment := range slices.Chunk(pn.depth[:len(pn.depth)-1], deepestBytes) {
			segments = append(append(segments, segment...), -1)
		}
		pn.depth = p.table(segments)
	}
}

// addHalf puts a weight in its half of an element, in a row of a [wordKernels.packed] tile.
func addHalf(row []byte, w wordType, column, element int, weight int16) {
	high := 4*column < len(row)
	switch {
	case w == int16Word:
		parallel.View[int16](row)[2*column%(len(row)/2)+element] += weight << (8 * flag(high))
	case high:
		row[4*column+element] |= byte(weight) << 4
	default:
		row[4*column+element-len(row)] |= byte(weight) & 15
	}
}

// mostPrefetched is the size of the largest matrix whose tiles prefetch the next. A larger
// one does not stay in the first-level cache, and needs all the bandwidth of the second.
const mostPrefetched = 32 << 10

// product returns the call that multiplies the rows by a panel. For a paired
// one, correction is the offset of the rows' corrections.
func (p *Pipeline) product(pn panel, rows []address, correction int, e epilogue) call {
	t, _ := fastestTile(pn.tiles, len(rows), pn.vectors)
	width := pn.vectors * p.bytes()
	if e.flags&flagCodes != 0 {
		width /= 4 >> flag(pn.wideResults)
	}
	stride, flags := regularity(rows, t.rows, width)
	e.flags |= flags
	if pn.paired {
		rows, t.rows = withCorrections(rows, t.rows, correction), t.rows+1
	}
	c := p.call(t.run, rows, 2, t.rows)
	c.constants, c.header, c.depth, c.srcStride, c.epilogue = pn.constants, pn.header, pn.depth, stride, e
	if pn.size <= mostPrefetched {
		c.ahead = pn.size
	}
	if pn.wideResults {
		c.orders = &pairOrders[p.lanes][0]
	}
	return c
}

// regularity returns flagEven, with its stride, and flagAdjacent if they hold for every
// tile of that height, whose rows store width bytes each. They spare a tile from loading
// each row's address, which takes a narrow one as long as its products.
func regularity(rows []address, height, width int) (stride int, flags uint32) {
	stride = rows[min(1, len(rows)-1)].src - rows[0].src
	even, adjacent := len(rows)%height == 0, len(rows)%height == 0
	for i := 1; i < len(rows); i++ {
		if i%height != 0 {
			even = even && rows[i].src-rows[i-1].src == stride
			adjacent = adjacent && rows[i].dst-rows[i-1].dst == width
		}
	}
	return stride, uint32(flagEven*flag(even) | flagAdjacent*flag(adjacent))
}
