package csource

import "github.com/go-qat/qat/integer"

// tileChannels is the number of output channels whose sums a specialized kernel keeps in registers.
const tileChannels = 4

// A tiled is a layer that is computed a few output channels at a time.
type tiled struct {
	weighted
	requantizer
	weights [][]int8 // of each output channel
}

// tile returns the layer for kernels that multiply weights by codes less origin, if it has a requantizer.
func tile(w weighted, origin int64) (tiled, bool) {
	q, ok := w.requantizer(origin)
	if !ok {
		return tiled{}, false
	}
	return tiled{w, q, w.filters()}, true
}

// wide reports whether the layer reads codes of more than a byte.
func (w weighted) wide() bool { return w.Inputs[0].Type != integer.Int8 }

func (w weighted) pixels() int { return w.out[0] * w.out[1] }

// tiles returns the first channel of each tile. The last ends at the last channel, and
// so may repeat some of the one before.
func (t tiled) tiles() (firsts []int) {
	for first := 0; first < t.out[2]; first += tileChannels {
		firsts = append(firsts, max(min(first, t.out[2]-tileChannels), 0))
	}
	return firsts
}

// width returns the channels of a tile that the layer has.
func (t tiled) width() int { return min(t.out[2], tileChannels) }

// none stands for a place in a column that holds no input.
const none = -1

// weight returns weight k of channel c, or 0 if there is no such weight.
func (t tiled) weight(c, k int) int32 {
	if c >= len(t.weights) || k == none {
		return 0
	}
	return int32(t.weights[c][k])
}

// inPairs returns the indices two at a time. An odd last one goes with none.
func inPairs(indices []int) (pairs [][2]int) {
	for ; len(indices) >= 2; indices = indices[2:] {
		pairs = append(pairs, [2]int(indices))
	}
	if len(indices) == 1 {
		pairs = append(pairs, [2]int{indices[0], none})
	}
	return pairs
}

// wordPairs returns the indices of n codes from first on, as SXTB16 pairs those of each word. The last
// word ends at the last code, and those in it that came before are none.
func wordPairs(first, n int) (pairs [][2]int) {
	for k := 0; k < n; k += 4 {
		four := [4]int{none, none, none, none}
		for i := k; i < min(k+4, n); i++ {
			four[i-min(k, n-4)] = first + i
		}
		pairs = append(pairs, [2]int{four[0], four[2]}, [2]int{four[1], four[3]})
	}
	return pairs
}
