package kernel

import (
	"math"
	"unsafe"

	"github.com/go-qat/qat/internal/parallel"
)

// A product multiplies matrices of words:
//
//	c[rowsC[i] + 4j] = init[j] + Σ_k a[rowsA[i] + depth[k]] · b[k×strideB + 4j]
//
// for each column j. All offsets are in bytes. With a lanewise word, a's offset
// also moves on by one element for each column. Operands need Slack.
type product struct {
	word                Word
	a, b, c             []byte
	rowsA, rowsC, depth []int32
	strideB, columns    int
	init                []int32 // nil for zeros
	accumulate          bool    // start from c, and not from init
	toFloat             bool    // store an integer word's sums as float32
}

// A tile runs down a panel of a product's columns, so many rows at a time or one.
type tile struct {
	rows         int
	full, single func(args *byte)
}

const maxTileRows = 12

// tileArgs is laid out for the assembly.
type tileArgs struct {
	a, b, c, init       unsafe.Pointer
	rowsA, rowsC, depth *int32
	rows, depthLen      int
	strideB             int
	accumulate, toFloat int
	lastLanes           int      // a bit for each lane of the last vector that is stored
	laneMask            [8]int32 // the same, as a vector

	tailA, tailC [maxTileRows]int32
}

var zeros [parallel.Slack / 4]int32

// A sharedProduct is dealt by rows, which changes no sum.
type sharedProduct struct {
	product
	parts int
	task  func(part int, s *parallel.Scratch) // runPart, bound once
}

// A part of a product takes so many rows at a time, which fill most tiles, and at
// least so many words of products, which repay another core's fetching them.
const sharedRows, sharedWords = 24, 1 << 19

func (p *sharedProduct) runPart(part int, s *parallel.Scratch) {
	lo, hi := parallel.Split(ceilDiv(len(p.rowsA), sharedRows), p.parts, part)
	rows := p.product
	rows.rowsA, rows.rowsC = p.rowsA[lo*sharedRows:min(hi*sharedRows, len(p.rowsA))], p.rowsC[lo*sharedRows:]
	rows.runAlone(s)
}

// A threadState holds the arguments of a thread's products, which would otherwise escape to the heap.
type threadState struct {
	tile   tileArgs
	shared sharedProduct
}

func stateOf(s *parallel.Scratch) *threadState {
	if s.Kernel == nil {
		s.Kernel = new(threadState)
	}
	return s.Kernel.(*threadState)
}

// run takes help from idle threads, if the product is large.
func (p *product) run(s *parallel.Scratch) {
	parts := min(len(p.rowsA)/sharedRows, len(p.rowsA)*len(p.depth)*p.columns/sharedWords)
	if parts > 1 {
		parts = min(parts, s.IdleThreads())
	}
	if shared := &stateOf(s).shared; parts > 1 {
		if shared.product, shared.parts = *p, parts; shared.task == nil {
			shared.task = shared.runPart
		}
		done := s.Share(parts, shared.task)
		if shared.product = (product{}); done {
			return
		}
	}
	p.runAlone(s)
}

