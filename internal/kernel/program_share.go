package kernel

import (
	"slices"

	"github.com/go-qat/qat/internal/parallel"
)

// A step is dealt out in a way of its own for each grain.
type step [grains]deal

const grains = 4

// A deal has lists of calls that can run at the same time.
type deal struct {
	parts [][]call
	rows  int // of the result, if the parts split them evenly, and otherwise 0
	// follows says that each part needs only the same part of the step before.
	follows bool
}

// share appends a step that takes so long, in vector instructions. For each
// number of parts that some grain deals it into, calls gives each part's.
func (p *Program) share(time, most int, calls func(parts, part int) []call) {
	var s step
	for g, grain := range p.grains {
		parts := max(min(time/grain, most, p.threads), 1)
		if p.times[g] += time / parts; g > 0 && parts == len(s[g-1].parts) {
			s[g] = s[g-1]
			continue
		}
		for part := range parts {
			s[g].parts = append(s[g].parts, slices.Clone(calls(parts, part)))
		}
	}
	p.steps = append(p.steps, s)
}

// shareRows is share for a step whose parts make some rows of y each.
func (p *Program) shareRows(time int, y Image, calls func(top, bottom int) []call) {
	p.share(time, y.Height, func(parts, part int) []call { return calls(parallel.Split(y.Height, parts, part)) })
	p.dealtRows(y, func(int) bool { return true })
}

// needs says what the step that makes an image must wait for. The zero value is for everything.
type needs struct {
	eager     bool // it may do without waiting, so it wants memory that has long been idle
	inputs    int  // the step from which they are complete
	pixelwise bool // each pixel is made from the same one of the inputs
}

// needsOf returns those of the next step, which reads x.
func (p *Program) needsOf(pixelwise bool, x ...Image) needs {
	n := needs{pixelwise: pixelwise}
	for _, m := range x {
		if !m.borrowed { // any result in the reserved memory may be this one, in another shape
			m.made = p.settled
		}
		n.inputs = max(n.inputs, m.made)
	}
	n.eager = p.threads > 1 && (pixelwise || n.inputs <= p.stretch(len(p.steps)-1, 0))
	return n
}

// dealtRows notes for which numbers of parts the last step split the rows of y. Its
// threads need not wait, if each reads only what is complete or what it made itself,
// and writes nothing that another may still be reading.
func (p *Program) dealtRows(y Image, byRows func(parts int) bool) {
	k := len(p.steps) - 1
	for g := range grains {
		d := &p.steps[k][g]
		if d.rows = y.Height * flag(byRows(len(d.parts))); k == 0 || !y.eager || !y.borrowed {
			continue
		}
		first := p.stretch(k-1, g)
		own := y.pixelwise && d.rows > 0 && !slices.ContainsFunc(p.steps[first:k], func(s step) bool { return s[g].rows != d.rows })
		d.follows = len(p.steps[first][g].parts) == len(d.parts) && y.idleFrom <= first && (own || y.inputs <= first) && k-first < longestStretch
	}
}

// longestStretch bounds the memory that waits to be used again.
const longestStretch = 8

// stretch returns the last step up to k before which threads wait for each other.
func (p *Program) stretch(k, grain int) int {
	for k > 0 && p.steps[k][grain].follows {
		k--
	}
	return k
}
