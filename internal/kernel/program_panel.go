package kernel

// A term is the weights by which some columns of a product, from the first,
// multiply the input at an offset.
type term[W int8 | int16] struct {
	offset, first int
	weights       []W
}

// A panel is so many vectors of a product's columns, from the first.
type panel struct {
	first, vectors int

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
		all = append(all, panel{first: done * p.lanes, vectors: vectors})
		done += vectors
	}
	return all
}

// pack gives a panel its depth and, for each matrix in turn, so many empty rows
// of header and the weights. Each has terms at the same offsets, in order.
func pack[W int8 | int16](p *Program, n *panel, w Word, headerRows int, matrices ...[]term[W]) {
	end, row := n.first+n.vectors*p.lanes, n.vectors*p.bytes()
	var depth []int32
	var uses [][2]int // a term that matters, and the word that holds it
	for i, t := range matrices[0] {
		if t.first >= end || t.first+len(t.weights) <= n.first {
			continue
		}
		if depth == nil || t.offset >= int(depth[len(depth)-1])+4 {
			depth = append(depth, int32(t.offset))
		}
		uses = append(uses, [2]int{i, len(depth) - 1})
	}
	n.depth, n.header, n.size = p.table(depth), headerRows*row, (headerRows+len(depth))*row
	n.constants = p.constants(len(matrices) * n.size)
	for m, terms := range matrices {
		for _, use := range uses {
			t, k := terms[use[0]], use[1]
			vectors, element := n.constants[m*n.size+n.header+k*row:], (t.offset-int(depth[k]))/w.size()
			for j := max(t.first, n.first); j < min(t.first+len(t.weights), end); j++ {
				p.setWeight(vectors, w, j-n.first, element, int16(t.weights[j-t.first]))
			}
		}
	}
}

// product returns the call that multiplies the rows by a panel. Meanwhile it
// prefetches as many constants again, which are the next panel's.
func (p *Program) product(w Word, n panel, rows []spot) call {
	t, _ := p.tile(w, len(rows), n.vectors)
	c := p.call(t.run, rows, 2, t.rows)
	c.constants, c.header, c.depth = n.constants, n.header, n.depth
	c.ahead, c.pace = n.size, min(ceilDiv(n.vectors*p.bytes(), ceilDiv(len(rows), t.rows)), cacheLine)*tune("PF", 1)
	return c
}