func (p *product) runAlone(s *parallel.Scratch) {
	tiles := active.tiles[p.word]
	if tiles == nil {
		p.plain(s)
		return
	}
	args := &stateOf(s).tile
	args.depth, args.depthLen, args.strideB = unsafe.SliceData(p.depth), len(p.depth), p.strideB
	args.accumulate, args.toFloat = flag(p.accumulate), flag(p.toFloat)
	args.a, args.init = unsafe.Pointer(&p.a[0]), unsafe.Pointer(&zeros)
	lanes, rows := active.lanes, len(p.rowsA)
	for column := 0; column < p.columns; {
		// Panels are equally wide, since a narrow one is slow.
		left := (p.columns - column + lanes - 1) / lanes
		panels := (left + len(tiles) - 1) / len(tiles)
		width := (left + panels - 1) / panels
		t := tiles[width-1]

		last := min(p.columns-column-(width-1)*lanes, lanes)
		args.lastLanes = 1<<last - 1
		if last < lanes {
			for i := range args.laneMask {
				args.laneMask[i] = -int32(flag(i < last))
			}
		}
		args.c = unsafe.Pointer(&p.c[4*column])
		if len(p.depth) > 0 {
			args.b = unsafe.Pointer(&p.b[4*column])
		}
		if p.init != nil {
			args.init = unsafe.Pointer(&p.init[column])
		}
		if p.word.lanewise() {
			args.a = unsafe.Pointer(&p.a[column*p.word.size()])
		}

		call := func(f func(*byte), rowsA, rowsC []int32) {
			args.rowsA, args.rowsC, args.rows = &rowsA[0], &rowsC[0], len(rowsA)
			f((*byte)(unsafe.Pointer(args)))
		}
		whole := rows - rows%t.rows
		if whole > 0 {
			call(t.full, p.rowsA[:whole], p.rowsC)
		}
		if tail := rows - whole; tail > 2 {
			// The last row stands in for those that the tile lacks.
			for i := range t.rows {
				row := min(whole+i, rows-1)
				args.tailA[i], args.tailC[i] = p.rowsA[row], p.rowsC[row]
			}
			call(t.full, args.tailA[:t.rows], args.tailC[:])
		} else if tail > 0 {
			call(t.single, p.rowsA[whole:], p.rowsC[whole:])
		}
		column += width * lanes
	}
}

func flag(b bool) int {
	if b {
		return 1
	}
	return 0
}

func (p *product) plain(s *parallel.Scratch) {
	defer s.Release(s.Mark())
	sums := parallel.Borrow[int32](s, p.columns)
	for i, row := range p.rowsA {
		out := parallel.View[int32](p.c[p.rowsC[i]:][:4*p.columns])
		switch {
		case p.accumulate:
			copy(sums, out)
		case p.init != nil:
			copy(sums, p.init)
		default:
			clear(sums)
		}
		for k, offset := range p.depth {
			p.word.MultiplyAdd(sums, p.a[row+offset:], parallel.View[uint32](p.b[k*p.strideB:][:4*p.columns]))
		}
		if p.toFloat && p.word.integer() {
			for j, sum := range sums {
				sums[j] = int32(bits(float32(sum)))
			}
		}
		copy(out, sums)
	}
}

// MultiplyAdd adds the product of the word at a and each word of b to sums,
// which hold float32 bits unless the word is an integer one.
func (w Word) MultiplyAdd(sums []int32, a []byte, b []uint32) {
	reals := parallel.View[float32](sums)[:len(b)]
	sums = sums[:len(b)]
	switch w {
	case Float32:
		x := parallel.View[float32](a[:4])[0]
		for j, word := range b {
			reals[j] += x * math.Float32frombits(word)
		}
	case BFloat16:
		x := parallel.View[uint16](a[:4])
		for j, word := range b {
			reals[j] += fromBFloat16(uint32(x[0]))*fromBFloat16(word) + fromBFloat16(uint32(x[1]))*fromBFloat16(word>>16)
		}
	case Int16:
		x := parallel.View[int16](a[:4])
		x0, x1 := int32(x[0]), int32(x[1])
		for j, word := range b {
			sums[j] += x0*int32(int16(word)) + x1*(int32(word)>>16)
		}
	case Uint8, Int8:
		for k, code := range a[:4] {
			x := int32(code)
			if w == Int8 {
				x = int32(int8(code))
			}
			for j, word := range b {
				sums[j] += x * int32(int8(word>>(8*k)))
			}
		}
	case laneFloat32:
		for j, x := range parallel.View[float32](a[:4*len(b)]) {
			reals[j] += x * math.Float32frombits(b[j])
		}
	case laneUint8:
		for j, x := range a[:len(b)] {
			sums[j] += int32(x) * int32(b[j])
		}
	}
}
