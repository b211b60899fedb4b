package cpu

import (
	"slices"

	"github.com/go-qat/qat/internal/parallel"
)

// A pool lends buffers. Each run asks for the same ones in the same order, so
// only the first allocates.
type pool struct {
	free [][]float32 // by rising capacity
}

func byCapacity(b []float32, n int) int { return cap(b) - n }

func (p *pool) get(n int) []float32 {
	i, _ := slices.BinarySearchFunc(p.free, n+parallel.Slack/4, byCapacity)
	if i == len(p.free) {
		return parallel.Make[float32](n)
	}
	b := p.free[i]
	p.free = slices.Delete(p.free, i, i+1)
	return b[:n]
}

func (p *pool) put(b []float32) {
	i, _ := slices.BinarySearchFunc(p.free, cap(b), byCapacity)
	p.free = slices.Insert(p.free, i, b)
}

// release notes that one reader has finished with t.
func (p *Program) release(t *lazyTensor) {
	t.unread--
	p.recycle(t)
}

// recycle takes back the memory of a tensor that has no readers left. Training
// keeps it for the backward pass.
func (p *Program) recycle(t *lazyTensor) {
	if t.unread == 0 && !p.Train {
		p.memory.put(t.data)
	}
}
