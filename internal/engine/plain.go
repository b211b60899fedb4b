package engine

import (
	"math"
	"unsafe"

	"github.com/go-qat/qat/internal/parallel"
	"github.com/go-qat/qat/internal/shapes"
)

const plainLanes, plainBytes = 8, 4 * plainLanes

// plainKernels define the microkernels. Their constants begin with a header: a row
// of the sums to start from, and then the rows of a [Requantizer].
var plainKernels = kernelSet{
	lanes: plainLanes,
	word:  uint8Word,
	words: [wordTypes]wordKernels{uint8Word: {
		products:   plainProducts(uint8Word),
		crossed:    plainCrossed(uint8Word),
		packed:     tile{1, 8, plain(plainNibbles)},
		paired:     plainPaired[uint8, int8](uint8Word),
		correction: plainCorrection[uint8, int8](),
		lanewise:   plain(plainLanewise),
		slide:      [2]microkernel{plainSlide(1), plainSlide(2)},
	}, int16Word: {
		products:   plainProducts(int16Word),
		crossed:    plainCrossed(int16Word),
		paired:     plainPaired[int16, int16](int16Word),
		correction: plainCorrection[int16, int16](),
	}},
	winogradOut:      []microkernel{plainWinogradOut(1), plainWinogradOut(2), plainWinogradOut(3), plainWinogradOut(4)},
	copy:             []microkernel{plainCopy(32, 1), plainCopy(16, 1), plainCopy(8, 1), plainCopy(4, 1)},
	nonzeros:         plain(plainNonzeros),
	sparse:           []microkernel{plainSparse(4), plainSparse(8)},
	widen:            plainCopy(plainBytes/2, 2),
	largest:          plain(plainLargest),
	add:              plain(plainAdd),
	winogradIn8To8:   plainWinogradIn[uint8, uint8](),
	winogradIn8To16:  plainWinogradIn[uint8, int16](),
	winogradIn16To16: plainWinogradIn[int16, int16](),
}

// plain gives a Go function the signature of the assembly.
func plain(f func(a *arguments, dst, src, constants []byte)) microkernel {
	return func(a *byte, dst, src, constants []byte) {
		f((*arguments)(unsafe.Pointer(a)), dst, src, constants)
	}
}

// finish stores a row of sums, or their codes.
func (e *epilogue) finish(dst []byte, sums, header []int32) {
	if e.flags&flagCodes == 0 {
		copy(parallel.View[int32](dst), sums)
		return
	}
	n := len(sums)
	for j := range sums {
		i := j
		if e.flags&flagUnrolled == 0 {
			i = packedColumn(plainLanes, n/plainLanes, j)
		}
		column := header[i:]
		if e.flags&flagFloat != 0 {
			floats := parallel.View[float32](column)
			dst[j] = e.trim(scaleBits(sums[i], floats[n], floats[2*n]))
			continue
		}
		r := Rescaling{column[n], column[2*n], column[3*n], column[4*n], column[5*n], 0}
		y := min(max(r.apply(sums[i], uint32(e.carry)), math.MinInt16), math.MaxInt16)
		dst[j] = e.trim(y + int32(int16(e.zero)))
	}
}

func (e *epilogue) trim(y int32) byte { return byte(min(max(y, 0), int32(byte(e.top)))) + byte(e.lift) }

// plainLanewise multiplies the vectors at each row's depth, byte by byte. The
// third offset of a row is that of its constants.
func plainLanewise(a *arguments, dst, src, constants []byte) {
	for row := a.rows; row[0] >= 0; row = row[3:] {
		a.lanewise(dst[row[1]:], constants[row[2]:], len(a.depth)-1, func(tap int) []byte {
			return src[row[0]+a.depth[tap]:]
		})
	}
}

// plainSlide is plainLanewise for three rows of three taps, which it slides
// down count times. Each row's fourth weight is zero.
func plainSlide(stride int) microkernel {
	return plain(func(a *arguments, dst, src, constants []byte) {
		for row := a.rows; row[0] >= 0; row = row[3:] {
			for y := range a.count {
				a.lanewise(dst[int(row[1])+y*a.dstStride:], constants[row[2]:], 12, func(tap int) []byte {
					return src[int(row[0]+a.depth[min(tap%4, 2)])+(y*stride+tap/4)*a.srcStride:]
				})
			}
		}
	})
}

