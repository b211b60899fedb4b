package cpu

import (
	"github.com/go-qat/qat/internal/kernel"
	"github.com/go-qat/qat/internal/shapes"
)

// A span is n elements that go from one offset to another.
type span struct{ to, from, n int }

// precedes reports whether next goes on from where s ends, in both tensors.
func (s span) precedes(next span) bool { return s.to+s.n == next.to && s.from+s.n == next.from }

// extend adds a span to a list, as part of the last one if it goes on from that.
func extend(spans []span, s span) []span {
	last := len(spans) - 1
	if last >= 0 && spans[last].precedes(s) {
		spans[last].n += s.n
		return spans
	}
	return append(spans, s)
}

// A mover carries out [shapes.Moves] and their gradient, in spans as long as can be.
type mover struct {
	shapes.Moves
	spans         []span // nil if single elements move
	pads, repeats bool
	skips         bool // some of the source is not read
}

// leastSpan is the mean length from which copying spans is quicker than indexing.
const leastSpan = 3

func newMover(m shapes.Moves, sourceSize int) *mover {
	v, taken, read := &mover{Moves: m}, make([]bool, sourceSize), 0
	for i, from := range m.From {
		if from < 0 {
			v.pads = true
			continue
		}
		if taken[from] {
			v.repeats = true
		} else {
			taken[from], read = true, read+m.Run
		}
		v.spans = extend(v.spans, span{i * m.Run, int(from), m.Run})
	}
	v.skips = read < sourceSize
	if m.Run == 1 && len(v.spans)*leastSpan > len(m.From) {
		v.spans = nil
	}
	return v
}

// size returns that of the result.
func (v *mover) size() int { return v.Run * len(v.From) }

func (v *mover) forward(y, x []float32) {
	if v.spans == nil && v.pads {
		shapes.Move(y, x, v.Moves, 0)
		return
	}
	if v.spans == nil {
		y = y[:len(v.From)]
		for i, from := range v.From {
			y[i] = x[from]
		}
		return
	}
	if v.pads {
		clear(y[:v.size()])
	}
	for _, s := range v.spans {
		copy(y[s.to:][:s.n], x[s.from:])
	}
}

// backward sets dx from dy.
func (v *mover) backward(dx, dy []float32) {
	if v.skips || v.repeats || v.spans == nil {
		clear(dx)
	}
	if v.repeats || v.spans == nil {
		v.accumulate(dx, dy)
		return
	}
	for _, s := range v.spans {
		copy(dx[s.from:][:s.n], dy[s.to:])
	}
}

// accumulate is backward, but adds to dx.
func (v *mover) accumulate(dx, dy []float32) {
	for _, s := range v.spans {
		kernel.Add(dx[s.from:][:s.n], dx[s.from:], dy[s.to:])
	}
	if v.spans != nil {
		return
	}
	dy = dy[:len(v.From)]
	for i, from := range v.From {
		if from >= 0 {
			dx[from] += dy[i]
		}
	}
}
