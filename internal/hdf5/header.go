package hdf5

import "bytes"

// Flags of a version 2 object header.
const (
	headerSizeBits = 0x03
	headerOrdered  = 0x04 // each message has its creation order
	headerLimits   = 0x10
	headerTimes    = 0x20
)

const checksumSize = 4

// A header is how one version of the object header lays out its messages.
type header struct {
	kindSize, padding int    // before a message's size, and after its flags
	signature         string // of a continuation block, which then ends in a checksum
}

// header returns the layout of an object header, and its first block of messages.
func (p *parser) header(address int) (header, *cursor) {
	c := p.visit(address, "")
	if !bytes.HasPrefix(c.rest, []byte("OHDR\x02")) {
		if c.int(1) != 1 {
			p.fail("damaged: expected an object header at byte %d", address)
		}
		c.skip(7)
		size := c.int(4)
		c.skip(4)
		return header{kindSize: 2, padding: 3}, c.claim(size)
	}
	c.skip(5)
	h, flags := header{kindSize: 1, signature: "OCHK"}, c.int(1)
	if flags&headerOrdered != 0 {
		h.padding = 2
	}
	if flags&headerTimes != 0 {
		c.skip(16)
	}
	if flags&headerLimits != 0 {
		c.skip(4)
	}
	return h, c.claim(c.int(1 << (flags & headerSizeBits)))
}

// messages calls yield with each message in an object header.
func (p *parser) messages(address int, yield func(kind int, body *cursor)) {
	h, first := p.header(address)
	for blocks := []*cursor{first}; len(blocks) > 0; blocks = blocks[1:] {
		// A block may end in a gap that is too short for a message.
		for c := blocks[0]; c.more() && len(c.rest) >= h.kindSize+3+h.padding; {
			kind, size, flags := c.int(h.kindSize), c.int(2), c.int(1)
			c.skip(h.padding)
			switch body := c.sub(size); {
			case flags&2 != 0:
				p.fail("unsupported: shared messages or named datatypes")
			case kind == msgContinuation:
				p.count()
				next, size := p.visit(body.int(8), h.signature), body.int(8)
				if h.signature != "" {
					size -= len(h.signature) + checksumSize
				}
				blocks = append(blocks, next.claim(size))
			default:
				yield(kind, body)
			}
		}
	}
}

// denseAttributes calls yield with each attribute message of an object that has too
// many for its header, or one too large. They are kept as [file.denseLinks] are.
func (f *file) denseAttributes(c *cursor, yield func(message *cursor)) {
	c.skip(1)
	c.skip(c.int(1) & 1 * 2)
	address, index := c.int(8), c.int(8)
	if address == undefined {
		return
	}
	heap := f.fractalHeap(address)
	f.btree2(index, func(record *cursor) { yield(heap.object(record.sub(8))) })
}
