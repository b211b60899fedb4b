package hdf5

import "math/bits"

// bytesFor returns the size of a field that can hold n.
func bytesFor(n int) int { return (bits.Len(uint(n)) + 7) / 8 }

// btree2 calls yield with each record in a version 2 B-tree.
func (f *file) btree2(address int, yield func(record *cursor)) {
	const overhead = 10 // of a node: signature, version, type and checksum
	c := f.visit(address, "BTHD")
	c.skip(2)
	nodeSize, recordSize, depth := c.int(4), max(c.int(2), 1), c.int(2)
	c.skip(2)
	if depth > 2 {
		f.fail("unsupported: a link index of depth %d", depth)
	}
	// A pointer to a child counts its records, and above the lowest level also
	// all those beneath it, in fields just wide enough.
	perLeaf := max(nodeSize-overhead, 0) / recordSize
	pointerSize := 8 + bytesFor(perLeaf)
	perParent := (nodeSize - overhead - pointerSize) / (recordSize + pointerSize)
	totalSize := bytesFor((perParent+1)*perLeaf + perParent)

	var walk func(address, n, depth int)
	walk = func(address, n, depth int) {
		c := f.visit(address, []string{"BTLF", "BTIN"}[min(depth, 1)])
		c.skip(2)
		for records := c.claim(n * recordSize); records.more(); {
			yield(records.sub(recordSize))
		}
		for i := 0; depth > 0 && i <= n && f.err == nil; i++ {
			walk(c.int(8), c.int(pointerSize-8), depth-1)
			c.skip((depth - 1) * totalSize)
		}
	}
	root, n := c.int(8), c.int(2)
	if root != undefined {
		walk(root, n, depth)
	}
}

// A fractalHeap is a table of blocks. Those in its first two rows have the
// starting size, which then doubles with each row.
type fractalHeap struct {
	*file
	width, startSize, maxSize int
	offsetSize                int
	huge                      map[int]*cursor // by ID, the objects that are too large for a block
	root, rows                int             // without rows, the root is the only block
}

func (f *file) fractalHeap(address int) fractalHeap {
	c := f.visit(address, "FRHP")
	c.skip(3)
	if c.int(2) != 0 {
		f.fail("unsupported: compressed links")
	}
	c.skip(5 + 8)
	hugeIndex := c.int(8)
	c.skip(10 * 8) // statistics
	h := fractalHeap{file: f, width: c.int(2), startSize: c.int(8), maxSize: c.int(8), offsetSize: (c.int(2) + 7) / 8}
	c.skip(2)
	h.root, h.rows = c.int(8), c.int(2)
	if h.width == 0 || h.startSize <= 0 || h.maxSize > 1<<32 {
		f.fail("damaged: the fractal heap at byte %d has an impossible table", address)
	}
	h.huge = map[int]*cursor{}
	if hugeIndex != undefined {
		f.btree2(hugeIndex, func(record *cursor) {
			object := f.at(record.int(8)).claim(record.int(8))
			h.huge[record.int(8)] = object
		})
	}
	return h
}

// object returns the object that a heap ID points to.
func (h fractalHeap) object(id *cursor) *cursor {
	const managed, huge = 0x00, 0x10
	kind := id.int(1)
	if kind == huge {
		key := id.int(len(id.rest))
		object := h.huge[key]
		delete(h.huge, key) // it has been charged for once
		if object != nil {
			return object
		}
	}
	if kind != managed {
		h.fail("damaged: a link or an attribute is missing from its heap")
	}
	offset, block := id.int(h.offsetSize), h.root
	for row, size := 0, h.startSize; h.rows > 0 && h.err == nil; row++ {
		if size > h.maxSize {
			h.fail("unsupported: a group with nested blocks of links")
			break
		}
		column := offset / size
		if column < h.width {
			c := h.at(h.root)
			c.skip(13 + h.offsetSize + 8*(row*h.width+column))
			offset, block = offset%size, c.int(8)
			break
		}
		offset -= size * h.width
		size <<= min(row, 1)
	}
	c := h.at(block)
	c.skip(offset)
	return c.claim(id.int(len(id.rest)))
}
