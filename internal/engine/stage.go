package engine

import (
	"slices"

	"github.com/go-qat/qat/internal/parallel"
)

// A stage is dealt out in a way of its own for each granularity.
type stage [granularities]partition

const granularities = 4

// A partition has lists of calls that can run at the same time.
type partition struct {
	parts [][]call
	rows  int // of the result, if the parts split them evenly, and otherwise 0
	// follows says that each part needs only the same part of the stage before.
	follows bool
}

// share appends a stage that takes so long, in vector instructions. For each
// number of parts that some granularity deals it into, calls gives each part's.
func (p *Pipeline) share(time, most int, calls func(parts, part int) []call) {
	var s stage
	for g, granularity := range p.minPartTime {
		parts := max(min(time/granularity, most, p.threads), 1)
		if p.times[g] += time / parts; g > 0 && parts == len(s[g-1].parts) {
			s[g] = s[g-1]
			continue
		}
		for part := range parts {
			s[g].parts = append(s[g].parts, slices.Clone(calls(parts, part)))
		}
	}
	p.stages = append(p.stages, s)
}

// shareRows is share for a stage whose parts make some rows of y each.
func (p *Pipeline) shareRows(time int, y Image, calls func(top, bottom int) []call) {
	p.share(time, y.Height, func(parts, part int) []call { return calls(parallel.Split(y.Height, parts, part)) })
	p.dealtRows(y, func(int) bool { return true })
}

// needs says what the stage that makes an image must wait for. The zero value is for everything.
type dependencies struct {
	eager     bool // it may do without waiting, so it wants memory that has long been idle
	inputs    int  // the stage from which they are complete
	pixelwise bool // each pixel is made from the same one of the inputs
}

// dependenciesOf returns those of the next stage, which reads x.
func (p *Pipeline) dependenciesOf(pixelwise bool, x ...Image) dependencies {
	n := dependencies{pixelwise: pixelwise}
	for _, m := range x {
		if !m.borrowed { // any result in the reserved memory may be this one, in another shape
			m.made = p.settled
		}
		n.inputs = max(n.inputs, m.made)
	}
	n.eager = p.threads > 1 && (pixelwise || n.inputs <= p.lastBarrier(len(p.stages)-1, 0))
	return n
}

// dealtRows notes for which numbers of parts the last stage split the rows of y. Its
// threads need not wait, if each reads only what is complete or what it made itself,
// and writes nothing that another may still be reading.
func (p *Pipeline) dealtRows(y Image, byRows func(parts int) bool) {
	k := len(p.stages) - 1
	for g := range granularities {
		d := &p.stages[k][g]
		if d.rows = y.Height * flag(byRows(len(d.parts))); k == 0 || !y.eager || !y.borrowed {
			continue
		}
		first := p.lastBarrier(k-1, g)
		own := y.pixelwise && d.rows > 0 && !slices.ContainsFunc(p.stages[first:k], func(s stage) bool { return s[g].rows != d.rows })
		d.follows = len(p.stages[first][g].parts) == len(d.parts) && y.idleFrom <= first && (own || y.inputs <= first) && k-first < longestStretch
	}
}

// longestStretch bounds the memory that waits to be used again.
const longestStretch = 8

// stretch returns the last stage up to k before which threads wait for each other.
func (p *Pipeline) lastBarrier(k, granularity int) int {
	for k > 0 && p.stages[k][granularity].follows {
		k--
	}
	return k
}
