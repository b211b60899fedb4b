package kernel

import "slices"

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

	words        int // at each offset of the depth: 2 for a crossed product
	constants    []byte
	header, size int // in bytes, for each matrix
	depth        []int32
}

// panels deals out the columns of a product with so many rows. Each group of
// them reads inputs of its own.
func (p *Program) panels(columns, group, rows int) (all []panel) {
	total, widest := ceilDiv(columns, p.lanes), min(p.widest(), ceilDiv(group, p.lanes))
	for done := 0; done < total; {
		// Panels are equally wide, since a narrow one is slow.
		left := total - done
		vectors := ceilDiv(left, ceilDiv(left, widest))
		if double, _ := p.tile(p.word, 1, 2*p.widest()); rows == 1 && group == columns && double.run != nil && left >= double.vectors {
			vectors = double.vectors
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

// pack gives a panel its depth and, for each matrix in turn, so many empty rows
// of header and the weights. Each has terms at the same offsets, in order.
func pack[W int8 | int16](p *Program, n *panel, w Word, headerRows int, matrices ...[]term[W]) {
	end, row := n.first+n.vectors*p.lanes, n.vectors*p.bytes()
	for m, terms := range matrices {
		if outside := func(t term[W]) bool { return t.first >= end || t.first+len(t.weights) <= n.first }; slices.ContainsFunc(terms, outside) {
			terms = slices.DeleteFunc(slices.Clone(terms), outside)
		}
		if m == 0 {
			n.depth, n.words = depthOf(terms, 4), 1
			if pairs := depthOf(terms, 8); n.vectors == 1 && n.rows > 4 && p.words[w].crossed.run != nil && 5*len(pairs) < 3*len(n.depth) {
				n.depth, n.words = pairs, 2
			}
			n.header, n.size = headerRows*row, (headerRows+n.words*len(n.depth))*row
			n.depth, n.constants = p.table(n.depth), p.constants(len(matrices)*n.size)
		}
		k := 0
		for _, t := range terms {
			if t.offset >= int(n.depth[k])+4*n.words {
				k++
			}
			at := t.offset - int(n.depth[k])
			vectors, element := n.constants[m*n.size+n.header+k*n.words*row:], at%4/w.size()
			for j := max(t.first, n.first); j < min(t.first+len(t.weights), end); j++ {
				column := j - n.first
				if n.words == 2 && column%2 != at/4 {
					column = p.lanes + (column ^ 1)
				}
				p.setWeight(vectors, w, column, element, int16(t.weights[j-t.first]))
			}
		}
	}
}

// product returns the call that multiplies the rows by a panel. Meanwhile it
// prefetches as many constants again, which are the next panel's.
func (p *Program) product(w Word, n panel, rows []spot) call {
	t, _ := p.tile(w, len(rows), n.vectors)
	if n.words == 2 {
		t = p.words[w].crossed
	}
	c := p.call(t.run, rows, 2, t.rows)
	c.constants, c.header, c.depth = n.constants, n.header, n.depth
	c.ahead, c.pace = n.size, min(ceilDiv(n.vectors*p.bytes(), ceilDiv(len(rows), t.rows)), cacheLine)*tune("PF", 1)
	return c
}
