package hdf5

// Indices of chunks, from version 4 of the layout on.
const (
	indexSingle   = 1
	indexImplicit = 2
	indexFixed    = 3
)

// Flags of such a layout.
const (
	plainEdges     = 1 // chunks that overhang the array are not filtered
	singleFiltered = 2
)

// indexedChunks reads a layout of version 4 or 5, whose chunks are listed in row-major order.
func (p *parser) indexedChunks(t *tiling, layout *cursor) {
	flags, rank, fieldSize := layout.int(1), layout.int(1)-1, layout.int(1)
	if rank == len(t.shape) {
		t.tile = readShape(layout, rank, fieldSize, t.size)
	}
	if !p.checkTile(t) {
		return
	}
	layout.skip(fieldSize)
	add := func(address, size, skipped int) {
		if address != undefined {
			p.addChunk(t, chunk{p.at(address).claim(size).rest, skipped, t.origin(len(t.chunks))})
		}
	}
	switch index := layout.int(1); {
	case flags&plainEdges != 0:
		p.fail("unsupported: chunks that are filtered only in part")
	case index == indexSingle && flags&singleFiltered != 0:
		size, skipped := layout.int(8), layout.int(4)
		add(layout.int(8), size, skipped)
	case index == indexSingle, index == indexImplicit:
		first := layout.int(8)
		for i := 0; i < t.tiles() && first != undefined && p.err == nil; i++ {
			add(first+i*t.tileBytes, t.tileBytes, 0)
		}
	case index == indexFixed:
		layout.skip(1)
		p.fixedArray(layout.int(8), t.tiles(), func(entry *cursor) {
			address, size, skipped := entry.int(8), t.tileBytes, 0
			if entry.more() {
				size, skipped = entry.int(len(entry.rest)-4), entry.int(4)
			}
			add(address, size, skipped)
		})
	default:
		p.fail("unsupported: an array that can grow without limit")
	}
}

// origin returns where the i-th chunk starts.
func (t *tiling) origin(i int) []int {
	origin := make([]int, len(t.shape))
	for axis := len(origin) - 1; axis >= 0; axis-- {
		n := (t.shape[axis] + t.tile[axis] - 1) / t.tile[axis]
		origin[axis], i = i%n*t.tile[axis], i/n
	}
	return origin
}

// fixedArray calls yield with each entry of a fixed array, which must have n.
func (f *file) fixedArray(address, n int, yield func(entry *cursor)) {
	if address == undefined {
		return
	}
	c := f.visit(address, "FAHD")
	c.skip(2)
	entrySize, page := max(c.int(1), 1), 1<<min(c.int(1), 30)
	if c.int(8) != n {
		f.fail("unsupported: an array that has room to grow")
	}
	c = f.visit(c.int(8), "FADB")
	c.skip(10)
	if n > page { // a bit says whether each page has been written
		pages := (n + page - 1) / page
		written := c.bytes((pages + 7) / 8)
		for i := 0; i < pages && f.err == nil; i++ {
			if written[i/8]<<(i%8)&0x80 == 0 {
				return
			}
		}
		c.skip(checksumSize)
	}
	for i := 0; i < n && f.err == nil; i++ {
		if i > 0 && i%page == 0 {
			c.skip(checksumSize)
		}
		yield(c.claim(entrySize))
	}
}
