package cpu

import (
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"

	"github.com/go-qat/qat/internal/graph"
	"github.com/go-qat/qat/quantizers"
)

// compareWithLowered differentiates each sketch at 8 bits, and again with a limit lowered so that it is
// treated as a large model. The gradients may differ by a share of their size. It returns the later programs.
func compareWithLowered(t *testing.T, limit *int, to int, noise uint64, share float64) (programs []*Program) {
	usual := *limit
	defer func() { *limit = usual }()
	for name, build := range sketches {
		for _, mode := range []Mode{{Deployed: true}, {Noise: noise, BatchStatistics: true}} {
			s := &sketch{Rand: rand.New(rand.NewPCG(3, 1))}
			plan := s.plan(t, func(s *sketch, x *graph.Value) *graph.Value { return s.dense(build(s, s.norm(x)), 2) })
			calibrated(t, plan, quantizers.Config{ActivationBits: 8})
			x, direction := s.normal(rows*inputSize), s.normal(rows*plan.Outputs[0].Size())
			*limit = usual
			want, _ := differentiate(t, plan, mode, x, direction)
			*limit = to
			got, _ := differentiate(t, plan, mode, x, direction)
			miss := relativeError(gradientsOf(got), gradientsOf(want))
			if !(miss <= share) {
				t.Errorf("%s, %+v: the gradients are off by %v", name, mode, miss)
			}
			programs = append(programs, got)
		}
	}
	return programs
}

func gradientsOf(p *Program) (all []float32) {
	for _, v := range p.Variables {
		all = append(all, v.Grad...)
	}
	return all
}

func countPrograms(programs []*Program, has func(*stage) bool) (n int) {
	for _, p := range programs {
		if slices.ContainsFunc(p.stages, has) {
			n++
		}
	}
	return n
}

func TestRecomputingChangesNothing(t *testing.T) {
	kept := compareWithLowered(t, &largeArena, largeArena, 7, 0)
	dropped := compareWithLowered(t, &largeArena, 0, 7, 0)
	leases := func(programs []*Program) (n int) {
		for _, p := range programs {
			n += len(p.leases)
		}
		return n
	}
	if leases(dropped) < leases(kept)+len(sketches) {
		t.Errorf("%d leases become only %d, so little is recomputed", leases(kept), leases(dropped))
	}
}

// Strips sum in another order, which can move a value to the next code or the next bfloat16.
// Their dropout makes other draws, so there is none.
func TestStripsWithoutWeightsChangeOnlyTheOrderOfSums(t *testing.T) {
	programs := compareWithLowered(t, &routineElements, 8, 0, 1e-3)
	cut := countPrograms(programs, func(s *stage) bool { return s.strip != s.block && !s.identity })
	if cut < 20 {
		t.Errorf("only %d programs have strips", cut)
	}
}

// A bfloat16 errs by 0.2%. A float16 moves a few values to the next code, or across a clamp,
// and each of those counts in tensors as small as these.
func TestShortTensorsFollowFloat32(t *testing.T) {
	programs := compareWithLowered(t, &leastShort, 0, 7, 0.05)
	short := countPrograms(programs, func(s *stage) bool { return s.out.short })
	if short < len(programs) {
		t.Errorf("only %d of %d programs have short tensors", short, len(programs))
	}
}

func TestBytesAreWhatAProgramTakes(t *testing.T) {
	heap := func() int {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int(stats.HeapAlloc)
	}
	// The threads' scratch memory is only estimated. It is most of the error where kernels are large.
	for _, c := range []struct {
		size, channels, layers, batch, rows int
		share                               float64
	}{{64, 8, 6, 64, 1, 0.05}, {8, 112, 6, 16, 16, 0.2}, {8, 384, 2, 16, 16, 0.2}} {
		if testing.Short() && c.rows > 1 {
			continue
		}
		s := &sketch{Rand: rand.New(rand.NewPCG(1, 1))}
		x := s.Input(c.size, c.size, c.channels)
		for range c.layers {
			x = s.Apply(graph.Add{}, x, s.norm(s.conv(x, window(3, 1, 1, x), 1, c.channels)))
		}
		s.Outputs = []*graph.Value{x}
		runtime.GC() // two collections empty the pool of scratch memory
		before := heap()
		p := compile(t, graph.NewPlan(&s.Graph), Options{Batch: c.batch, Train: true})
		compiled := heap() - before
		if err := p.Backward(c.rows, func(_, dy [][]float32) { clear(dy[0]) }); err != nil {
			t.Fatal(err)
		}
		// The workers' scratch memory may have grown before, or they may have had no task.
		took, says := heap()-before, p.Bytes()
		scratch := runtime.GOMAXPROCS(0) * max(1<<21, 8*p.scratchElements)
		if float64(took) > float64(says)*(1+c.share) || took < says*19/20-scratch || compiled > says/3 {
			t.Errorf("%+v takes %d bytes, %d of them before it runs, and says %d", c, took, compiled, says)
		}
	}
}
