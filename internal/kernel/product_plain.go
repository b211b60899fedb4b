package kernel

import (
	"math"

	"github.com/go-qat/qat/internal/parallel"
)

// plain is the definition of the tiles.
func (p *product) plain(s *parallel.Scratch) {
	defer s.Release(s.Mark())
	sums := parallel.Borrow[int32](s, p.columns)
	for i, row := range p.rowsA {
		out := parallel.View[int32](p.c[p.rowsC[i]:][:4*p.columns])
		switch {
		case p.accumulate && p.scales == nil:
			copy(sums, out)
		case p.init != nil:
			copy(sums, p.init)
		default:
			clear(sums)
		}
		for k, offset := range p.depth {
			weights := parallel.View[uint32](p.b[k*p.strideB:][:4*p.columns])
			p.word.MultiplyAdd(sums, p.a[row+offset:], weights)
		}
		if p.toFloat && p.word.integer() {
			for j, sum := range sums {
				sums[j] = int32(math.Float32bits(float32(sum)))
			}
		}
		for j := 0; j < len(sums) && p.scales != nil; j++ {
			v := float32(float32(sums[j]) * p.scales[j])
			if p.accumulate {
				v += math.Float32frombits(uint32(out[j]))
			}
			sums[j] = int32(math.Float32bits(v))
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
	case Int16, ScaledInt16:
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
