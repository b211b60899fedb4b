package cpu

import (
	"runtime"
	"runtime/debug"
	"slices"

	"github.com/go-qat/qat/internal/arena"
	"github.com/go-qat/qat/internal/parallel"
)

// A lease is a claim to some of a program's arena, for the steps at which a buffer is in use.
type lease struct {
	bytes int
	bind  func(memory []byte) // has the buffer's owner use that memory
	place *arena.Buffer       // nil if it is never used
}

// keep has a stage's forward pass fill a buffer of n elements, for its backward pass.
// The buffer exists from the program's first run on.
func (s *stage) keep(buffer *[]float32, n int) {
	s.kept = append(s.kept, &lease{bytes: 4 * n, bind: func(memory []byte) { *buffer = parallel.View[float32](memory) }})
}

// floats returns n zeros, and counts them among the program's bytes.
func (p *Program) floats(n int) []float32 {
	p.otherBytes += 4 * n
	return parallel.Make[float32](n)
}

// reserve has the program's first run make a buffer of n elements, outside the arena.
func reserve[T float32 | uint32](p *Program, buffer *[]T, n int) {
	p.reservedBytes += 4 * n
	p.reserved = append(p.reserved, func() { *buffer = parallel.Make[T](n) })
}

// Bytes returns about how much memory the program holds once it has run. Most of that is
// taken by the first run, and not by [Compile].
func (p *Program) Bytes() int {
	const scratchPerUnit = 3          // a unit's tensors, their gradients, and the copies that kernels make
	elements := 2 * p.scratchElements // since scratch memory grows by doubling
	for _, s := range p.stages {
		elements = max(elements, scratchPerUnit*s.chunkElements())
	}
	scratch := min(runtime.GOMAXPROCS(0), maxWorkers) * 4 * elements
	return p.arenaBytes + p.reservedBytes + p.otherBytes + 4*len(p.partials) + scratch
}

// largeArena is the size from which memory matters more than the time to compute a result twice.
var largeArena = 256 << 20

// collectedArena is the size from which it matters more than the time of a garbage collection.
const collectedArena = 64 << 20

// allocate makes the arena, gives each buffer its part, and makes those that are reserved.
func (p *Program) allocate() {
	if p.arenaBytes >= collectedArena {
		debug.FreeOSMemory() // what loading and calibration have left is in pieces too small to be reused
	}
	p.arena = parallel.Make[byte](p.arenaBytes)
	p.bind(p.leases)
	for _, makeBuffer := range p.reserved {
		makeBuffer()
	}
}

func (p *Program) bind(leases []*lease) {
	for _, l := range leases {
		if l.place != nil {
			l.bind(p.arena[l.place.Offset:][:l.bytes])
		}
	}
}

// A planner follows a run's nodes in their order, and notes when each buffer is in use.
type planner struct {
	*Program
	arena  *arena.Arena
	step   int
	recent map[*lazyTensor]*node  // the producer of each tensor
	last   map[*lazyTensor]*share // of each gradient so far
	// dropped has the nodes whose results are not kept for the backward pass.
	dropped map[*node]bool
}

// planMemory lays out the arena for nodes that run in these orders. It also settles
// which share of each gradient comes first, and which last.
func (p *Program) planMemory(forward, backward []*node) {
	m := &planner{
		Program: p, arena: arena.New(parallel.CacheLine),
		recent: map[*lazyTensor]*node{}, last: map[*lazyTensor]*share{}, dropped: map[*node]bool{},
	}
	stored := 0
	for _, n := range forward {
		m.recent[n.out], m.dropped[n] = n, n.recompute != nil
		m.useTensors(n)
		m.use(n.preludes.forward.lease)
		m.step++
		stored += n.out.bytes()
	}
	if stored < largeArena {
		clear(m.dropped)
	}
	for _, out := range p.outputs {
		m.useResults(m.recent[out.tensor])
		delete(m.dropped, m.recent[out.tensor])
		m.useShares([]*share{out.share}, maxWorkers)
	}
	for _, n := range backward {
		m.step++
		for _, t := range append(slices.Clip(n.in), n.out) {
			m.restore(m.recent[t], n)
		}
		m.useTensors(n)
		m.use(n.preludes.backward.lease)
		m.use(n.out.gradient.lease)
		m.useShares(n.dx, n.workers)
	}
	for t, d := range m.last {
		d.masks = t.activation != nil && !p.Sensitivity
	}
	p.arenaBytes = m.arena.Place()
}

// use notes that a lease, if there is one, is in use at this step.
func (m *planner) use(l *lease) {
	if l == nil {
		return
	}
	if l.place == nil {
		l.place = m.arena.Open(m.step, l.bytes+parallel.Slack)
		m.leases = append(m.leases, l)
	}
	l.place.Hold(m.step, l.bytes+parallel.Slack)
}

// useResults uses what a node has computed, if there is a node.
func (m *planner) useResults(n *node) {
	if n == nil {
		return
	}
	leases := n.leases
	if n.secondLeases != nil {
		leases = n.secondLeases
	}
	for _, l := range leases {
		m.use(l)
	}
}

func (m *planner) useTensors(n *node) {
	for _, t := range n.in {
		m.useResults(m.recent[t])
	}
	m.useResults(n)
}

func (m *planner) useShares(shares []*share, workers int) {
	for _, d := range shares {
		if d == nil {
			continue
		}
		g := &d.of.gradient
		d.adds = g.lease != nil
		if !d.adds {
			g.lease = d.of.gradientLease()
		}
		m.use(g.lease)
		m.last[d.of] = d
		d.of.makeSums(workers)
	}
}

// restore has a node that was dropped computed again, before the backward pass of another.
func (m *planner) restore(n, before *node) {
	if !m.dropped[n] {
		return
	}
	delete(m.dropped, n)
	for _, t := range n.in {
		m.restore(m.recent[t], before)
	}
	for _, l := range n.leases {
		n.secondLeases = append(n.secondLeases, &lease{bytes: l.bytes, bind: l.bind})
	}
	m.useTensors(n)
	before.restores = append(before.restores, n)
}
