package engine

import (
	"unsafe"

	"github.com/go-qat/qat/internal/parallel"
)

// A microkernel is a kernel of the integer engine. It is given its call's
// [arguments], and memory that has Slack. The plainKernels define them.
type microkernel func(arguments *byte, dst, src, constants []byte)

// kernelSet are the microkernels of one path.
type kernelSet struct {
	lanes int      // of 32 bits, in a vector
	word  wordType // the fastest for products of 8-bit codes
	// planar says that a vector of int16Word words holds all their first elements,
	// and then all their second.
	planar bool
	words  [wordTypes]wordKernels

	winogradOut []microkernel // by width in vectors, from 1
	copy        []microkernel // of a vector, and then of half as much each, down to a word

	// nonzeros, if there is one, makes the list for sparse, which goes by its vectors of results, from 1.
	nonzeros microkernel
	sparse   []microkernel

	widen, add, largest                               microkernel
	winogradIn8To8, winogradIn8To16, winogradIn16To16 microkernel
}

type wordKernels struct {
	products []tile
	// crossed, if there are any, are products of one vector that fetch half as
	// often. They take two words at a time, for the even lanes and the odd, with two
	// vectors of weights. The second's sums belong to each lane's neighbour.
	crossed []tile
	// packed, if there is one, is a product of one row that fetches half as much. An element
	// holds a weight of the first four vectors high, and one of the others low. For
	// int16Word the two are added, and the depth has segments.
	packed tile
	// paired, if there are any, are products for a [pairing]. A tile's rows are
	// followed by one that has the place of their correction.
	paired     []tile
	correction microkernel
	lanewise   microkernel
	slide      [2]microkernel // by stride, from 1
}

// A tile is a product that makes so many rows and vectors of sums at a time.
type tile struct {
	rows, vectors int
	run           microkernel
}

// bytes returns the size of a vector.
func (k *kernelSet) bytes() int { return 4 * k.lanes }

// widest returns the most vectors in a tile of several rows.
func (k *kernelSet) widest() int { return len(k.winogradOut) }

// fastestTile returns the best product of so many vectors for so many rows, and its
// time for each word of depth. Times are counted in vector instructions.
func fastestTile(tiles []tile, rows, vectors int) (best tile, time int) {
	const latency = 8 // of a multiplication, during which so many others can start
	for _, t := range tiles {
		cost := ceilDiv(rows, t.rows) * (max(t.rows*t.vectors, (t.rows+t.vectors)*5/4, latency) + 1)
		if t.vectors == vectors && (best.run == nil || cost < time) {
			best, time = t, cost
		}
	}
	return best, time
}

// setWeight sets one element of the word in a column of packed vectors.
func (k *kernelSet) setWeight(vectors []byte, w wordType, column, element int, weight int16) {
	switch lane := column & (k.lanes - 1); {
	case w != int16Word:
		vectors[4*column+element] = byte(weight)
	case k.planar:
		parallel.View[int16](vectors)[2*column-lane+element*k.lanes] = weight
	default:
		parallel.View[int16](vectors)[2*column+element] = weight
	}
}

// packedColumn returns which of a panel's columns makes its result j. Where packing
// takes four vectors from one row, they are interleaved so as to come out in order.
func packedColumn(lanes, vectors, j int) int {
	if vectors%4 != 0 {
		return j
	}
	i := j & (4*lanes - 1)
	return j - i + i/4%4*lanes + i/16*4 + i%4
}

// packOrders has, by the number of lanes, the vector of lanes that undoes the
// interleaving of packs. For 16 it also has the halves that a pack takes.
var packOrders = [...][]int32{4: {0}, 8: {0, 4, 1, 5, 2, 6, 3, 7}, 16: func() []int32 {
	orders := parallel.Make[int32](32)
	for i := range 16 {
		first := int32(i/4*8 + i/2%2*32 + i%2*4)
		orders[i], orders[16+i] = int32(i%4*4+i/4), first|(first+2)<<16
	}
	return orders
}()}

// arguments is laid out for the assembly.
type arguments struct {
	// rows lists offsets: in src, in dst, and for some microkernels a third. depth
	// lists offsets from each of those in src. Both end with a negative one.
	rows, depth          []int32
	srcStride, dstStride int
	count                int
	header               int // bytes of constants before the weights
	epilogue
	orders *int32 // from packOrders
	ones   [2]int16
}

// An epilogue says what becomes of a microkernel's sums.
type epilogue struct {
	carry           uint64
	flags           uint32
	zero, top, lift uint32 // each repeated to fill the word; with flagFloat, zero is magicBits
	inverse, shift  int32
}

// The flags of an [epilogue].
const (
	flagCodes    = 1 << iota // store codes, and not sums
	flagFloat                // rescale in float32
	flagFull                 // some Pre or Sign matters
	flagShort                // the results in float32 fit 16 bits
	flagTrim                 // saturate at top, and add lift
	flagExcept               // the count of a sum's exceptions is not 0
	flagEven                 // a tile's rows are srcStride apart in src
	flagAdjacent             // a tile's rows follow each other in dst
	flagUnrolled             // a row of four vectors holds several pixels, so its columns are not interleaved
	flagLift                 // some operand of a sum is not yet unsigned
	flagDivide               // Winograd's sums need their exact division, and then their start
)

// A call runs a microkernel on places in a [Pipeline]'s memory, and then again so
// many times with each place a step further on.
type call struct {
	run       microkernel
	dst, src  int
	constants []byte
	again     int
	step      struct{ dst, src, constants int }
	arguments
}

func runCalls(calls []call, memory []byte) {
	for i := range calls {
		c := &calls[i]
		for n := range c.again + 1 {
			c.run((*byte)(unsafe.Pointer(&c.arguments)), memory[c.dst+n*c.step.dst:], memory[c.src+n*c.step.src:], c.constants[n*c.step.constants:])
		}
	}
}

func repeated(b int32) uint32 { return uint32(uint8(b)) * 0x01010101 }

// flag returns 1 for true and 0 for false.
func flag(b bool) int {
	if b {
		return 1
	}
	return 0
}

func ceilDiv(n, by int) int { return (n + by - 1) / by }
func roundUp(n, to int) int { return ceilDiv(n, to) * to }
