package cpu

import (
	"runtime"
	"slices"
	"time"

	"github.com/go-qat/qat/internal/graph"
	"github.com/go-qat/qat/internal/parallel"
)

// A chain trains consecutive blocks without weights, of which only the last is
// read from outside. It takes each unit through all of them while that is in
// the cache, and keeps for the whole batch only what the backward pass needs.
//
// Its tensors are numbered: first its inputs, and then each link's result.
type chain struct {
	*Program
	ports
	links   []link
	tensors []*lazyTensor
	sizes   []int  // of a unit of each tensor
	stored  []bool // for the whole batch
	walkers []walker

	forwardWorker, backwardWorker func(worker int, s *parallel.Scratch)
}

// A link is a stage in a chain.
type link struct {
	*stage
	routine     routine   // unless the stage is an identity
	reads       []int     // the tensors that it reads
	ends        []int     // those of them that no later link reads
	hasGradient bool      // for its result
	seen        []float32 // its final values, while they are observed
}

// chains cuts blocks into runs that can be chains, and single blocks.
func chains(blocks []*graph.Block, outputs []*graph.Value) (runs [][]*graph.Block) {
	lastReader := map[*graph.Value]int{}
	for i, b := range blocks {
		for _, v := range b.In {
			lastReader[v] = i
		}
	}
	for _, v := range outputs {
		lastReader[v] = len(blocks)
	}
	fits := func(i, end int) bool {
		last, read := lastReader[blocks[i].Out]
		return read && links(blocks[i]) && (i == end-1 || last < end)
	}
	for end := len(blocks); end > 0; {
		start := end - 1
		for start > 0 && fits(start, end) && fits(start-1, end) {
			start--
		}
		runs, end = append(runs, blocks[start:end]), start
	}
	slices.Reverse(runs)
	return runs
}

// links reports whether the block works on each sample alone, with no weights in its op.
func links(b *graph.Block) bool {
	switch b.Op.(type) {
	case graph.Conv, graph.Dense, graph.Gather, graph.Recurrent, graph.Custom:
		return false
	}
	return b.Normalization().Mean == nil
}

// outside returns what the blocks read and do not compute.
func outside(blocks []*graph.Block) (inputs []*graph.Value) {
	known := map[*graph.Value]bool{}
	for _, b := range blocks {
		for _, v := range b.In {
			if !known[v] {
				known[v], inputs = true, append(inputs, v)
			}
		}
		known[b.Out] = true
	}
	return inputs
}

func (p *Program) newChain(stages []*stage, inputs []*graph.Value, reads ports) *chain {
	c := &chain{Program: p, ports: reads, tensors: slices.Clone(reads.in)}
	number, total, units := map[*graph.Value]int{}, 0, stages[0].units
	for i, v := range inputs {
		number[v], c.sizes = i, append(c.sizes, v.Size()/units)
	}
	for _, s := range stages {
		k := link{stage: s, hasGradient: s.learns || s.needsInputGradient()}
		if o, ok := s.operator.(*sampleOperator); ok {
			k.routine = o.routine
		}
		for _, v := range s.block.In {
			k.reads = append(k.reads, number[v])
		}
		number[s.block.Out], total = len(c.tensors), total+s.strip.Out.Size()
		c.links = append(c.links, k)
		c.tensors, c.sizes = append(c.tensors, s.out), append(c.sizes, s.strip.Out.Size())
	}
	c.out = c.tensors[len(c.tensors)-1]
	for _, s := range stages {
		s.divide(units, max(chunkElements/total, 1), maxWorkers)
		s.out.makeSums(s.workers)
	}
	c.walkers = make([]walker, stages[0].workers)
	for i := range c.walkers {
		c.walkers[i] = newWalker(c, i)
	}
	c.forwardWorker = func(worker int, s *parallel.Scratch) { c.walkers[worker].run((*walker).forward, s) }
	c.backwardWorker = func(worker int, s *parallel.Scratch) {
		c.walkers[worker].beginSums()
		c.walkers[worker].run((*walker).backward, s)
	}
	return c
}

// keep returns leases for the last result, and for those that the backward pass needs.
// An identity has its input kept instead.
func (c *chain) keep() (leases []*lease) {
	c.stored = slices.Repeat([]bool{true}, len(c.tensors))
	needed, read := make([]bool, len(c.tensors)), make([]bool, len(c.tensors))
	for i := len(c.links) - 1; i >= 0; i-- {
		k, t := &c.links[i], len(c.in)+i
		readsY := k.out.activation != nil || !k.identity && !k.routine.ignoresY
		needed[t] = needed[t] || k.hasGradient && readsY
		c.stored[t] = k.out == c.out || needed[t] && !k.identity
		if c.stored[t] {
			leases = append(leases, k.out.lease())
		} else {
			k.out.short = false
		}
		readsX := needed[t] && !c.stored[t] || k.routine.needsX && k.needsInputGradient()
		for _, from := range k.reads {
			needed[from] = needed[from] || readsX
			if !read[from] {
				read[from], k.ends = true, append(k.ends, from)
			}
		}
	}
	return leases
}

func (c *chain) forward() {
	for i, k := range c.links {
		if k.out.activation != nil {
			k.setActivation()
		}
		if c.Observe != nil {
			c.links[i].seen = make([]float32, c.rows*k.block.Out.Size())
		}
	}
	c.walkForward()
	for i := 0; i < len(c.links) && c.Observe != nil; i++ {
		c.Observe(c.links[i].block, c.links[i].seen)
		c.links[i].seen = nil
	}
	c.timed()
}

func (c *chain) walkForward() { parallel.For(c.links[0].busyWorkers(), c.forwardWorker) }

func (c *chain) backward() {
	last := len(c.links) - 1
	if c.out.activation != nil {
		c.links[last].collect()
	}
	for _, k := range c.links[:last] {
		if k.out.activation != nil {
			k.setMix()
		}
	}
	parallel.For(c.links[0].busyWorkers(), c.backwardWorker)
	for _, k := range c.links[:last] {
		if k.out.activation != nil && k.hasGradient {
			k.collect()
		}
	}
	c.timed()
}

// timed reports the time that the workers spent on each link, for each thread.
func (c *chain) timed() {
	if c.Time == nil {
		return
	}
	threads := time.Duration(min(runtime.GOMAXPROCS(0), c.links[0].busyWorkers()))
	for i, k := range c.links {
		var took time.Duration
		for _, w := range c.walkers {
			took, w.took[i] = took+w.took[i], 0
		}
		c.Time(k.block, took/threads)
	}
}
