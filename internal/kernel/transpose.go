package kernel

import "github.com/go-qat/qat/internal/parallel"

// Transpose writes the transpose of src, a matrix of rows × columns, to dst.
func Transpose(dst []float32, dstStride int, src []float32, srcStride, rows, columns int) {
	transpose(parallel.View[uint32](dst), dstStride, parallel.View[uint32](src), srcStride, rows, columns)
}

func transpose(dst []uint32, dstStride int, src []uint32, srcStride, rows, columns int) {
	const block = 8
	tall, wide := rows/block*block, columns/block*block
	if active.transpose == nil || tall == 0 || wide == 0 {
		transposePlain(dst, dstStride, src, srcStride, rows, columns)
		return
	}
	_, _ = dst[(columns-1)*dstStride+rows-1], src[(rows-1)*srcStride+columns-1] // the assembly checks no bounds
	for j := 0; j < wide; j += block {
		active.transpose(&dst[j*dstStride], &src[j], dstStride, srcStride, tall/block)
	}
	if wide < columns {
		transposePlain(dst[wide*dstStride:], dstStride, src[wide:], srcStride, tall, columns-wide)
	}
	if tall < rows {
		transposePlain(dst[tall:], dstStride, src[tall*srcStride:], srcStride, rows-tall, columns)
	}
}

func transposePlain(dst []uint32, dstStride int, src []uint32, srcStride, rows, columns int) {
	i := 0
	for ; i+4 <= rows; i += 4 {
		row := func(k int) []uint32 { return src[(i+k)*srcStride:][:columns] }
		r0, r1, r2, r3 := row(0), row(1), row(2), row(3)
		for j := range r0 {
			out := (*[4]uint32)(dst[j*dstStride+i:])
			out[0], out[1], out[2], out[3] = r0[j], r1[j], r2[j], r3[j]
		}
	}
	for ; i < rows; i++ {
		for j, word := range src[i*srcStride:][:columns] {
			dst[j*dstStride+i] = word
		}
	}
}
