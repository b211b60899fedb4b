package parallel

import "unsafe"

// Slack is the number of bytes that a kernel may read past its operand.
const Slack = 256

// A Number is an element that kernels work on.
type Number interface {
	~int8 | ~uint8 | ~int16 | ~uint16 | ~int32 | ~uint32 | ~int64 | ~float32
}

// Make returns n zeros that start on a cache line, with Slack to spare.
func Make[T Number](n int) []T {
	size := n * int(unsafe.Sizeof(T(0)))
	raw := make([]byte, size+Slack+CacheLine)
	adviseHuge(raw)
	return View[T](raw[ToLine(raw):][:size])
}

// CacheLine is the size of a cache line, in bytes.
const CacheLine = 64

// ToLine returns the number of bytes from the start of s to that of a cache line.
func ToLine[T any](s []T) int { return int(-uintptr(unsafe.Pointer(unsafe.SliceData(s))) % CacheLine) }

// View returns the memory of s, spare capacity included, as another type.
func View[To, From Number](s []From) []To {
	from, to := int(unsafe.Sizeof(From(0))), int(unsafe.Sizeof(To(0)))
	return unsafe.Slice((*To)(unsafe.Pointer(unsafe.SliceData(s))), cap(s)*from/to)[:len(s)*from/to]
}
