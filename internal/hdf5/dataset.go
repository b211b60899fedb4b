package hdf5

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
)

const (
	maxRank  = 32 // the format's own limit
	maxBytes = 1 << 40
)

// Layout classes.
const (
	layoutCompact = iota
	layoutContiguous
	layoutChunked
)

// readDataspace returns the shape of an array with elements of a given size.
func readDataspace(c *cursor, size int) []int {
	version, rank := c.int(1), c.int(1)
	c.skip(1)
	if version == 1 {
		c.skip(5)
	} else if c.int(1) == 2 { // a null dataspace
		return []int{0}
	}
	return readShape(c, rank, 8, size)
}

// readShape reads dimensions, and makes sure that their product is tame.
func readShape(c *cursor, rank, fieldSize, elementSize int) []int {
	if rank > maxRank {
		c.fail("damaged: an array has %d dimensions", rank)
	}
	shape, room := make([]int, rank), maxBytes/max(elementSize, 1)
	for i := range shape {
		shape[i] = c.int(fieldSize)
		room /= max(shape[i], 1)
		if shape[i] < 0 || room == 0 {
			c.fail("damaged: an array has the impossible shape %v", shape[:i+1])
		}
	}
	return shape
}

func (p *parser) array(typ, space *cursor) *Array {
	t := readDatatype(typ)
	return &Array{Shape: readDataspace(space, t.size), typ: t, heap: p.heap}
}

// take makes the bytes at c the values of a.
func (a *Array) take(c *cursor) {
	data := c.bytes(a.Len() * a.typ.size)
	a.load = func() ([]byte, error) { return data, nil }
}

// refuse makes the values of a unreadable.
func (a *Array) refuse(err error) {
	a.load = func() ([]byte, error) { return nil, err }
}

func (p *parser) attribute(c *cursor) (string, *Array) {
	version, flags := c.int(1), c.int(1)
	sizes := []int{c.int(2), c.int(2), c.int(2)}
	if version > 1 && flags != 0 {
		p.fail("unsupported: shared messages or named datatypes")
	}
	if version == 3 {
		c.skip(1)
	}
	var fields []*cursor // name, datatype, dataspace
	for _, size := range sizes {
		fields = append(fields, c.sub(size))
		if version == 1 {
			c.skip(padding(size))
		}
	}
	a := p.array(fields[1], fields[2])
	a.take(c)
	return string(bytes.TrimRight(fields[0].rest, "\x00")), a
}

// dataset makes an array of its header messages. Keras stores bfloat16 as
// opaque bytes, with an attribute dtype that says so.
func (p *parser) dataset(parts map[int]*cursor, dtype *Array) *Array {
	c := parts[msgLayout]
	if c == nil || parts[msgDatatype] == nil || parts[msgDataspace] == nil {
		p.fail("unsupported: a named datatype or an incomplete dataset")
		return nil
	}
	a := p.array(parts[msgDatatype], parts[msgDataspace])
	if a.typ.class == classOpaque && a.typ.size == 2 && p.err == nil {
		name, _ := dtype.Strings()
		if slices.Equal(name, []string{"bfloat16"}) {
			a.typ = datatype{class: classBfloat16, size: 2}
		}
	}
	switch version, class := c.int(1), c.int(1); {
	case a.Len() == 0:
		a.take(c)
	case parts[msgExternal] != nil:
		a.refuse(errors.New("unsupported: values stored in an external file"))
	case version < 3 || version > 5:
		a.refuse(fmt.Errorf("unsupported: data layout version %d", version))
	case class == layoutCompact:
		a.take(c.sub(c.int(2)))
	case class == layoutContiguous:
		address := c.int(8)
		if address == undefined {
			a.refuse(errUnwritten)
		} else {
			a.take(p.at(address))
			p.charge(a.Len() * a.typ.size)
		}
	case class == layoutChunked:
		a.load = p.chunked(a, version, c, parts[msgFilters]).assemble
	default:
		a.refuse(fmt.Errorf("unsupported: data layout class %d", class))
	}
	return a
}

var errUnwritten = errors.New("damaged: some values were never written")
