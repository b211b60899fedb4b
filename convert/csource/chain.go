package csource

import (
	"slices"

	"github.com/go-qat/qat/integer"
)

// A chain runs several layers depth first. Each computes a band as soon as the next one needs it,
// so that the tensors between them are never whole.
type chain struct {
	stages []*stage // each after those that it reads
	order  []uint8  // the stage of each step
	// reach is, for each whole input, how far the output ever gets ahead of what is still
	// to be read of it, in bits. If that is not positive, the output can overwrite it.
	reach map[*integer.Tensor]int
}

// A stage makes one tensor of a chain, a band of codes in each run. Unless they go straight
// to the chain's output, they enter at the end of a window, which holds the latest ones.
type stage struct {
	*band                  // nil if the stage only loads the tensor from memory
	tensor *integer.Tensor // the whole one
	inputs []source
	codes  int // in each run
	runs   int // so far; those past the end of the tensor only give fill

	// The window's size, which is 0 if there is none, and its place in the workspace.
	window, offset int
	// fills says that a later stage reads outside the tensor, where it must find the code fill.
	fills bool
	fill  int32
}

// A source is the window of a stage, or else a whole tensor that is read where it lies.
type source struct {
	stage *stage
	whole *integer.Tensor
}

func (s *stage) count() int { return ceilDiv(s.tensor.Size(), s.codes) }

func (c *chain) last() *stage { return c.stages[len(c.stages)-1] }

// bands returns those of the chain's layers, in their order.
func (c *chain) bands() (bands []*band) {
	for _, s := range c.stages {
		if s.band != nil {
			bands = append(bands, s.band)
		}
	}
	return bands
}

// newChain cuts the layers into bands of about so many pixels, or returns nil if they cannot be chained.
// Only the last layer's output may be needed later. With loads, each whole input passes through a window.
func (m *memory) newChain(layers []*integer.Layer, pixels int, loads bool) *chain {
	c, made := &chain{reach: map[*integer.Tensor]int{}}, map[*integer.Tensor]*stage{}
	for i, l := range layers {
		given := 0
		for _, x := range l.Inputs {
			if s, ok := made[m.Home(x)]; ok {
				given = s.codes
			}
		}
		b := bandOf(l, pixels, given)
		if b == nil || b.accumulates && i < len(layers)-1 {
			return nil
		}
		s := &stage{band: b, tensor: m.Home(l.Output), codes: b.Output.Size()}
		for _, x := range l.Inputs {
			x = m.Home(x)
			overruns := b.overruns(x.Size())
			if made[x] == nil && (loads || overruns || m.bits(x) < 8) {
				made[x] = &stage{tensor: x, codes: b.step}
				c.stages = append(c.stages, made[x])
			}
			from := made[x]
			if from != nil && overruns {
				if from.fills && from.fill != b.fill {
					return nil
				}
				from.fills, from.fill = true, b.fill
			}
			s.inputs = append(s.inputs, source{from, x})
		}
		made[s.tensor], c.stages = s, append(c.stages, s)
	}
	last := c.last()
	if last.tensor.Size()%last.codes != 0 || m.bits(last.tensor) < 8 {
		last.window = last.codes
	}
	if last.accumulates {
		last.window = integer.Int32.Bytes() * last.codes // for the sums
	}
	for range last.band.count {
		c.run(m, last)
	}
	if slices.ContainsFunc(c.stages, func(s *stage) bool { return s.runs == 0 }) {
		return nil
	}
	return c
}

// run appends to the order one run of s, after those that it waits for.
func (c *chain) run(m *memory, s *stage) {
	if s.band != nil && s.runs < s.band.count {
		first := s.start + s.runs*s.step
		for _, x := range s.inputs {
			for x.stage != nil && x.stage.runs*x.stage.codes < first+s.span() {
				c.run(m, x.stage)
			}
		}
		for _, x := range s.inputs {
			if x.stage != nil {
				x.stage.window = max(x.stage.window, x.stage.runs*x.stage.codes-first, x.stage.codes)
			}
		}
	}
	if s == c.last() {
		c.measureReach(m)
	}
	s.runs++
	c.order = append(c.order, uint8(slices.Index(c.stages, s)))
}

// measureReach notes how far the output's next band gets ahead of each whole input.
func (c *chain) measureReach(m *memory) {
	y := c.last()
	written := min((y.runs+1)*y.codes, y.tensor.Size()) * m.bits(y.tensor)
	note := func(x *integer.Tensor, unread int) {
		c.reach[x] = max(c.reach[x], 0)
		if unread < x.Size() && !y.accumulates {
			c.reach[x] = max(c.reach[x], written-unread*m.bits(x))
		}
	}
	for _, s := range c.stages {
		if s.band == nil {
			note(s.tensor, s.runs*s.codes)
		}
		for _, x := range s.inputs {
			if x.stage == nil {
				note(x.whole, s.start+s.runs*s.step)
			}
		}
	}
}

// placeWindows puts the windows after so many bytes of workspace, and returns the bytes of all.
// The windows that are read at once by the next stage alone take turns in two places.
func (c *chain) placeWindows(bytes int) int {
	var passing [2]int
	var turns [2][]*stage
	for i, s := range c.stages {
		if c.passes(i) {
			passing[i%2], turns[i%2] = max(passing[i%2], s.window), append(turns[i%2], s)
			continue
		}
		s.offset = aligned(bytes)
		bytes = s.offset + s.window
	}
	for turn, stages := range turns {
		bytes = aligned(bytes)
		for _, s := range stages {
			s.offset = bytes
		}
		bytes += passing[turn]
	}
	return aligned(bytes)
}

// passes reports whether each band of stage i is done with by the end of the step after its own.
func (c *chain) passes(i int) bool {
	s := c.stages[i]
	if s.window != s.codes {
		return false
	}
	for j, reader := range c.stages {
		reads := slices.ContainsFunc(reader.inputs, func(x source) bool { return x.stage == s })
		if reads && (j != i+1 || reader.start != 0 || reader.step != s.codes || len(reader.inputs) > 1) {
			return false
		}
	}
	return true
}

func aligned(bytes int) int { return ceilDiv(bytes, alignment) * alignment }

// cycles estimates the chain's time.
func (c *chain) cycles() (cycles float64) {
	const perRun, perByte = 150, 0.9
	for _, s := range c.stages {
		moved := s.runs * max(s.window-s.codes, 0) // a mean's sums count as moved
		if s.band == nil || s == c.last() && s.window > 0 {
			moved += s.tensor.Size()
		}
		if s.band != nil {
			cycles += float64(s.band.count) * roughCycles(s.Layer)
		}
		cycles += perRun*float64(s.runs) + perByte*float64(moved)
	}
	return cycles
}

// roughCycles is a quick guess at a layer's time, which is good enough to compare layouts.
func roughCycles(l *integer.Layer) float64 {
	const perProduct, perCode = 1.2, 12
	w, ok := weightedOf(l)
	if !ok {
		return perCode * float64(l.Output.Size())
	}
	return float64(tiledPixels(w.Conv, w.out[0]*w.out[1])*w.out[2]) * (perProduct*float64(w.depth()) + perCode)
}
