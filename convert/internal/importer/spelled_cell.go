package importer

import (
	"math"
	"slices"

	"github.com/go-qat/qat/internal/graph"
	"github.com/go-qat/qat/internal/shapes"
)

// The body of a loop is read as a model of one step. Its equations are then matched with those
// of each cell, in whatever order the file adds, multiplies and slices.

// A sum is a vector as some parts added up, and a bias.
type sum struct {
	parts []part
	bias  []float32
}

// A part is a factor times some elements of a tensor. The tensor is an input, or
// the result of a block's op before any bias, or that of its clamp.
type part struct {
	of      *graph.Value
	clamped bool
	factor  float32
	at      []int
}

// A stepMatcher takes apart the plan of one step. Its methods return zero values for what does not match.
type stepMatcher struct {
	plan      *graph.Plan
	x, hidden *graph.Value
	sums      map[*graph.Value]sum
}

// mostParts is more than a gate of any cell has.
const mostParts = 8

func partOf(v *graph.Value, clamped bool) sum {
	return sum{[]part{{v, clamped, 1, Ramp(v.Size())}}, make([]float32, v.Size())}
}

func (m *stepMatcher) sumOf(v *graph.Value) sum {
	if s, ok := m.sums[v]; ok {
		return s
	}
	b := m.plan.Producer(v)
	s := partOf(v, b != nil)
	if b != nil && b.Clamp == graph.Unbounded {
		s = m.unclamped(b)
	}
	m.sums[v] = s
	return s
}

// unclamped returns what a block computes before its clamp.
func (m *stepMatcher) unclamped(b *graph.Block) sum {
	gain, _ := b.Affine(0)
	offsets := make([]float32, b.Out.Channels())
	for c := range offsets {
		own, offset := b.Affine(c)
		if own != gain {
			return sum{}
		}
		offsets[c] = float32(offset)
	}
	return m.result(b).scaled(float32(gain), func(i int) float32 { return offsets[i%len(offsets)] })
}

// result returns that of a block's op.
func (m *stepMatcher) result(b *graph.Block) sum {
	switch op := b.Op.(type) {
	case graph.Identity, graph.Reshape:
		return m.sumOf(b.In[0])
	case graph.Move:
		return m.sumOf(b.In[0]).taken(sourcesOf(op, b.In[0].Shape))
	case graph.Add:
		p, q := m.sumOf(b.In[0]), m.sumOf(b.In[1])
		if op.Average || op.Subtract || len(p.bias) != b.Out.Size() || len(q.bias) != b.Out.Size() {
			return sum{}
		}
		return p.plus(q)
	}
	return partOf(b.Out, false)
}

// sourcesOf returns the element of its input that a move puts in each place, or a negative number.
func sourcesOf(op graph.Move, shape []int) []int {
	moves := op.Moves(shape)
	sources := make([]int, len(moves.From)*moves.Run)
	shapes.Move(sources, Ramp(shapes.Size(shape)), moves, -1)
	return sources
}

func (s sum) plus(other sum) sum {
	if len(s.parts)+len(other.parts) > mostParts {
		return sum{}
	}
	both := sum{slices.Concat(s.parts, other.parts), slices.Clone(s.bias)}
	for i, bias := range other.bias {
		both.bias[i] += bias
	}
	return both
}

func (s sum) taken(sources []int) (y sum) {
	if s.bias == nil || slices.Min(sources) < 0 {
		return y
	}
	y.bias = pick(s.bias, sources)
	for _, p := range s.parts {
		p.at = pick(p.at, sources)
		y.parts = append(y.parts, p)
	}
	return y
}

func pick[T any](all []T, indices []int) (some []T) {
	for _, i := range indices {
		some = append(some, all[i])
	}
	return some
}

// equal reports whether two sums are known, and spelled alike.
func (s sum) equal(other sum) bool {
	return s.bias != nil && slices.Equal(s.bias, other.bias) && slices.EqualFunc(s.parts, other.parts, samePart)
}

func samePart(p, q part) bool {
	return p.of == q.of && p.clamped == q.clamped && p.factor == q.factor && slices.Equal(p.at, q.at)
}

// complement returns 1 − s.
func (s sum) complement() sum { return s.scaled(-1, func(int) float32 { return 1 }) }

// scaled returns s times a gain, plus an offset for each element.
func (s sum) scaled(gain float32, offset func(i int) float32) sum {
	y := sum{slices.Clone(s.parts), slices.Clone(s.bias)}
	for i := range y.parts {
		y.parts[i].factor *= gain
	}
	for i, bias := range y.bias {
		y.bias[i] = gain*bias + offset(i)
	}
	return y
}

// whole returns the tensor that s is, or nil.
func (s sum) whole() *graph.Value {
	if len(s.parts) != 1 || !s.equal(partOf(s.parts[0].of, s.parts[0].clamped)) {
		return nil
	}
	return s.parts[0].of
}

// alone returns part i of s, without the bias.
func (s sum) alone(i int) sum { return sum{s.parts[i : i+1], make([]float32, len(s.bias))} }

// addends returns the two parts of a sum that has no more, in both orders.
func (s sum) addends() [][2]sum {
	if len(s.parts) != 2 || !allZero(s.bias) {
		return nil
	}
	return [][2]sum{{s.alone(0), s.alone(1)}, {s.alone(1), s.alone(0)}}
}

// factors returns those of a product, in both orders.
func (m *stepMatcher) factors(s sum) [][2]sum {
	b := m.plan.Producer(s.whole())
	if b == nil || s.parts[0].clamped {
		return nil
	}
	if _, ok := b.Op.(graph.Mul); !ok {
		return nil
	}
	p, q := m.sumOf(b.In[0]), m.sumOf(b.In[1])
	if len(p.bias) != len(s.bias) || len(q.bias) != len(s.bias) {
		return nil
	}
	return [][2]sum{{p, q}, {q, p}}
}

// cellFunctions are the activations whose name says all.
var cellFunctions = []string{"sigmoid", "tanh", "softsign", "softplus", "selu", "silu", "mish"}

// function returns the name of the activation that s is the result of, and its operand. It may
// have been applied to several gates at once.
func (m *stepMatcher) function(s sum) (name string, operand sum) {
	if len(s.parts) != 1 || s.parts[0].factor != 1 || !allZero(s.bias) {
		return "", operand
	}
	p := s.parts[0]
	b := m.plan.Producer(p.of)
	if b == nil {
		return "", operand
	}
	if p.clamped && b.Clamp.Min == 0 && b.Clamp.Max >= math.MaxFloat32 {
		return "relu", m.unclamped(b).taken(p.at)
	}
	f, _ := b.Op.(graph.Function)
	if p.clamped || !slices.Contains(cellFunctions, f.Name) {
		return "", operand
	}
	return f.Name, m.sumOf(b.In[0]).taken(p.at)
}
