package hdf5

import "sync"

// heapRefSize is the size of a variable-length string in an array: its length,
// the address of a collection and an index in that.
const heapRefSize = 16

// A globalHeap finds variable-length strings. It reads each collection once.
type globalHeap struct {
	mu      sync.Mutex
	file    *file
	objects map[[2]int]string // by collection and index
}

func (h *globalHeap) lookUp(ref []byte) (string, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	c := &cursor{h.file, ref}
	size, address, index := c.int(4), c.int(8), c.int(4)
	if size > 0 && !h.file.seen[address] {
		h.read(address)
	}
	s := h.objects[[2]int{address, index}]
	if size > len(s) {
		c.fail("damaged: a string is missing from the global heap")
		return "", c.err
	}
	return s[:size], c.err
}

func (h *globalHeap) read(address int) {
	if h.objects == nil {
		h.objects = map[[2]int]string{}
	}
	c := h.file.visit(address, "GCOL")
	c.skip(4)
	for c = c.claim(c.int(8) - 16); len(c.rest) >= 16; {
		index := c.int(2)
		if index == 0 { // free space, or an error
			return
		}
		c.skip(6)
		size := c.int(8)
		h.objects[[2]int{address, index}] = string(c.bytes(size))
		c.skip(padding(size))
	}
}
