package hdf5

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"strings"
)

// Half the capacity of a symbol table node and of a B-tree node: HDF5's defaults.
const (
	leafK     = 4
	internalK = 16
)

// Write writes a tree as a file. Equal trees give equal bytes, and nothing is
// written if the tree is at fault. An attribute holds at most 64 KiB, in which
// a string of any length takes 16 bytes. Arrays from [Parse] are stored as
// float32 or as strings.
func Write(w io.Writer, root *Group) error {
	e := encoder{out: make([]byte, superblockSize)}
	entry, err := e.group(root, 0)
	if err != nil {
		return fmt.Errorf("writing HDF5: %w", err)
	}
	copy(e.out, pack([]byte(Signature), []byte{0, 0, 0, 0, 0, 8, 8, 0}, []uint16{leafK, internalK, 0, 0},
		0, undefined, len(e.out), undefined, 0, entry, [24]byte{}))
	_, err = w.Write(e.out)
	return err
}

// pack concatenates fields, of which an int takes 8 bytes.
func pack(fields ...any) (b []byte) {
	for _, field := range fields {
		if n, ok := field.(int); ok {
			field = int64(n)
		}
		b, _ = binary.Append(b, le, field) // fails only for a type of no fixed size
	}
	return b
}

func padded(b []byte) []byte { return append(b, make([]byte, padding(len(b)))...) }

// An encoder appends structures to a file, children before their parents.
type encoder struct {
	out []byte

	// The global heap collection being filled.
	free, end  int // its unused part
	collection int
	index      uint16
}

// put appends b, with zeros up to size, and returns its address.
func (e *encoder) put(b []byte, size int) int {
	address := len(e.out)
	e.out = padded(append(append(e.out, b...), make([]byte, max(size-len(b), 0))...))
	return address
}

func message(kind uint16, body []byte) []byte {
	body = padded(body)
	return pack(kind, uint16(len(body)), uint32(0), body)
}

func (e *encoder) header(messages ...[]byte) int {
	body := slices.Concat(messages...)
	return e.put(pack(uint16(1), uint16(len(messages)), []uint32{1, uint32(len(body)), 0}, body), 0)
}

// text puts s in the global heap and returns a reference to it.
func (e *encoder) text(s string) []byte {
	const headerSize, minCollection = 16, 4096
	object := padded(pack(0, len(s), []byte(s)))
	if e.free+len(object)+headerSize > e.end {
		size := max(len(object)+2*headerSize, minCollection)
		e.collection, e.index = e.put(pack([]byte("GCOL"), uint32(1), size), size), 0
		e.free, e.end = e.collection+headerSize, e.collection+size
	}
	e.index++
	le.PutUint16(object, e.index)
	e.free += copy(e.out[e.free:], object)
	copy(e.out[e.free:], pack(0, e.end-e.free)) // object 0 is the free space
	return pack(uint32(len(s)), e.collection, uint32(e.index))
}

// array returns an array's datatype, dataspace and elements.
func (e *encoder) array(a *Array) (typ, space, data []byte, err error) {
	t := a.typ
	if t.isString() {
		var list []string
		list, err = a.Strings()
		for _, s := range list {
			if strings.Contains(s, "\x00") {
				err = errors.New("a string contains a NUL")
			}
			data = append(data, e.text(s)...)
		}
		t = datatype{class: classText, size: heapRefSize}
	} else if a.heap == nil {
		data, err = a.load()
	} else {
		var values []float32
		values, err = a.Float32s()
		t, data = datatype{class: classFloat, size: 4}, pack(values)
	}
	if err == nil && len(data) != a.Len()*t.size {
		err = fmt.Errorf("%d values do not have the shape %v", len(data)/t.size, a.Shape)
	}
	space = []byte{1, byte(len(a.Shape)), 7: 0}
	for _, d := range a.Shape {
		space = le.AppendUint64(space, uint64(d))
	}
	return t.encode(), space, data, err
}

