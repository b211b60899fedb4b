package parallel

import (
	"unsafe"
)

// Slack is the number of bytes that a kernel may read past its operand.
const Slack = 256

// A Number is an element that kernels work on.
type Number interface {
	~int8 | ~uint8 | ~int16 | ~uint16 | ~int32 | ~uint32 | ~int64 | ~float32
}

// Make returns n zeros that start on a cache line, with Slack to spare.
func Make[T Number](n int) []T {
	size := n * int(unsafe.Sizeof(T(0)))
	raw := make([]byte, size+Slack+64)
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

// Scratch is one thread's working memory. It grows to the largest task's need
// and then allocates no more.
type Scratch struct {
	// Operands is room for a task to list slices without allocating.
	Operands [3][]int32
	// Kernel is what the kernels keep with a thread between their calls.
	Kernel any

	memory []byte
	used   int
	side   *job // nil unless the thread works for the pool
}

// Reset takes back all that was borrowed.
func (s *Scratch) Reset() { s.used = 0 }

// Mark returns a position for Release.
func (s *Scratch) Mark() int { return s.used }

// Release takes back what was borrowed since the mark.
func (s *Scratch) Release(mark int) { s.used = mark }

// Borrow returns n elements of unspecified value, aligned as by Make.
func Borrow[T Number](s *Scratch, n int) []T {
	size := n * int(unsafe.Sizeof(T(0)))
	start := s.used
	s.used += (size + Slack + 63) &^ 63
	if s.used > len(s.memory) {
		s.memory = Make[byte](s.used + s.used/4) // earlier loans keep the old memory
	}
	return View[T](s.memory[start : start+size : s.used])
}
