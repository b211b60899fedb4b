package engine

import (
	"github.com/go-qat/qat/internal/parallel"
)

// A microkernel is an inner loop of the engine. It is given a pointer to its call's
// [arguments], and memory that has [parallel.Slack]. The [plainKernels] define them.
type microkernel func(arguments *byte, dst, src, constants []byte)

// A kernelSet is the microkernels of one path.
type kernelSet struct {
	lanes int      // of 32 bits, in a vector
	word  wordType // the fastest for products of 8-bit codes
	// planar says that a vector of int16Word words holds all their first elements,
	// and then all their second.
	planar bool
	words  [wordTypes]wordKernels

	winogradOut []microkernel // by width in vectors, from 1
	copy        []microkernel // of a vector, and then of half as much each, down to a word
	widen       []microkernel // as copy, but each byte becomes an int16

	// nonzeros, which may be nil, lists the inputs that sparse multiplies.
	nonzeros microkernel
	sparse   []microkernel // by width in vectors of codes, from 1

	// elementwise goes by combination, and then by the size of the operands' codes, from 1.
	elementwise [combinations][2]microkernel

	lanewiseWide, largestWide                         microkernel // for inputs of int16
	shuffle, lookUp                                   microkernel
	add, largest                                      microkernel
	winogradIn8To8, winogradIn8To16, winogradIn16To16 microkernel
}

// wordKernels are the microkernels for one type of word. A path may lack any but the products.
type wordKernels struct {
	// products compute sums[j] += Σ_k x[k]·w[k][j], for the words x of each row.
	products []tile

	// crossed are products one vector wide, whose time would go on loading x. They load two
	// words at once, x[0] into the even lanes and x[1] into the odd, and keep two sums:
	//
	//	own[j]   += x[j%2] · w[j%2][j]
	//	other[j] += x[j%2] · w[j%2][j^1]
	//
	// At the end, sums[j] = own[j] + other[j^1].
	crossed []tile

	// packed is a product of one row, whose time would go on loading w. It keeps two
	// weights in an element: that of column j in the high half, and that of column
	// j + 4×lanes in the low. For int16Word the element is 256×high + low.
	packed tile

	// paired are products by the identity of a [pairing], and correction computes
	// the term that they take off. The rows of a tile are followed by the address of that.
	paired     []tile
	correction microkernel

	// lanewise computes sums[j] += Σ_tap x[tap][j]·w[tap][j], for a depthwise convolution.
	lanewise microkernel
	// slide does the same down a column, for a window of three rows. It goes by stride, from 1.
	// For int16Word it multiplies bytes all the same, and each row of weights is a [factoredRow].
	slide [2]microkernel
}

// A tile is a product that makes rows × vectors of sums at a time.
type tile struct {
	rows, vectors int
	run           microkernel
}

// bytes returns the size of a vector.
func (k *kernelSet) bytes() int { return 4 * k.lanes }

// widest returns the most vectors in a tile of several rows.
func (k *kernelSet) widest() int { return len(k.winogradOut) }

// fastestTile returns the best tile for a product of rows × vectors, and its time
// for each word of depth. Times are counted in vector instructions.
func fastestTile(tiles []tile, rows, vectors int) (best tile, time int) {
	// A tile is bound by its multiplications, by its loads, or by the latency of one multiplication.
	const latency = 8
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
	setWeights(k, vectors, w, []int{column}, element, []int16{weight})
}

// setWeights is setWeight for each of the weights, with its column.
func setWeights[W weight](k *kernelSet, vectors []byte, w wordType, columns []int, element int, weights []W) {
	halves, columns := parallel.View[int16](vectors), columns[:len(weights)]
	switch {
	case w != int16Word:
		for j, column := range columns {
			vectors[4*column+element] = byte(weights[j])
		}
	case k.planar:
		for j, column := range columns {
			halves[2*column-column&(k.lanes-1)+element*k.lanes] = int16(weights[j])
		}
	default:
		for j, column := range columns {
			halves[2*column+element] = int16(weights[j])
		}
	}
}

// packedColumn returns which of a panel's columns makes its result j. x86 narrows sums
// to bytes within each 16 bytes of a vector, which interleaves four vectors. A panel of
// four, or eight, has its columns in the inverse order, so its codes need no shuffle.
func packedColumn(lanes, vectors, j int) int {
	if vectors%4 != 0 {
		return j
	}
	i := j & (4*lanes - 1)
	return j - i + i/4%4*lanes + i/16*4 + i%4
}

// lanewiseColumn is packedColumn for the four vectors of a depthwise convolution. Inputs
// of int16 fill two vectors, each of which is interleaved by itself.
func lanewiseColumn(lanes int, wideInputs bool, j int) int {
	if !wideInputs {
		return packedColumn(lanes, 4, j)
	}
	i := j % (2 * lanes)
	return j - i + i/4%2*lanes + i/8*4 + i%4
}

// packOrders has, by the number of lanes, the permutation that undoes that interleaving
// for other panels. For 16 lanes a second vector follows, which picks the low 16 bits
// of each sum in the same interleaved order.
var packOrders = [...][]int32{4: {0}, 8: {0, 4, 1, 5, 2, 6, 3, 7}, 16: func() []int32 {
	orders := parallel.Make[int32](32)
	for i := range 16 {
		first := int32(i/4*8 + i/2%2*32 + i%2*4)
		orders[i], orders[16+i] = int32(i%4*4+i/4), first|(first+2)<<16
	}
	return orders
}()}

// pairOrders is packOrders for one round of packing, which interleaves two vectors.
var pairOrders = [...][]int32{4: {0}, 8: {0, 1, 4, 5, 2, 3, 6, 7}, 16: func() []int32 {
	orders := parallel.Make[int32](32)
	copy(orders, packOrders[16])
	for i := range 16 {
		orders[i] = int32(i%8/2*4 + i/8*2 + i%2)
	}
	return orders
}()}

// repeated returns a word with the low byte of b in each of its four.
func repeated(b int32) uint32 { return uint32(uint8(b)) * 0x01010101 }

// repeatedWide returns a word with the low 16 bits of x in each half.
func repeatedWide(x int32) uint32 { return uint32(uint16(x)) * 0x00010001 }

// flag returns 1 for true and 0 for false.
func flag(b bool) int {
	if b {
		return 1
	}
	return 0
}

func ceilDiv(n, by int) int { return (n + by - 1) / by }
func roundUp(n, to int) int { return ceilDiv(n, to) * to }
