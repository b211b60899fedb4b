package engine

import (
	"unsafe"

	"github.com/go-qat/qat/internal/parallel"
)

// plainProducts multiply the words at each row's depth by a matrix.
func plainProducts(w wordType) (tiles []tile) {
	for vectors := 1; vectors <= 8; vectors++ {
		tiles = append(tiles, tile{1, vectors, plain(func(a *arguments, dst, src, constants []byte) {
			var space [2 * plainBytes]int32
			sums, header := space[:vectors*plainLanes], parallel.View[int32](constants)
			weights := parallel.View[uint32](constants[a.header:])
			for row := a.rows; row[0] >= 0; row = row[2:] {
				copy(sums, header)
				for k, offset := range a.depth[:len(a.depth)-1] {
					w.multiplyAdd(sums, src[row[0]+offset:], weights[k*len(sums):][:len(sums)])
				}
				a.finish(dst[row[1]:], sums, header)
			}
		})})
	}
	return tiles
}

// plainCrossed defines [wordKernels.crossed].
func plainCrossed(w wordType) []tile {
	return []tile{{1, 1, plain(func(a *arguments, dst, src, constants []byte) {
		header, weights := parallel.View[int32](constants), parallel.View[uint32](constants[a.header:])
		for row := a.rows; row[0] >= 0; row = row[2:] {
			sums := [plainLanes]int32(header)
			for k, offset := range a.depth[:len(a.depth)-1] {
				for i := range 2 * plainLanes {
					column := i%plainLanes ^ i/plainLanes
					w.multiplyAdd(sums[column:], src[int(row[0]+offset)+i%2*4:], weights[2*k*plainLanes+i:][:1])
				}
			}
			a.finish(dst[row[1]:], sums[:], header)
		}
	})}}
}

// plainPaired are plainProducts that multiply an A by a B for each pair in the depth.
func plainPaired[A uint8 | int16, B int8 | int16](w wordType) (tiles []tile) {
	for vectors := 2; vectors <= 4; vectors++ {
		tiles = append(tiles, tile{1, vectors, plain(func(a *arguments, dst, src, constants []byte) {
			var space [plainBytes]int32
			sums, header, n := space[:vectors*plainLanes], parallel.View[int32](constants), w.elements()
			for row := a.rows; row[0] >= 0; row = row[4:] {
				for j := range sums {
					sums[j] = header[j] - parallel.View[int32](src[row[2]:])[0]
				}
				x, depth, weights := src[row[0]:], a.depth, constants[a.header:]
				single := func(offset int32) {
					w.multiplyAdd(sums, x[offset:], parallel.View[uint32](weights)[:len(sums)])
					weights = weights[4*len(sums):]
				}
				for ; depth[0] >= 0; depth = depth[2:] {
					for offset, length := depth[0], depth[1]; offset < depth[0]+length; offset += 4 {
						x0, x1 := parallel.View[A](x[offset:]), parallel.View[B](x[offset+length:])
						w1, w0 := parallel.View[A](weights), parallel.View[B](weights[4*len(sums):])
						for i := range n * len(sums) {
							sums[i/n] += int32(x0[i%n]+w1[i]) * int32(x1[i%n]+w0[i])
						}
						weights = weights[8*len(sums):]
						single(offset + 2*length)
					}
				}
				for _, offset := range depth[1 : len(depth)-1] {
					single(offset)
				}
				a.finish(dst[row[1]:], sums, header)
			}
		})})
	}
	return tiles
}

// plainCorrection multiplies the two vectors at each pair of offsets in the depth,
// where its mask is set. A byte of the second has 128 taken off.
func plainCorrection[A uint8 | int16, B int8 | int16]() microkernel {
	return plain(func(a *arguments, dst, src, constants []byte) {
		flip := A(128 * flag(unsafe.Sizeof(A(0)) == 1))
		for row := a.rows; row[0] >= 0; row = row[2:] {
			sum := int32(0)
			for depth, masks := a.depth, constants; depth[0] >= 0; depth, masks = depth[2:], masks[plainBytes:] {
				x0, x1 := parallel.View[A](src[row[0]+depth[0]:]), parallel.View[A](src[row[0]+depth[1]:])
				for i, mask := range parallel.View[A](masks[:plainBytes]) {
					if mask != 0 {
						sum += int32(x0[i]) * int32(B(x1[i]-flip))
					}
				}
			}
			parallel.View[int32](dst[row[1]:])[0] = sum
		}
	})
}

// plainNibbles defines [wordKernels.packed] for bytes.
func plainNibbles(a *arguments, dst, src, constants []byte) {
	header, weights := parallel.View[int32](constants), parallel.View[int8](constants[a.header:])
	for row := a.rows; row[0] >= 0; row = row[2:] {
		sums := [2 * plainBytes]int32(header)
		for k, offset := range a.depth[:len(a.depth)-1] {
			for i, pair := range weights[4*k*plainBytes:][:4*plainBytes] {
				x := int32(src[int(row[0]+offset)+i%4])
				sums[i/4] += x * int32(pair>>4)
				sums[plainBytes+i/4] += x * int32(pair<<4>>4)
			}
		}
		a.finish(dst[row[1]:], sums[:], header)
	}
}

// plainNonzeros lists those of count inputs that differ from a zero: at dst the offsets of
// their rows, and at dstStride the differences. Both are padded with zeros to the next
// multiple of four, and a mark ends the offsets. Its constants are a vector each of the
// zero, the first offsets, and the distance from each to that of the next vector.
func plainNonzeros(a *arguments, dst, src, constants []byte) {
	words := parallel.View[int32](constants)
	offsets, values := parallel.View[int32](dst)[:0], dst[a.dstStride:a.dstStride]
	for i, code := range src[:a.count] {
		value := code - byte(words[0])
		if value != 0 {
			offset := words[plainLanes+i%plainLanes] + int32(i/plainLanes)*words[2*plainLanes]
			offsets, values = append(offsets, offset), append(values, value)
		}
	}
	end := len(offsets) | 3 + 1
	clear(values[len(values):end])
	clear(offsets[len(offsets):end])
	offsets[:end+1][end] = -1
}

// plainSparse multiplies the rows of weights that are listed at src by the values at srcStride.
func plainSparse(vectors int) microkernel {
	return plain(func(a *arguments, dst, src, constants []byte) {
		var space [2 * plainBytes]int32
		sums, header := space[:vectors*plainLanes], parallel.View[int32](constants)
		copy(sums, header)
		for i, offsets := 0, parallel.View[int32](src); offsets[i] >= 0; i++ {
			for j, weight := range parallel.View[int8](constants[a.header+int(offsets[i]):])[:len(sums)] {
				sums[packedColumn(plainLanes, vectors, j)] += int32(src[a.srcStride+i]) * int32(weight)
			}
		}
		a.finish(dst, sums, header)
	})
}
