package hdf5

import (
	"encoding/binary"
	"fmt"
)

var le = binary.LittleEndian

// undefined is the address, all ones, of what does not exist.
const undefined = -1

// A file is the state of one pass over untrusted bytes. It keeps the first
// error, after which its cursors give only zeros.
type file struct {
	data   []byte
	err    error
	seen   map[int]bool
	budget int // bytes not yet claimed
}

func newFile(data []byte) *file {
	return &file{data: data, seen: map[int]bool{}, budget: len(data)}
}

func (f *file) fail(format string, args ...any) {
	if f.err == nil {
		f.err = fmt.Errorf(format, args...)
	}
}

// at returns a cursor from an address to the end of the file.
func (f *file) at(address int) *cursor {
	c := &cursor{f, f.data}
	c.skip(address)
	return c
}

// visit is like at, for a structure that has only one parent.
func (f *file) visit(address int, signature string) *cursor {
	if f.seen[address] {
		f.fail("unsupported: the structure at byte %d is linked twice, or to itself", address)
	}
	f.seen[address] = true
	c := f.at(address)
	if string(c.bytes(len(signature))) != signature {
		f.fail("damaged: expected %s at byte %d", signature, address)
	}
	return c
}

// charge accounts for n bytes. Honest structures do not overlap, so together
// they fit in the file; this keeps time and memory linear in its size.
func (f *file) charge(n int) {
	f.budget -= n
	if f.budget < 0 {
		f.fail("damaged: structures overlap")
	}
}

// A cursor reads fields in sequence.
type cursor struct {
	*file
	rest []byte
}

func (c *cursor) more() bool { return c.err == nil && len(c.rest) > 0 }

func (c *cursor) bytes(n int) []byte {
	if n < 0 || n > len(c.rest) {
		c.fail("damaged: an address or a size is out of bounds")
	}
	if c.err != nil {
		return nil
	}
	b := c.rest[:n:n]
	c.rest = c.rest[n:]
	return b
}

func (c *cursor) skip(n int) { c.bytes(n) }

// int reads n bytes. Eight can give a negative number.
func (c *cursor) int(n int) int { return int(littleEndian(c.bytes(n))) }

// sub returns a cursor over the next n bytes.
func (c *cursor) sub(n int) *cursor { return &cursor{c.file, c.bytes(n)} }

// claim is like sub, and charges for the bytes.
func (c *cursor) claim(n int) *cursor {
	s := c.sub(n)
	c.charge(len(s.rest))
	return s
}

func littleEndian(b []byte) (v uint64) {
	for i, x := range b {
		v |= uint64(x) << (8 * i)
	}
	return v
}

// padding returns the distance from n up to a multiple of 8.
func padding(n int) int { return -n & 7 }
