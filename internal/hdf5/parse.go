package hdf5

import (
	"bytes"
	"errors"
	"fmt"
)

// Signature starts an HDF5 file.
const Signature = "\x89HDF\r\n\x1a\n"

const (
	superblockSize = 96
	maxDepth       = 200 // of groups; a nested Keras model takes two levels
	// A file may hold freeItems groups, datasets and attributes, or one for each itemBytes.
	freeItems = 250_000
	itemBytes = 64
)

// Types of header message.
const (
	msgDataspace     = 0x01
	msgLinkInfo      = 0x02
	msgDatatype      = 0x03
	msgLink          = 0x06
	msgExternal      = 0x07
	msgLayout        = 0x08
	msgFilters       = 0x0b
	msgAttribute     = 0x0c
	msgContinuation  = 0x10
	msgSymbolTable   = 0x11
	msgAttributeInfo = 0x15
)

// Parse returns the root group of a file. The arrays in it refer to data,
// which must not change.
func Parse(data []byte) (*Group, error) {
	if !bytes.HasPrefix(data, []byte(Signature)) {
		return nil, errors.New("not an HDF5 file")
	}
	if len(data) < superblockSize {
		return nil, fmt.Errorf("HDF5 file is truncated: it has only %d bytes", len(data))
	}
	p := parser{
		file: newFile(data), heap: &globalHeap{file: newFile(data)},
		datasets: map[int]*Array{}, maxItems: max(freeItems, len(data)/itemBytes),
	}
	root, _ := p.object(p.superblock(), 0)
	if root == nil {
		p.fail("damaged: the root is not a group")
	}
	if p.err != nil {
		return nil, fmt.Errorf("HDF5 file is %w", p.err)
	}
	return root, nil
}

type parser struct {
	*file
	heap            *globalHeap
	datasets        map[int]*Array // by address, as one may have several names
	items, maxItems int
	inflated        int // bytes in all chunks
}

// superblock returns the address of the root group.
func (p *parser) superblock() int {
	c := p.at(len(Signature))
	version := c.int(1)
	// The bytes before the sizes of addresses, the end of the file, and the root.
	gaps := [3]int{4, 9 + 4*version + 16, 16}
	if version > 3 {
		p.fail("unsupported: superblock version %d", version)
	} else if version > 1 {
		gaps = [3]int{0, 1 + 16, 0}
	}
	c.skip(gaps[0])
	offsets, lengths := c.int(1), c.int(1)
	if offsets != 8 || lengths != 8 {
		p.fail("unsupported: offsets of %d bytes and lengths of %d", offsets, lengths)
	}
	c.skip(gaps[1])
	size := c.int(8)
	if size > len(p.data) {
		p.fail("truncated: it has %d bytes of %d", len(p.data), size)
	}
	c.skip(gaps[2])
	return c.int(8)
}

func (p *parser) count() {
	p.items++
	if p.items > p.maxItems {
		p.fail("too large: it has over %d groups, datasets and attributes", p.maxItems)
	}
}

// object returns the group or the dataset at an address.
func (p *parser) object(address, depth int) (*Group, *Array) {
	a := p.datasets[address]
	if a != nil {
		return nil, a
	}
	if depth > maxDepth {
		p.fail("too deep: groups nest over %d levels", maxDepth)
	}
	g := new(Group)
	link := func(name string, address int) {
		p.count()
		group, dataset := p.object(address, depth+1)
		if group != nil {
			set(&g.Groups, name, group)
		} else {
			set(&g.Datasets, name, dataset)
		}
	}
	attribute := func(c *cursor) {
		p.count()
		g.SetAttr(p.attribute(c))
	}
	parts := map[int]*cursor{}
	p.messages(address, func(kind int, c *cursor) {
		switch kind {
		case msgAttribute:
			attribute(c)
		case msgSymbolTable:
			p.symbolTable(c, link)
		case msgLink:
			link(readLink(c))
		case msgLinkInfo:
			p.denseLinks(c, link)
		case msgAttributeInfo:
			p.denseAttributes(c, attribute)
		case msgDataspace, msgDatatype, msgLayout, msgFilters, msgExternal:
			parts[kind] = c
		}
	})
	if len(parts) == 0 {
		return g, nil
	}
	p.datasets[address] = p.dataset(parts, g.Attr("dtype"))
	return nil, p.datasets[address]
}
