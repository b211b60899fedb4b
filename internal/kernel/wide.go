package kernel

import "github.com/go-qat/qat/internal/parallel"

// A WideConv convolves an image of int16 with weights of int8, exactly. It takes the high and
// the low bytes as two images, whose pixels alternate as the rows of one product of bytes.
// Filter j's sum is
//
//	high[j]<<8 + low[j] + Lift[j].
type WideConv struct {
	Lift   []int64 // makes up for the 128 that the low bytes lose to become signed
	conv   *Conv
	border frame
	strip  int // the pixels that are computed at a time
}

// MaxWideDepth is the longest filter whose bytes' sums fit 32 bits.
const MaxWideDepth = 1 << 15

// NewWideConv packs weights that are laid out as for [Conv.Pack].
func NewWideConv(g Geometry, weights []int8) *WideConv {
	const cachedSums = 1 << 12
	n, pixels := g.Filters, g.Pixels()
	w := &WideConv{Lift: make([]int64, n), border: g.input(2), strip: min(max(cachedSums/n/48, 1)*48, pixels)}
	reals := make([]float32, len(weights))
	for row := 0; row < len(weights); row += n {
		for j, code := range weights[row:][:n] {
			reals[row+j] = float32(code)
			w.Lift[j] += 128 * int64(code)
		}
	}
	g.Height += g.Pad[0][0] + g.Pad[0][1]
	g.Width += g.Pad[1][0] + g.Pad[1][1]
	g.Pad = [2][2]int{}
	w.conv = NewConv(g, IntegerWord(), 2)
	w.conv.Pack(parallel.Make[uint32](w.conv.PackedWords()), reals, 128, new(parallel.Scratch))
	w.conv.rowsA, w.conv.rowsC = alternate(w.conv.rowsA), alternate(w.conv.rowsC[:2*w.strip])
	return w
}

// alternate interleaves the two halves of a list.
func alternate(offsets []int32) []int32 {
	half, mixed := len(offsets)/2, make([]int32, 0, len(offsets))
	for i := range half {
		mixed = append(mixed, offsets[i], offsets[half+i])
	}
	return mixed
}

// Run gives emit the sums, some whole pixels at a time, with the index of the first among
// all. It is safe for concurrent use.
func (w *WideConv) Run(x []int16, s *parallel.Scratch, emit func(at int, high, low []int32)) {
	defer s.Release(s.Mark())
	c, n := w.conv, w.conv.Filters
	if w.border.pad != [2][2]int{} {
		x = parallel.View[int16](w.border.surround(parallel.View[byte](x), 0, s))
	}
	halves, sums := parallel.Borrow[int8](s, 2*len(x)), parallel.Borrow[int32](s, 2*w.strip*n)
	splitInt16(halves[:len(x)], halves[len(x):], x)
	images, pixels := c.word.offset(halves, s), len(c.rowsA)/2
	for pixel := 0; pixel < pixels; pixel += w.strip {
		count := min(w.strip, pixels-pixel)
		c.multiply(product{a: images, c: parallel.View[byte](sums), rowsA: c.rowsA[2*pixel:][:2*count]}, s)
		emit(pixel*n, sums[:count*n], sums[w.strip*n:][:count*n])
	}
}

func splitInt16(high, low []int8, x []int16) {
	n := swept(len(x))
	if n > 0 {
		active.splitInt16(first(high, n), first(low, n), first(x, n))
	}
	for i := n; i < len(x); i++ {
		high[i], low[i] = int8(x[i]>>8), int8(x[i]^128)
	}
}
