package engine

import (
	"slices"

	"github.com/go-qat/qat/internal/parallel"
)

// A dispatch is one pass over an image, cut into parts at each granularity.
type dispatch [granularities]partition

// The granularities go from the finest, 0, to the one that never cuts a dispatch.
const (
	granularities = 4
	serial        = granularities - 1
)

// A partition has lists of calls that can run at the same time.
type partition struct {
	parts [][]call
	rows  int // of the result, if the parts split them evenly, and otherwise 0
	// noBarrier says that each part needs only the same part of the dispatch before,
	// so that its thread does not wait for the others.
	noBarrier bool
}

// addDispatch appends a dispatch that takes time vector instructions, in at most maxParts
// parts. calls returns those of one part, when the dispatch is cut into that many.
func (p *Pipeline) addDispatch(time, maxParts int, calls func(parts, part int) []call) {
	var s dispatch
	for g, least := range p.minPartTime {
		parts := max(min(time/least, maxParts, p.threads), 1)
		p.times[g] += time / parts
		if g > 0 && parts == len(s[g-1].parts) {
			s[g] = s[g-1]
			continue
		}
		for part := range parts {
			s[g].parts = append(s[g].parts, slices.Clone(calls(parts, part)))
		}
	}
	p.dispatches = append(p.dispatches, s)
}

// addRowDispatch is addDispatch for a dispatch whose parts make some rows of y each.
func (p *Pipeline) addRowDispatch(time int, y Image, calls func(top, bottom int) []call) {
	p.addDispatch(time, y.Height, func(parts, part int) []call { return calls(parallel.Split(y.Height, parts, part)) })
	p.dropBarriers(y, func(int) bool { return true })
}

// dependencies say what the dispatch that makes an image must wait for. The zero value waits for everything.
type dependencies struct {
	// eager says that the dispatch may need no barrier. Its result then takes only
	// memory that was idle at the last one.
	eager     bool
	inputs    int  // the dispatch from which its inputs are complete
	pixelwise bool // each pixel is made from the same pixel of the inputs
}

// dependenciesOf returns those of the next dispatch, which reads x.
func (p *Pipeline) dependenciesOf(pixelwise bool, x ...Image) dependencies {
	d := dependencies{pixelwise: pixelwise}
	for _, m := range x {
		if !m.borrowed { // any result in the reserved memory may be this one, in another shape
			m.made = p.settled
		}
		d.inputs = max(d.inputs, m.made)
	}
	d.eager = p.threads > 1 && (pixelwise || d.inputs <= p.lastBarrier(len(p.dispatches)-1, 0))
	return d
}

// maxWithoutBarrier is the most dispatches between barriers. It bounds the memory that waits to be used again.
const maxWithoutBarrier = 8

// dropBarriers finds the granularities at which the last dispatch, which makes y, needs
// no barrier before it. byRows reports whether that many parts split the rows of y.
//
// A thread need not wait if it reads only what was complete at the last barrier or what
// it has made itself, and if it writes nothing that another may still be reading.
func (p *Pipeline) dropBarriers(y Image, byRows func(parts int) bool) {
	k := len(p.dispatches) - 1
	for g := range granularities {
		d := &p.dispatches[k][g]
		d.rows = y.Height * flag(byRows(len(d.parts)))
		if k == 0 || !y.eager || !y.borrowed {
			continue
		}
		barrier := p.lastBarrier(k-1, g)
		otherRows := func(s dispatch) bool { return s[g].rows != d.rows }
		readsOwn := y.pixelwise && d.rows > 0 && !slices.ContainsFunc(p.dispatches[barrier:k], otherRows)
		safe := (readsOwn || y.inputs <= barrier) && y.idleFrom <= barrier
		sameThreads := len(p.dispatches[barrier][g].parts) == len(d.parts)
		d.noBarrier = safe && sameThreads && k-barrier < maxWithoutBarrier
	}
}

// lastBarrier returns the last dispatch up to k before which threads wait for each other.
func (p *Pipeline) lastBarrier(k, granularity int) int {
	for k > 0 && p.dispatches[k][granularity].noBarrier {
		k--
	}
	return k
}