func (a *arguments) lanewise(dst, constants []byte, taps int, input func(tap int) []byte) {
	header := parallel.View[int32](constants)
	sums := [plainBytes]int32(header)
	for tap := range taps {
		weights := constants[a.header+tap/4*4*plainBytes+tap%4:]
		for j, x := range input(tap)[:plainBytes] {
			i := packedColumn(plainLanes, 4, j)
			sums[i] += int32(x) * int32(int8(weights[4*i]))
		}
	}
	a.finish(dst, sums[:], header)
}

// plainAdd makes dstStride bytes for each row. Its second operand lies at srcStride
// plus the row's third offset. Its constants are vectors:
//
//	0     the sum's start
//	1, 2  the low seven bits of the two factors, and their other bits
//	3, 4  what makes each operand unsigned
//	5     ones
//	6…    count pairs of operands whose result is one less
func plainAdd(a *arguments, dst, src, constants []byte) {
	low, high := parallel.View[int16](constants[plainBytes:]), parallel.View[int16](constants[2*plainBytes:])
	for row := a.rows; row[0] >= 0; row = row[3:] {
		for i := range a.dstStride {
			sum := parallel.View[int32](constants)[0]
			pair := [2]byte{src[int(row[0])+i], src[int(row[2])+a.srcStride+i]}
			for k, x := range pair {
				sum += int32(x+constants[(3+k)*plainBytes]) * (int32(low[k]) + int32(high[k])<<7)
			}
			code := a.trim(sum >> a.shift)
			for k := range a.count {
				code -= byte(flag(pair == [2]byte{constants[(6+2*k)*plainBytes], constants[(7+2*k)*plainBytes]}))
			}
			dst[int(row[1])+i] = code
		}
	}
}

// plainLargest takes the largest of the vectors at each row's depth. Its
// constants are a vector of what makes them unsigned, and one of the least result.
func plainLargest(a *arguments, dst, src, constants []byte) {
	for row := a.rows; row[0] >= 0; row = row[2:] {
		largest := [plainBytes]byte(constants[plainBytes:])
		for _, offset := range a.depth[:len(a.depth)-1] {
			for i, code := range src[row[0]+offset:][:plainBytes] {
				largest[i] = max(largest[i], code+constants[0])
			}
		}
		for i, y := range largest {
			dst[int(row[1])+i] = a.trim(int32(y))
		}
	}
}

// plainCopy adds lift to n bytes of each row, and stores them as elements of this size.
func plainCopy(n, size int) microkernel {
	return plain(func(a *arguments, dst, src, _ []byte) {
		lift := byte(a.lift)
		for row := a.rows; row[0] >= 0; row = row[2:] {
			from, to := src[row[0]:][:n], dst[row[1]:][:n*size]
			if size == 1 {
				for i, code := range from {
					to[i] = code + lift
				}
				continue
			}
			for i, code := range from {
				parallel.View[uint16](to)[i] = uint16(code + lift)
			}
		}
	})
}

// plainWinogradIn makes six vectors, dstStride apart, by winogradInput from six that
// are srcStride apart. Bytes have lift added.
func plainWinogradIn[From, To uint8 | int16]() microkernel {
	return plain(func(a *arguments, dst, src, _ []byte) {
		for row := a.rows; row[0] >= 0; row = row[2:] {
			for i, factors := range &winogradInput {
				to := parallel.View[To](dst[int(row[1])+i*a.dstStride:][:plainBytes])
				shapes.Fill(to, To(byte(a.lift)))
				for k, factor := range factors {
					for j, x := range parallel.View[From](src[int(row[0])+k*a.srcStride:])[:len(to)] {
						to[j] += To(factor) * To(x)
					}
				}
			}
		}
	})
}

// plainWinogradOut makes each four rows by winogradOutput from six rows of sums,
// srcStride apart from the first's.
func plainWinogradOut(vectors int) microkernel {
	return plain(func(a *arguments, dst, src, constants []byte) {
		var space [plainBytes]int32
		sums, header := space[:vectors*plainLanes], parallel.View[int32](constants)
		for row := a.rows; row[0] >= 0; row = row[8:] {
			for i := 3; i >= 0; i-- {
				clear(sums)
				for k, factor := range &winogradOutput[i] {
					for j, sum := range parallel.View[int32](src[int(row[0])+k*a.srcStride:])[:len(sums)] {
						sums[j] += factor * sum
					}
				}
				for j := 0; j < len(sums) && a.flags&flagDivide != 0; j++ {
					sums[j] = sums[j]*a.inverse>>a.shift + header[j]
				}
				a.finish(dst[row[2*i+1]:], sums, header)
			}
		}
	})
}
