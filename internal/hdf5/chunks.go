package hdf5

import (
	"bytes"
	"compress/zlib"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/go-qat/qat/internal/shapes"
)

const (
	filterDeflate = 1
	filterShuffle = 2
)

var filterNames = map[int]string{
	3: "fletcher32", 4: "szip", 5: "nbit", 6: "scaleoffset", 32000: "lzf", 32001: "blosc", 32015: "zstd",
}

// The chunks of a file may together inflate to freeInflation bytes plus
// maxInflation times its size. Trained weights shrink by less than half.
const (
	freeInflation = 32 << 20
	maxInflation  = 32
)

// A tiling is an array stored as chunks of one shape.
type tiling struct {
	shape, tile []int
	size        int // of an element
	tileBytes   int
	filters     []int
	chunks      []chunk
}

type chunk struct {
	data    []byte
	skipped int // a bit for each filter that was not applied
	origin  []int
}

func readFilters(c *cursor) (ids []int) {
	const firstCustom = 256 // in version 2, only such a filter has a name
	version, n := c.int(1), c.int(1)
	if version == 1 {
		c.skip(6)
	} else if version != 2 {
		c.fail("unsupported: filter pipeline version %d", version)
	}
	for range n {
		id, nameSize := c.int(2), 0
		if version == 1 || id >= firstCustom {
			nameSize = c.int(2)
		}
		c.skip(2)
		values := c.int(2)
		c.skip(nameSize + 4*values)
		if version == 1 {
			c.skip(padding(4 * values))
		}
		ids = append(ids, id)
	}
	if n > 4 {
		c.fail("unsupported: a pipeline of %d filters", n)
	}
	return ids
}

func (p *parser) chunked(a *Array, version int, layout, filters *cursor) *tiling {
	t := &tiling{shape: slices.Clone(a.Shape), size: a.typ.size}
	if filters != nil {
		t.filters = readFilters(filters)
	}
	if version > 3 {
		p.indexedChunks(t, layout)
		return t
	}
	rank, tree := len(t.shape), 0
	if layout.int(1) == rank+1 {
		tree, t.tile = layout.int(8), readShape(layout, rank, 4, t.size)
	}
	if p.checkTile(t) && tree != undefined {
		p.btree(tree, 16+8*rank, maxLevels, func(key *cursor, address int) {
			p.addChunk(t, chunk{p.at(address).claim(key.int(4)).rest, key.int(4), readShape(key, rank, 8, 1)})
		})
	}
	return t
}

// checkTile works out the size of a chunk, and reports whether the file is still sound.
func (p *parser) checkTile(t *tiling) bool {
	if len(t.tile) == 0 || slices.Contains(t.tile, 0) {
		p.fail("damaged: an array of shape %v has chunks of shape %v", t.shape, t.tile)
	}
	t.tileBytes = shapes.Size(t.tile) * t.size
	return p.err == nil
}

func (p *parser) addChunk(t *tiling, c chunk) {
	p.count()
	t.chunks = append(t.chunks, c)
	p.inflated += t.tileBytes
	if p.inflated > freeInflation+maxInflation*len(p.data) {
		p.fail("too large: its compressed arrays inflate to over %d times its size", maxInflation)
	}
}

// tiles returns the number of chunks that cover the array.
func (t *tiling) tiles() int {
	n := 1
	for i, d := range t.shape {
		n *= (d + t.tile[i] - 1) / t.tile[i]
	}
	return n
}

// assemble returns the whole array.
func (t *tiling) assemble() ([]byte, error) {
	if len(t.chunks) != t.tiles() {
		return nil, errUnwritten
	}
	whole := make([]byte, shapes.Size(t.shape)*t.size)
	for i, c := range t.chunks {
		inOrder := i == 0 || slices.Compare(t.chunks[i-1].origin, c.origin) < 0
		for axis, start := range c.origin {
			if start >= t.shape[axis] || start%t.tile[axis] != 0 || !inOrder {
				return nil, fmt.Errorf("damaged: a chunk is misplaced at %v", c.origin)
			}
		}
		data, err := t.unfilter(c)
		if err != nil {
			return nil, err
		}
		t.place(whole, data, c.origin, 0)
	}
	return whole, nil
}

// place copies a chunk, less what overhangs the array, from an axis on.
func (t *tiling) place(dst, src []byte, origin []int, axis int) {
	dstStep, srcStep := len(dst)/t.shape[axis], len(src)/t.tile[axis]
	dst = dst[origin[axis]*dstStep:]
	if axis == len(origin)-1 {
		copy(dst, src)
		return
	}
	for ; len(dst) > 0 && len(src) > 0; dst, src = dst[dstStep:], src[srcStep:] {
		t.place(dst[:dstStep], src[:srcStep], origin, axis+1)
	}
}

func (t *tiling) unfilter(c chunk) ([]byte, error) {
	data := c.data
	for i, id := range slices.Backward(t.filters) {
		switch {
		case c.skipped>>i&1 != 0:
		case id == filterShuffle:
			data = unshuffle(data, t.size)
		case id == filterDeflate:
			r, err := zlib.NewReader(bytes.NewReader(data))
			if err == nil {
				data, err = io.ReadAll(io.LimitReader(r, int64(t.tileBytes)+8))
			}
			if err != nil {
				return nil, fmt.Errorf("damaged: %w", err)
			}
		default:
			return nil, fmt.Errorf("unsupported: filter %d %s", id, filterNames[id])
		}
	}
	if len(data) != t.tileBytes {
		return nil, errors.New("damaged: a chunk has the wrong size")
	}
	return data, nil
}

// unshuffle makes elements of all their first bytes, then all their second, and so on.
func unshuffle(planes []byte, size int) []byte {
	data, n := slices.Clone(planes), len(planes)/size
	for i, b := range planes[:n*size] {
		data[i%n*size+i/n] = b
	}
	return data
}
