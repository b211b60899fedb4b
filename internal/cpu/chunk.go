package cpu

import "github.com/go-qat/qat/internal/parallel"

// A chunk is a range of units that fits the cache. A unit is a sample, a strip of an
// image, or a row of a dense product.
//
// The chunks are dealt to workers, which run in parallel and keep sums of their own.
// The number of workers follows from the shapes alone, so results do not depend on
// the number of threads.
type chunk struct {
	lo, hi int
	worker int
	first  bool // in its worker
}

const (
	chunkElements = 1 << 15
	maxWorkers    = 32
)

// divide cuts a batch, with so many units in each sample, into chunks of about
// chunkUnits, on at most so many workers.
func (s *stage) divide(units, chunkUnits, workers int) {
	total := s.Batch * units
	s.units, s.workers = units, 1
	for 2*s.workers <= min(workers, maxWorkers, (total+chunkUnits-1)/chunkUnits) {
		s.workers *= 2
	}
	perWorker := (total + s.workers - 1) / s.workers
	chunks := (perWorker + chunkUnits - 1) / chunkUnits
	s.chunkUnits = (perWorker + chunks - 1) / chunks
	if chunkUnits > 1 {
		s.chunkUnits += s.chunkUnits % 2 // gradients pair up units
	}
}

// pass returns a function that calls f for each chunk, with its part of a tensor
// shaped as the result.
func (s *stage) pass(f func(c chunk, lo, hi int, scratch *parallel.Scratch)) func() {
	size := s.block.Out.Size() / s.units
	run := func(worker int, scratch *parallel.Scratch) {
		first, end := parallel.Split(s.rows*s.units, s.busyWorkers(), worker)
		for lo := first; lo < end; lo += s.chunkUnits {
			scratch.Reset()
			hi := min(lo+s.chunkUnits, end)
			f(chunk{lo, hi, worker, lo == first}, lo*size, hi*size, scratch)
		}
	}
	return func() { parallel.For(s.busyWorkers(), run) }
}

// chunkElements returns about how many elements a chunk has, in its inputs and its result.
func (s *stage) chunkElements() int {
	size := s.block.Out.Size()
	for _, v := range s.block.In {
		size += v.Size()
	}
	return size / s.units * s.chunkUnits
}

// busyWorkers returns how many workers have a chunk, which is fewer for a short batch.
func (s *stage) busyWorkers() int { return min(s.workers, s.rows*s.units) }

// inParts returns a function that calls f on so many parts of n items, in
// parallel and with no allocation.
func inParts(f func(lo, hi int)) func(n, parts int) {
	var items, count int
	task := func(i int, _ *parallel.Scratch) { f(parallel.Split(items, count, i)) }
	return func(n, parts int) {
		items, count = n, parts
		parallel.For(parts, task)
	}
}
