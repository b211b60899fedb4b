package engine

import (
	"unsafe"

	"github.com/go-qat/qat/internal/parallel"
)

// operands returns the memory of a row's dstStride elements in each operand, and in the result.
// The second operand lies at srcStride plus the row's third offset, which may be before src.
func (a *arguments) operands(row []int32, dst, src []byte, size int) (y []byte, x [2][]byte) {
	second := unsafe.Add(unsafe.Pointer(&src[0]), a.srcStride+int(row[2]))
	return dst[row[1]:], [2][]byte{src[row[0]:][:a.dstStride*size], unsafe.Slice((*byte)(second), a.dstStride*size)}
}

// plainLookUp replaces each byte by its entry in a table. Each vector of the constants repeats 16 entries.
func plainLookUp(a *arguments, dst, src, constants []byte) {
	for row := a.rows; row[0] >= 0; row = row[3:] {
		y, x := a.operands(row, dst, src, 1)
		for i, element := range x[0] {
			y[i] = constants[int(element)/16*plainBytes+int(element)%16]
		}
	}
}

// plainAdd is a [Sum]. Its constants are vectors:
//
//	0     the sum's start
//	1, 2  the low seven bits of the two factors, and their other bits
//	3, 4  what makes each operand unsigned
//	5     ones
//	6…    count pairs of operands whose result is one less
func plainAdd(a *arguments, dst, src, constants []byte) {
	low, high := parallel.View[int16](constants[plainBytes:]), parallel.View[int16](constants[2*plainBytes:])
	for row := a.rows; row[0] >= 0; row = row[3:] {
		y, x := a.operands(row, dst, src, 1)
		for i := range a.dstStride {
			sum, pair := parallel.View[int32](constants)[0], [2]byte{x[0][i], x[1][i]}
			for k, x := range pair {
				sum += int32(x+constants[(3+k)*plainBytes]) * (int32(low[k]) + int32(high[k])<<7)
			}
			y[i] = a.trim(sum >> a.shift)
			for k := range a.count {
				y[i] -= byte(flag(pair == [2]byte{constants[(6+2*k)*plainBytes], constants[(7+2*k)*plainBytes]}))
			}
		}
	}
}

func plainElementwise() (all [combinations][2]microkernel) {
	for k := range combinations {
		all[k] = [2]microkernel{plainCombination(k, 1), plainCombination(k, 2)}
	}
	return all
}

// plainCombination is an [Elementwise] whose operands have elements of that size.
func plainCombination(k Combination, size int) microkernel {
	return plain(func(a *arguments, dst, src, constants []byte) {
		words := parallel.View[int32](constants)
		for row := a.rows; row[0] >= 0; row = row[3:] {
			y, x := a.operands(row, dst, src, size)
			for i := range a.dstStride {
				var v [2]int32
				for j := range v {
					if size == 2 {
						v[j] = int32(parallel.View[int16](x[j])[i])
					} else {
						v[j] = int32(x[j][i]) ^ words[(rowFlips+j)*plainLanes] - words[(rowZeros+j)*plainLanes]
					}
				}
				a.store(y, i, a.scale(words[0]+a.combine(k, v[0], v[1], words), words, plainLanes))
			}
		}
	})
}

func (a *arguments) combine(k Combination, x, y int32, words []int32) int32 {
	factor := words[rowFactor*plainLanes]
	switch k {
	case Product:
		return min(x*y, factor)
	case AlignedSum:
		y = rescalingAt(words[rowAlignment*plainLanes:], plainLanes).apply(y, uint32(words[rowCarry*plainLanes]))
		if a.flags&flagSubtract != 0 {
			y = -y
		}
		return x*factor + y
	case Larger:
		return max(x, y)
	case Smaller:
		return min(x, y)
	}
	return x
}
