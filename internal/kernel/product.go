package kernel

import (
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
	inRuns              int // leading entries of depth that form runs, as in [wordsInRuns]; it may pass the end
	strideB, columns    int
	init                []int32   // nil for zeros
	scales              []float32 // of each column's sum, for ScaledInt16, which then stores floats
	block               int       // if not 0, the most entries of depth that ScaledInt16 sums before it scales them
	accumulate          bool      // start from c, and not from init
	toFloat             bool      // store an integer word's sums as float32
}

// runWords is how many adjacent words of a row some tiles take at once.
const runWords = 8

// wordsInRuns returns how much of a depth, from its start, is runs of runWords adjacent words.
func wordsInRuns(depth []int32) int {
	k := 0
	for k < len(depth) && (k%runWords == 0 || depth[k] == depth[k-1]+4) {
		k++
	}
	return k - k%runWords
}

// A tile is the kernel for a panel, which is a few vectors of a product's columns.
// full goes down the panel rows at a time, and single one row at a time. A tile of six
// rows may have a short form, with which it covers any even number of rows from four.
type tile struct {
	rows                int
	full, short, single func(args *byte) // of a tileArgs, which avo has no type for
}

const shortRows, maxTileRows = 4, 12

// tileArgs is laid out for the assembly.
type tileArgs struct {
	a, b, c, init       unsafe.Pointer
	scales              *float32
	rowsA, rowsC, depth *int32
	rows, depthLen      int
	inRuns              int
	strideB             int
	accumulate, toFloat int
	lastLanes           int      // a bit for each lane of the last vector that is stored
	laneMask            [8]int32 // the same, as a vector

	tailA, tailC [maxTileRows]int32 // room for rowsA and rowsC of the last rows
}

var zeros [parallel.Slack / 4]int32

// A sharedProduct is split among threads by rows, which changes no sum.
type sharedProduct struct {
	product
	parts int
	task  func(part int, s *parallel.Scratch) // runPart, bound once
}

const (
	// A thread takes a multiple of sharedRows, which most heights of tile divide.
	sharedRows = 24
	// It takes at least sharedWords multiplications, to repay fetching the operands to its core.
	sharedWords = 1 << 19
)

func (p *sharedProduct) runPart(part int, s *parallel.Scratch) {
	lo, hi := parallel.Split(ceilDiv(len(p.rowsA), sharedRows), p.parts, part)
	rows := p.product
	rows.rowsA, rows.rowsC = p.rowsA[lo*sharedRows:min(hi*sharedRows, len(p.rowsA))], p.rowsC[lo*sharedRows:]
	rows.runAlone(s)
}

// A threadState holds the arguments of a thread's products, which would otherwise escape to the heap.
type threadState struct {
	tile   tileArgs
	slide  slideArgs
	shared sharedProduct
}

func stateOf(s *parallel.Scratch) *threadState {
	if s.Kernel == nil {
		s.Kernel = new(threadState)
	}
	return s.Kernel.(*threadState)
}

// run computes the product, one block of its depth at a time.
func (p *product) run(s *parallel.Scratch) {
	rest := *p
	for p.block > 0 && len(rest.depth) > p.block {
		first := rest
		first.depth = rest.depth[:p.block]
		first.runBlock(s)
		rest.depth, rest.b = rest.depth[p.block:], rest.b[p.block*p.strideB:]
		rest.inRuns, rest.accumulate = max(rest.inRuns-p.block, 0), true
	}
	rest.runBlock(s)
}

// runBlock takes help from idle threads, if the product is large.
func (p *product) runBlock(s *parallel.Scratch) {
	parts := min(len(p.rowsA)/sharedRows, len(p.rowsA)*len(p.depth)*p.columns/sharedWords)
	if parts > 1 {
		parts = min(parts, s.IdleThreads())
	}
	if parts > 1 {
		shared := &stateOf(s).shared
		shared.product, shared.parts = *p, parts
		if shared.task == nil {
			shared.task = shared.runPart
		}
		done := s.Share(parts, shared.task)
		shared.product = product{} // lets go of the operands
		if done {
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
	args.inRuns = min(p.inRuns, len(p.depth)/runWords*runWords)
	args.accumulate, args.toFloat = flag(p.accumulate), flag(p.toFloat || p.scales != nil)
	args.a, args.init = unsafe.Pointer(&p.a[0]), unsafe.Pointer(&zeros)
	lanes := active.lanes
	for column := 0; column < p.columns; {
		// Panels are equally wide, since a narrow one is slow.
		left := ceilDiv(p.columns-column, lanes)
		width := ceilDiv(left, ceilDiv(left, len(tiles)))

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
		if p.scales != nil {
			args.scales = &p.scales[column]
		}
		if p.word.lanewise() {
			args.a = unsafe.Pointer(&p.a[column*p.word.size()])
		}
		tiles[width-1].run(args, p.rowsA, p.rowsC)
		column += width * lanes
	}
	args.a, args.b, args.c = nil, nil, nil // lets go of the operands
}

// run computes the rows of the panel that args describe.
func (t tile) run(args *tileArgs, rowsA, rowsC []int32) {
	call := func(kernel func(*byte), rowsA, rowsC []int32) {
		args.rowsA, args.rowsC, args.rows = &rowsA[0], &rowsC[0], len(rowsA)
		kernel((*byte)(unsafe.Pointer(args)))
	}
	rows := len(rowsA)
	if t.short != nil && rows%2 == 0 && rows%t.rows != 0 && rows >= shortRows {
		whole := rows - shortRows
		if whole%t.rows != 0 { // two rows are over, and two short tiles take them with the last six
			whole -= shortRows
		}
		if whole > 0 {
			call(t.full, rowsA[:whole], rowsC)
		}
		call(t.short, rowsA[whole:], rowsC[whole:])
		return
	}
	whole := rows - rows%t.rows
	if whole > 0 {
		call(t.full, rowsA[:whole], rowsC)
	}
	tail := rows - whole
	switch {
	case tail > 2:
		// The last row stands in for those that the tile lacks.
		for i := range t.rows {
			row := min(whole+i, rows-1)
			args.tailA[i], args.tailC[i] = rowsA[row], rowsC[row]
		}
		call(t.full, args.tailA[:t.rows], args.tailC[:])
	case tail > 0:
		call(t.single, rowsA[whole:], rowsC[whole:])
	}
}

// flag returns 1 for true and 0 for false.
func flag(b bool) int {
	if b {
		return 1
	}
	return 0
}