func (e *encoder) dataset(a *Array) (int, error) {
	typ, space, data, err := e.array(a)
	address := undefined
	if len(data) > 0 {
		address = e.put(data, 0)
	}
	layout := pack([]byte{3, layoutContiguous}, address, len(data))
	return e.header(message(msgDataspace, space), message(msgDatatype, typ), message(msgLayout, layout)), err
}

func (e *encoder) attribute(name string, a *Array) ([]byte, error) {
	typ, space, data, err := e.array(a)
	body := pack([]uint16{1, uint16(len(name) + 1), uint16(len(typ)), uint16(len(space))},
		padded([]byte(name+"\x00")), padded(typ), space, padded(data))
	if err == nil && len(body) > math.MaxUint16 {
		err = fmt.Errorf("its %d values take over 64 KiB", a.Len())
	}
	return message(msgAttribute, body), err
}

func (e *encoder) group(g *Group, depth int) (address int, err error) {
	if depth > maxDepth {
		return 0, fmt.Errorf("groups nest over %d levels", maxDepth)
	}
	members := slices.AppendSeq(slices.Collect(maps.Keys(g.Groups)), maps.Keys(g.Datasets))
	slices.Sort(members)
	addresses := make([]int, len(members))
	for i, name := range members {
		switch {
		case name == "" || name == "." || strings.ContainsAny(name, "/\x00"):
			err = errors.New("not a valid name")
		case i > 0 && name == members[i-1]:
			err = errors.New("both a group and a dataset")
		case g.Groups[name] != nil:
			addresses[i], err = e.group(g.Groups[name], depth+1)
		default:
			addresses[i], err = e.dataset(g.Datasets[name])
		}
		if err != nil {
			return 0, fmt.Errorf("%q: %w", name, err)
		}
	}
	messages := [][]byte{message(msgSymbolTable, e.symbolTable(members, addresses))}
	for _, name := range slices.Sorted(maps.Keys(g.Attrs)) {
		m, err := e.attribute(name, g.Attrs[name])
		if err != nil {
			return 0, fmt.Errorf("attribute %q: %w", name, err)
		}
		messages = append(messages, m)
	}
	return e.header(messages...), nil
}

// An entry is a symbol or a node, with the heap offset of the last name in it.
type entry struct{ address, lastName int }

// symbolTable writes the index of a group's sorted members, and returns its message.
func (e *encoder) symbolTable(names []string, addresses []int) []byte {
	const noFreeBlock = 1
	heap := make([]byte, 8) // the empty name, which comes before all others
	var symbols, nodes []entry
	for i, name := range names {
		symbols = append(symbols, entry{addresses[i], len(heap)})
		heap = padded(append(heap, name+"\x00"...))
	}
	for part := range slices.Chunk(symbols, 2*leafK) {
		node := pack([]byte("SNOD"), []uint16{1, uint16(len(part))})
		for _, s := range part {
			node = append(node, pack(s.lastName, s.address, [24]byte{})...)
		}
		nodes = append(nodes, entry{e.put(node, 8+2*leafK*symbolSize), part[len(part)-1].lastName})
	}
	tree := e.btree(nodes, 0)
	return pack(tree, e.put(pack([]byte("HEAP"), uint32(0), len(heap), noFreeBlock, len(e.out)+32, heap), 0))
}

// btree writes one level of a B-tree and those above it, and returns the root.
func (e *encoder) btree(children []entry, level byte) int {
	const nodeSize = 24 + (4*internalK+1)*8
	var nodes []entry
	previous := entry{address: undefined}
	for len(children) > 0 || nodes == nil {
		n, next := min(len(children), 2*internalK), undefined
		if n < len(children) {
			next = len(e.out) + nodeSize
		}
		node := pack([]byte("TREE"), []byte{0, level}, uint16(n), previous.address, next, previous.lastName)
		for _, child := range children[:n] {
			node, previous = append(node, pack(child.address, child.lastName)...), child
		}
		previous.address = e.put(node, nodeSize)
		nodes, children = append(nodes, previous), children[n:]
	}
	if len(nodes) > 1 {
		return e.btree(nodes, level+1)
	}
	return previous.address
}
