package engine

import (
	"slices"

	"github.com/go-qat/qat/internal/parallel"
	"github.com/go-qat/qat/internal/shapes"
)

// A pairing makes two products with one multiplication, by Winograd's identity
// for inner products:
//
//	x₀w₀ + x₁w₁ = (x₀ + w₁)(x₁ + w₀) − x₀x₁ − w₀w₁.
//
// The last term is constant, and joins the bias. The one before is a row's correction,
// which all its columns share. Each sum must fit an element, and for uint8Word the
// second is made signed by taking 128 off x₁.
//
// Words are taken in threes, a pair and a single one, which is two multiplications
// and two additions for three products.
type pairing struct {
	word  wordType
	pairs int
	order []int // of the words: each pair with a single one, and then the rest
	// depth has an offset and a length for each run of words. The run has three pieces of that
	// length: the x₀, the x₁ and the single words. After a −1 come the offsets of the other words.
	depth []int32

	// For the correction: the offsets of a vector of x₀ and of its x₁, and a mask of the lanes that count.
	operands []int32
	masks    []byte
}

// newPairing returns nil unless pairs are exact and faster for a product of rows × vectors.
// Each term must cover all its columns, and sums is the range of an input plus a weight.
func newPairing[W weight](p *Pipeline, w wordType, terms []term[W], sums interval, rows, vectors int) *pairing {
	const reachable = 1 << 30 // past which a 32-bit offset might not reach the corrections
	if p.words[w].paired == nil || !sums.within(w.limits()) || rows < correctionRows || p.size > reachable {
		return nil
	}
	// Words with a gap stay single, since what lies there may be anything.
	depth := depthOf(terms, 4)
	filled, k := make([]int, len(depth)), 0
	for _, t := range terms {
		k += flag(t.offset >= int(depth[k])+4)
		filled[k]++
	}
	q := &pairing{word: w}
	var runs, rest []int32
	var singles, counts []int
	for k := 0; k < len(depth); {
		n := 0
		for k+n < len(depth) && filled[k+n] == w.elements() && int(depth[k+n]-depth[k]) == 4*n {
			n++
		}
		n /= 3
		if n == 0 {
			singles, rest, k = append(singles, k), append(rest, depth[k]), k+1
			continue
		}
		for i := range n {
			q.order = append(q.order, k+i, k+n+i, k+2*n+i)
			if i%p.lanes == 0 {
				q.operands = append(q.operands, depth[k+i], depth[k+n+i])
				counts = append(counts, min(n-i, p.lanes))
			}
		}
		runs, k = append(runs, depth[k], int32(4*n)), k+3*n
	}
	// What the pairs save must pay for the corrections and for a slower start.
	// A tile of one vector saves nothing, since it waits for its loads.
	q.pairs = len(q.order) / 3
	if (vectors-1)*q.pairs*p.pairsSave() < 20*(6*len(counts)+4) {
		return nil
	}
	q.order, q.depth = append(q.order, singles...), p.table(slices.Concat(runs, []int32{-1}, rest))
	q.operands, q.masks = p.table(q.operands), p.constants(len(counts)*p.bytes())
	for i, n := range counts {
		shapes.Fill(q.masks[i*p.bytes():][:4*n], 0xff)
	}
	return q
}

// pairsSave returns the percentage of a deep product's time that pairs save. It is small where a
// multiplication needs an addition of its own anyway, as it does on a path with no word of bytes.
func (k *kernelSet) pairsSave() int {
	if k.word == int16Word {
		return 6
	}
	return 20
}

// arrange turns a packed panel, with its starts, into one that takes pairs, if it is wide enough.
func (q *pairing) arrange(p *Pipeline, pn *panel) {
	if q == nil || pn.vectors == 1 {
		return
	}
	pn.paired, pn.tiles, pn.depth = true, p.words[q.word].paired, q.depth
	columns := pn.vectors * p.lanes
	for matrix := range slices.Chunk(pn.constants, pn.size) {
		starts, weights := parallel.View[int32](matrix), parallel.View[uint32](matrix[pn.header:])
		words := slices.Collect(slices.Chunk(slices.Clone(weights), columns))
		for i, k := range q.order {
			copy(weights[i*columns:], words[k])
		}
		for i := range q.pairs {
			first, second := weights[3*i*columns:], weights[(3*i+1)*columns:]
			for j := range columns {
				w0, w1 := first[j], second[j]
				first[j], second[j] = w1, w0
				if q.word == int16Word {
					starts[j] -= int32(int16(w0))*int32(int16(w1)) + int32(w0)>>16*(int32(w1)>>16)
					continue
				}
				second[j] ^= 0x80808080
				for shift := 0; shift < 32; shift += 8 {
					starts[j] -= (int32(int8(w0>>shift)) - 128) * int32(int8(w1>>shift))
				}
			}
		}
	}
}

// correctionRows is how many rows have their correction worked out at a time.
const correctionRows = 8

// correctionBytes returns the room for the rows' corrections.
func correctionBytes(rows int) int { return 4 * roundUp(rows+correctionRows, correctionRows) }

// correction returns the call, if any is needed, that stores the rows' correction at a place.
func (q *pairing) correction(p *Pipeline, rows []address, at int) []call {
	if q == nil {
		return nil
	}
	places := addresses(0, len(rows), 1, func(i, _ int) address { return address{src: rows[i].src, dst: at + 4*i} })
	c := p.call(p.words[q.word].correction, places, 2, correctionRows)
	c.constants, c.depth = q.masks, q.operands
	c.srcStride, c.flags = regularity(rows, correctionRows, 0)
	return []call{c}
}

// withCorrections returns the rows in tiles of that height, each followed by the address of its corrections.
func withCorrections(rows []address, height, at int) (tiles []address) {
	for first := 0; first < len(rows); first += height {
		for i := range height {
			tiles = append(tiles, rows[min(first+i, len(rows)-1)])
		}
		tiles = append(tiles, address{src: at + 4*first, dst: rows[0].dst})
	}
	return tiles
}
