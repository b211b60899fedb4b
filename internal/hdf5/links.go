package hdf5

import "bytes"

// Sizes in a group's symbol table.
const (
	symbolSize   = 40
	groupKeySize = 8
)

// btree calls yield with the key and address of each leaf of a version 1
// B-tree, whose root must be below the given level.
func (f *file) btree(address, keySize, above int, yield func(key *cursor, child int)) {
	c := f.visit(address, "TREE")
	c.skip(1)
	level, n := c.int(1), c.int(2)
	if level >= above {
		f.fail("damaged: the B-tree at byte %d is too deep", address)
	}
	c.skip(16)
	for c = c.claim(n * (keySize + 8)); c.more(); {
		key, child := c.sub(keySize), c.int(8)
		if level > 0 {
			f.btree(child, keySize, level, yield)
		} else {
			yield(key, child)
		}
	}
}

const maxLevels = 32 // of a B-tree

// symbolTable calls link with each member of a group in the original format.
func (f *file) symbolTable(c *cursor, link func(name string, address int)) {
	tree, heap := c.int(8), f.visit(c.int(8), "HEAP")
	heap.skip(4)
	size := heap.int(8)
	heap.skip(8)
	names := f.at(heap.int(8)).bytes(size)
	f.btree(tree, groupKeySize, maxLevels, func(_ *cursor, node int) {
		c := f.visit(node, "SNOD")
		c.skip(2)
		for c = c.claim(c.int(2) * symbolSize); c.more(); c.skip(20) {
			text := &cursor{f, names}
			text.skip(c.int(8))
			name := text.claim(bytes.IndexByte(text.rest, 0)).rest
			address := c.int(8)
			if c.int(4) == 2 {
				f.fail("unsupported: %q is a soft link", name)
			}
			link(string(name), address)
		}
	})
}

// readLink reads a link message. HDF5 turns to them for a whole group as soon
// as one name in it is not ASCII.
func readLink(c *cursor) (name string, address int) {
	c.skip(1)
	flags := c.int(1)
	kind := c.int(flags >> 3 & 1)
	c.skip(flags>>2&1*8 + flags>>4&1) // creation order, character set
	name = string(c.bytes(c.int(1 << (flags & 3))))
	if kind != 0 {
		c.fail("unsupported: %q is a soft or external link", name)
	}
	return name, c.int(8)
}

// denseLinks calls link with each member of a group that has too many link
// messages for its header. They lie in a fractal heap, and a version 2 B-tree
// says where.
func (f *file) denseLinks(c *cursor, link func(name string, address int)) {
	c.skip(1)
	c.skip(c.int(1) & 1 * 8)
	address, index := c.int(8), c.int(8)
	if address == undefined {
		return
	}
	heap := f.fractalHeap(address)
	f.btree2(index, func(record *cursor) {
		record.skip(4) // the name's hash
		link(readLink(heap.object(record)))
	})
}
