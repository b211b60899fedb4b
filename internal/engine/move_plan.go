package engine

import (
	"math"
	"math/bits"
	"slices"
	"unsafe"

	"github.com/go-qat/qat/internal/parallel"
)

// A movePlan gathers the calls for a part of a [Move]. It copies long pieces, and shuffles short ones together.
type movePlan struct {
	p        *Pipeline
	kinds    []moveKind // the keys of places, in a fixed order
	places   map[moveKind][]address
	patterns []byte
	known    map[shuffle]int // the offset of each one's pattern
}

// A moveKind is what the addresses of one call share.
type moveKind struct {
	operand int32
	width   int // of a copy, or 0 for a shuffle
	add     byte
}

// A shuffle says where each of its bytes comes from, and what is added to it.
type shuffle struct {
	sources [shuffleBytes]int // from the first in memory, or −1
	add     [shuffleBytes]byte
}

// A pick takes bytes from the 16 at a distance from a shuffle's first source. It is laid out for the assembly.
type pick struct {
	_        int64 // a negative int32 in this place ends the picks
	distance int64
	indices  [shuffleBytes]byte
}

const (
	shuffleBytes = 16
	pickBytes    = int(unsafe.Sizeof(pick{}))
	noIndex      = 128
)

func newMovePlan(p *Pipeline) *movePlan {
	return &movePlan{p: p, places: map[moveKind][]address{}, known: map[shuffle]int{}}
}

func (m *movePlan) add(kind moveKind, at ...address) {
	if m.places[kind] == nil {
		m.kinds = append(m.kinds, kind)
	}
	m.places[kind] = append(m.places[kind], at...)
}

// addRow makes the pieces of a row that lies from start up to end. It may
// overwrite the gaps between them, and overruns a row that is shorter than a shuffle.
func (m *movePlan) addRow(pieces []piece, start, end int) {
	for i, done := 0, start; i < len(pieces); {
		c := pieces[i]
		switch {
		case c.end() <= done:
			i++
		case c.copied():
			room := end - c.dst
			next := slices.IndexFunc(pieces[i+1:], piece.copied)
			if next >= 0 {
				room = pieces[i+1+next].dst - c.dst
			}
			m.addCopy(c, room)
			done = c.end()
		default:
			dst, first := max(min(max(c.dst, done), end-shuffleBytes), start), i
			for first > 0 && pieces[first-1].end() > dst {
				first--
			}
			m.addShuffle(pieces[first:], dst)
			done = dst + shuffleBytes
		}
	}
}

// addCopy makes a piece. It may overwrite up to room bytes, since the shuffles come after the copies.
func (m *movePlan) addCopy(c piece, room int) {
	width := 1 << bits.Len(uint(c.n-1))
	if width > room {
		width /= 2
	}
	width = min(width, m.p.bytes())
	m.add(moveKind{c.operand, width, c.add}, cover([]run{{c.address, c.n, address{src: 1, dst: 1}}}, width)...)
}

// addShuffle makes the 16 bytes at dst from the first pieces.
func (m *movePlan) addShuffle(pieces []piece, dst int) {
	var s shuffle
	kind, first := moveKind{operand: Padding}, math.MaxInt
	for i := range s.sources {
		s.sources[i] = -1
	}
	for _, c := range pieces {
		if c.dst >= dst+shuffleBytes {
			break
		}
		for at := max(c.dst, dst); at < min(c.end(), dst+shuffleBytes); at++ {
			s.add[at-dst] = c.add
			if c.operand == Padding {
				continue
			}
			s.sources[at-dst] = c.src + at - c.dst
			if s.sources[at-dst] < first {
				kind.operand, first = c.operand, s.sources[at-dst]
			}
		}
	}
	for i, source := range s.sources {
		s.sources[i] = max(source-first, -1)
	}
	if kind.operand == Padding {
		first = 0
	}
	pattern, ok := m.known[s]
	if !ok {
		pattern = len(m.patterns)
		m.known[s], m.patterns = pattern, s.appendPattern(m.patterns)
	}
	m.add(kind, address{first, dst, pattern})
}

// appendPattern appends the shuffle as [plainShuffle] reads it, with at least one pick.
func (s shuffle) appendPattern(b []byte) []byte {
	b = append(b, s.add[:]...)
	for distance := 0; distance != math.MaxInt; {
		k, next := pick{distance: int64(distance)}, math.MaxInt
		for i, source := range s.sources {
			k.indices[i] = noIndex
			if source >= distance+shuffleBytes {
				next = min(next, source)
			} else if source >= distance {
				k.indices[i] = byte(source - distance)
			}
		}
		b, distance = append(b, unsafe.Slice((*byte)(unsafe.Pointer(&k)), pickBytes)...), next
	}
	return append(b, parallel.View[byte]([]int64{-1})...)
}

func (m *movePlan) calls() (calls []call) {
	p, patterns := m.p, m.p.constants(len(m.patterns))
	copy(patterns, m.patterns)
	slices.SortStableFunc(m.kinds, func(a, b moveKind) int { return b.width - a.width })
	for _, kind := range m.kinds {
		var c call
		if kind.width == 0 {
			c = p.call(p.shuffle, m.places[kind], 3, 1)
			c.constants = patterns
		} else {
			c = p.call(p.copy[bits.Len(uint(p.bytes()/kind.width))-1], m.places[kind], 2, 1)
			c.lift = repeated(int32(kind.add))
		}
		calls = append(calls, c)
	}
	return calls
}
