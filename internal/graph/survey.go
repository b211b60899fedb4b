package graph

import (
	"math"
	"slices"

	"github.com/go-qat/qat/internal/kernel"
)

// A Survey holds what the float model computes on some samples, channel by channel.
// Calibration takes one before it sets any range.
type Survey struct {
	tensors map[*Value]*profile
	// leastPeaks has, for each softmax, the least of the maxima of its input's rows.
	leastPeaks map[*Block]float32
	softmaxes  map[*Value][]*Block // by their input
	states     map[*Block]float32  // the reach of each recurrent block's
	outputs    map[*Value]*Masking
}

// A profile describes each channel of a tensor.
type profile struct {
	lo, hi        []float32 // the extremes of its values and zero
	sums, squares []float64 // of some rows
	rows          float64
}

// NewSurvey returns an empty survey of a plan's tensors.
func NewSurvey(p *Plan) *Survey {
	s := &Survey{
		tensors: map[*Value]*profile{}, leastPeaks: map[*Block]float32{}, softmaxes: map[*Value][]*Block{},
		states: map[*Block]float32{}, outputs: map[*Value]*Masking{},
	}
	for _, v := range p.Outputs {
		s.outputs[v] = new(Masking)
	}
	for _, b := range p.Blocks {
		n := b.Out.Channels()
		s.tensors[b.Out] = &profile{
			lo: make([]float32, n), hi: make([]float32, n), sums: make([]float64, n), squares: make([]float64, n),
		}
		if _, ok := b.Op.(Softmax); ok {
			s.softmaxes[b.In[0]] = append(s.softmaxes[b.In[0]], b)
			s.leastPeaks[b] = Unbounded.Max
		}
	}
	return s
}

// maskedScore is the score below which all of a row has been masked. A model adds
// −10,000 or less to a score that a softmax is to leave out.
const maskedScore = -5000

// A Masking tells whether some values of an output are masked, as by adding −10⁹, and where the others end.
type Masking struct {
	masked bool
	kept   Clamp
}

// Record takes some of the values.
func (m *Masking) Record(values []float32) {
	const maskedOutput = -1e8 // far lower than a masked score, since an output may be in any unit
	for _, v := range values {
		if v <= maskedOutput {
			m.masked = true
		} else {
			m.kept = m.kept.union(Clamp{v, v})
		}
	}
}

// Kept returns the range of zero and the values that are not masked. It reports whether any are masked,
// with a wide gap to the others.
func (m *Masking) Kept() (Clamp, bool) {
	return m.kept, m.masked && m.kept.Min > maskedScore && m.kept.Max > m.kept.Min
}

// Record takes a batch of a block's result.
func (s *Survey) Record(b *Block, values []float32) {
	t := s.tensors[b.Out]
	t.recordExtremes(values)
	t.recordMoments(values)
	if masking, ok := s.outputs[b.Out]; ok {
		masking.Record(values)
	}
	for _, softmax := range s.softmaxes[b.Out] {
		least := s.leastPeaks[softmax]
		for row := range slices.Chunk(values, b.Out.Channels()) {
			peak := slices.Max(row)
			if peak > maskedScore {
				least = min(least, peak)
			}
		}
		s.leastPeaks[softmax] = least
	}
}

// RecordStates takes the largest magnitude in the states of a recurrent block.
func (s *Survey) RecordStates(b *Block, reach float32) { s.states[b] = max(s.states[b], reach) }

// CalibrateStates sets the reach of each recurrent block that has no step yet.
func (s *Survey) CalibrateStates() {
	for b, reach := range s.states {
		if b.Output.Step == 0 && reach <= math.MaxFloat32 {
			b.StateReach, b.StartReach = reach, s.startReach(b)
		}
	}
}

// startReach returns the [Block.StartReach] of a recurrent block.
func (s *Survey) startReach(b *Block) float32 {
	initial := b.In[1:]
	if b.Op.(Recurrent).Masked {
		initial = initial[1:]
	}
	if len(initial) == 0 {
		return 0
	}
	seen := s.tensors[initial[0]].extent()
	return max(-seen.Min, seen.Max, 1)
}

func (t *profile) recordExtremes(values []float32) {
	// Several rows are taken as one, which is long enough for the vector kernels.
	n := len(t.lo)
	width := n * max(1024/n, 1)
	highest, lowest, negated := make([]float32, width), make([]float32, width), make([]float32, width)
	for row := range slices.Chunk(values, width) {
		kernel.Max(highest[:len(row)], row)
		kernel.Scale(negated[:len(row)], -1, row)
		kernel.Max(lowest[:len(row)], negated)
	}
	for i := range width {
		t.lo[i%n], t.hi[i%n] = min(t.lo[i%n], -lowest[i]), max(t.hi[i%n], highest[i])
	}
}

func (t *profile) recordMoments(values []float32) {
	const mostRows = 256
	n := len(t.sums)
	// An odd stride does not keep to one column of an image.
	for at := 0; at < len(values); at += n * (len(values)/n/mostRows | 1) {
		for c, v := range values[at:][:n] {
			t.sums[c] += float64(v)
			t.squares[c] += float64(v) * float64(v)
		}
		t.rows++
	}
}

func (t *profile) variance(c int) float64 {
	mean := t.sums[c] / t.rows
	return max(t.squares[c]/t.rows-mean*mean, 0)
}

// busy reports whether a channel is often near its peak, so that a few samples show its range.
func (t *profile) busy(c int) bool {
	return 16*math.Sqrt(t.squares[c]/t.rows) >= float64(max(t.hi[c], -t.lo[c]))
}

// safeShare returns how much of the tensor's range a channel may fill. Other samples will go
// farther, the more so the fewer rows have been seen.
func (t *profile) safeShare() float32 { return float32(0.8 / (1 + 8/math.Sqrt(t.rows))) }

// extent returns the range of all channels.
func (t *profile) extent() Clamp { return Clamp{slices.Min(t.lo), slices.Max(t.hi)} }

// scale notes that a channel has been multiplied by a positive factor.
func (t *profile) scale(c int, factor float32) {
	t.lo[c] *= factor
	t.hi[c] *= factor
	t.sums[c] *= float64(factor)
	t.squares[c] *= float64(factor) * float64(factor)
}

func (c Clamp) union(other Clamp) Clamp { return Clamp{min(c.Min, other.Min), max(c.Max, other.Max)} }

// apply returns x, limited to the range.
func (c Clamp) apply(x float32) float32 { return min(max(x, c.Min), c.Max) }

// within returns the range, limited to another.
func (c Clamp) within(other Clamp) Clamp { return Clamp{other.apply(c.Min), other.apply(c.Max)} }
