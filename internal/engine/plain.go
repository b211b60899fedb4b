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
	widen:            []microkernel{plainCopy(32, 2), plainCopy(16, 2), plainCopy(8, 2), plainCopy(4, 2)},
	largest:          plain(plainLargest),
	largestWide:      plain(plainLargestWide),
	lanewiseWide:     plain(plainLanewiseWide),
	shuffle:          plain(plainShuffle),
	lookUp:           plain(plainLookUp),
	elementwise:      plainElementwise(),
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
	for j := range sums {
		i := j
		if e.flags&flagInOrder == 0 {
			i = packedColumn(plainLanes, len(sums)/plainLanes, j)
		}
		e.store(dst, j, e.scale(sums[i], header[i:], len(sums)))
	}
}

// scale rescales a sum by its column of a header, whose rows are n apart.
func (e *epilogue) scale(sum int32, column []int32, n int) int32 {
	if e.flags&flagFloat != 0 {
		floats := parallel.View[float32](column)
		return scaleBits(sum, floats[n], floats[2*n])
	}
	y := rescalingAt(column, n).apply(sum, uint32(e.carry))
	return min(max(y, math.MinInt16), math.MaxInt16) + int32(int16(e.zero))
}

func rescalingAt(column []int32, n int) Rescaling {
	return Rescaling{column[n], column[2*n], column[3*n], column[4*n], column[5*n], 0}
}

// store saturates y, and makes it code j of dst.
func (e *epilogue) store(dst []byte, j int, y int32) {
	if e.flags&flagBytes != 0 {
		dst[j] = e.trim(y)
		return
	}
	parallel.View[int16](dst)[j] = int16(min(max(y, int32(int16(e.lift))), int32(int16(e.top))))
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

// plainLanewiseWide is plainLanewise for inputs of int16, with two taps in a word.
func plainLanewiseWide(a *arguments, dst, src, constants []byte) {
	for row := a.rows; row[0] >= 0; row = row[3:] {
		header, weights := parallel.View[int32](constants[row[2]:]), parallel.View[int16](constants[row[2]:][a.header:])
		sums := [plainBytes]int32(header)
		for tap, offset := range a.depth[:len(a.depth)-1] {
			for j, x := range parallel.View[int16](src[row[0]+offset:])[:plainBytes] {
				i := lanewiseColumn(plainLanes, true, j)
				sums[i] += int32(x) * int32(weights[2*(tap/2*plainBytes+i)+tap%2])
			}
		}
		for j := range sums {
			i := lanewiseColumn(plainLanes, true, j)
			a.store(dst[row[1]:], j, a.scale(sums[i], header[i:], plainBytes))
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

// plainLargestWide takes the largest of the int16 at each row's depth, and saturates it.
func plainLargestWide(a *arguments, dst, src, _ []byte) {
	for row := a.rows; row[0] >= 0; row = row[2:] {
		for j := range plainBytes {
			largest := int16(math.MinInt16)
			for _, offset := range a.depth[:len(a.depth)-1] {
				largest = max(largest, parallel.View[int16](src[row[0]+offset:])[j])
			}
			a.store(dst[row[1]:], j, int32(largest))
		}
	}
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
