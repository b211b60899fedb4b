package cpu

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/go-qat/qat/internal/graph"
	"github.com/go-qat/qat/quantizers"
)

// loneRank is a team of one.
type loneRank struct{}

func (loneRank) Sum([]float64)                   {}
func (loneRank) StartSum(sums, values []float32) { copy(sums, values) }
func (loneRank) Wait()                           {}

// heavyLayer adds a layer that has many weights for the size of its input.
func (s *sketch) heavyLayer(kind int) *graph.Value {
	x, filters := s.Input(2<<s.IntN(3), 2+s.IntN(8), 24<<s.IntN(3)), 62+s.IntN(68)
	switch kind {
	case 0:
		return s.dense(x, filters)
	case 1:
		w, weights := window(3, 1, 1, x), s.param(9*x.Channels()*filters, 0, 0.05)
		return s.Apply(graph.Conv{Window: w, Groups: 1, Filters: filters, Kernel: weights, Spread: [2]int{2, 2}}, x)
	}
	return s.conv(x, window(3, 1+s.IntN(2), 1, x), 1+s.IntN(2), filters/2*2)
}

func TestDeferredGradientsEqualSummedOnes(t *testing.T) {
	usual, models, deferred := mostKept, 24, 0
	if testing.Short() {
		models = 6
	}
	for i := range models {
		s := &sketch{Rand: rand.New(rand.NewPCG(uint64(i), 1))}
		s.Outputs = []*graph.Value{s.dense(s.heavyLayer(i%3), 3)}
		plan, o := graph.NewPlan(&s.Graph), Options{Batch: 1 + s.IntN(4), Train: true}
		if i%2 == 0 {
			plan = calibrated(t, plan, quantizers.Config{})
		}
		setLimit(t, &mostKept, 0)
		summed := compile(t, plan, o)
		mostKept = usual
		alone, inTeam := compile(t, plan, o), compile(t, plan, o)
		if slices.ContainsFunc(alone.stages, func(s *stage) bool {
			conv, ok := s.operator.(*convOperator)
			return ok && conv.deferredTask != nil
		}) {
			deferred++
		}
		for _, rows := range []int{o.Batch, 1} {
			inTeam.Shard = Shard{Team: loneRank{}, Rows: rows, Total: rows}
			for _, p := range []*Program{summed, alone, inTeam} {
				trainOnce(t, p, rows)
			}
			// Operands are rounded to 8 bits or more, by scales that follow the chunks.
			miss := relativeError(gradientsOf(alone), gradientsOf(summed))
			if !(miss < 3e-3) {
				t.Errorf("model %d, %d rows: deferring moves the gradients by %v", i, rows, miss)
			}
			if !slices.Equal(gradientsOf(alone), gradientsOf(inTeam)) {
				t.Errorf("model %d, %d rows: a team of one has other gradients", i, rows)
			}
		}
	}
	if deferred < models/2 {
		t.Errorf("only %d models deferred a gradient", deferred)
	}
}
