package parallel

import "unsafe"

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
	s.used += (size + Slack + CacheLine - 1) &^ (CacheLine - 1)
	if s.used > len(s.memory) {
		// Earlier loans keep the old memory. Doubling leaves less garbage than the new memory takes.
		s.memory = Make[byte](2 * s.used)
	}
	return View[T](s.memory[start : start+size : s.used])
}
