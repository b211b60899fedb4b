package cpu

import (
	"math"
	"slices"

	"github.com/go-qat/qat/internal/graph"
	"github.com/go-qat/qat/internal/kernel"
	"github.com/go-qat/qat/internal/parallel"
)

// softmaxRoutine takes the exponentials of all rows in one call, since rows are short.
func softmaxRoutine(s *stage) routine {
	n := s.block.Out.Channels()
	ones := slices.Repeat([]float32{1}, n)
	return routine{
		forward: func(c *call) {
			x := c.x[0]
			if !mild(x, c.Scratch) {
				for at := 0; at < len(x); at += n {
					kernel.Combine(c.y[at:][:n], 1, x[at:], -largest(x[at:][:n]), ones)
				}
				x = c.y
			}
			kernel.Exp(c.y, 1, x)
			for y := range slices.Chunk(c.y, n) {
				kernel.Scale(y, 1/kernel.Dot(y, ones), y)
			}
		},
		backward: func(c *call) {
			kernel.Multiply(c.dx[0], c.y, c.dy)
			for at := 0; at < len(c.y); at += n {
				dx := c.dx[0][at:][:n]
				kernel.Combine(dx, 1, dx, -kernel.Dot(dx, ones), c.y[at:])
			}
		},
	}
}

// mild reports whether there are many logits, all so near zero that their
// exponentials are accurate without a shift.
func mild(logits []float32, s *parallel.Scratch) bool {
	const width, limit = 256, 16
	if len(logits) < 4*width {
		return false
	}
	peaks, whole := parallel.Borrow[float32](s, 2*width), len(logits)/width*width
	kernel.MaxAbs(peaks[:width], logits[:whole])
	kernel.MaxAbs(peaks[width:], logits[len(logits)-width:])
	return largest(peaks) < limit
}

// largest returns the maximum of x. It compares integers that are ordered as the
// floats are, which needs no branch.
func largest(x []float32) float32 {
	ordered := func(bits int32) int32 { return bits ^ bits>>31&math.MaxInt32 }
	top := int32(math.MinInt32)
	for _, bits := range parallel.View[int32](x) {
		top = max(top, ordered(bits))
	}
	return math.Float32frombits(uint32(ordered(top)))
}

// longRow is the length from which [Softmax] reduces a row with vectors.
const longRow = 128

// summing is the vector whose product with a part of a row is its sum.
var summing = slices.Repeat([]float32{1}, 2*longRow)

// Softmax sets dst to the softmax of logits, and returns log Σ exp(logits). The two may be one slice.
func Softmax(dst, logits []float32) float64 {
	dst = dst[:len(logits)]
	// Where dst is free, the candidates for the largest logit are halved in it.
	candidates, halve := logits, len(logits) >= longRow && &dst[0] != &logits[0]
	for halve && len(candidates) >= longRow/2 {
		half := (len(candidates) + 31) / 32 * 16
		copy(dst[:half], candidates)
		kernel.Max(dst[:len(candidates)-half], candidates[half:])
		candidates = dst[:half]
	}
	top, sum := largest(candidates), 0.0
	kernel.Ramp(dst, logits, 1, -top, graph.Unbounded.Min, graph.Unbounded.Max)
	kernel.Exp(dst, 1, dst)
	rest := dst
	for len(rest) >= longRow {
		n := min(len(rest), len(summing))
		sum, rest = sum+float64(kernel.Dot(rest[:n], summing)), rest[n:]
	}
	for _, e := range rest {
		sum += float64(e)
	}
	kernel.Scale(dst, float32(1/sum), dst)
	return float64(top) + math.Log(sum)
}
