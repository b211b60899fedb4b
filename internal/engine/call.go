package engine

import (
	"cmp"
	"slices"
	"unsafe"
)

// arguments is laid out for the assembly.
type arguments struct {
	// rows lists addresses: an offset in src, one in dst, and for some microkernels a
	// third. depth lists offsets from each of those in src. Both end with −1.
	rows, depth          []int32
	srcStride, dstStride int
	count                int
	header               int // bytes of constants before the weights
	epilogue
	orders *int32 // from packOrders
	ones   [2]int16
	ahead  int // from a product's weights to those that it prefetches
}

// An epilogue says what becomes of a microkernel's sums.
type epilogue struct {
	carry uint64 // the Requantizer's
	flags uint32
	// Each of these is repeated to fill its word. With flagFloat, zero is magicBits.
	// Codes of int16 are not lifted, and lift is the least of them.
	zero, top, lift uint32
	inverse, shift  int32 // for flagDivide; a Sum uses the shift too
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
	flagInOrder              // the columns of a row of four vectors are not interleaved
	flagLift                 // some operand of a sum is not yet unsigned
	flagDivide               // Winograd's sums need their exact division, and then their start
	flagBytes                // the codes are bytes, and not int16
	flagSubtract             // an aligned sum takes off its second operand
)

// A call runs a microkernel on offsets in a [Pipeline]'s memory. It then repeats
// that, each time with the offsets advanced.
type call struct {
	run       microkernel
	dst, src  int
	constants []byte
	repeats   int
	advance   struct{ dst, src, constants int }
	arguments
}

func runCalls(calls []call, memory []byte) {
	for i := range calls {
		c := &calls[i]
		for n := range c.repeats + 1 {
			dst, src := memory[c.dst+n*c.advance.dst:], memory[c.src+n*c.advance.src:]
			c.run((*byte)(unsafe.Pointer(&c.arguments)), dst, src, c.constants[n*c.advance.constants:])
		}
	}
}

// call returns a call of a microkernel that reads the first n offsets of each address,
// for a group of addresses at a time. The last address is repeated to fill its group.
func (p *Pipeline) call(run microkernel, at []address, n, group int) call {
	c := call{run: run}
	c.src = slices.MinFunc(at, func(a, b address) int { return cmp.Compare(a.src, b.src) }).src
	c.dst = slices.MinFunc(at, func(a, b address) int { return cmp.Compare(a.dst, b.dst) }).dst
	rows := make([]int32, 0, n*(len(at)+group))
	for i := range roundUp(len(at), group) {
		a := at[min(i, len(at)-1)]
		rows = append(rows, []int32{int32(a.src - c.src), int32(a.dst - c.dst), int32(a.third)}[:n]...)
	}
	c.rows, c.orders, c.ones = p.table(rows), &packOrders[p.lanes][0], [2]int16{1, 1}
	return c
}
