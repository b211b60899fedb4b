package engine

import (
	"unsafe"

	"github.com/go-qat/qat/internal/parallel"
)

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

// plainShuffle makes 16 bytes for each row, by the pattern at its third offset in the constants.
// A pattern is 16 bytes to start from, and a list of the picks that are added to them.
func plainShuffle(a *arguments, dst, src, constants []byte) {
	for row := a.rows; row[0] >= 0; row = row[3:] {
		pattern := constants[row[2]:]
		result := [shuffleBytes]byte(pattern)
		for rest := pattern[shuffleBytes:]; parallel.View[int32](rest)[0] >= 0; rest = rest[pickBytes:] {
			k := (*pick)(unsafe.Pointer(&rest[0]))
			for i, index := range k.indices {
				if index != noIndex {
					result[i] += src[int(row[0])+int(k.distance)+int(index)]
				}
			}
		}
		copy(dst[row[1]:], result[:])
	}
}
